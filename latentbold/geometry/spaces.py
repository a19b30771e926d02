"""What the name of a space says about the images in it."""

from latentbold.core.errors import InputError

_NATIVE = ("T1w", "T2w", "anat", "func", "boldref", "sbref", "individual", "native", "scanner")


def is_mni(space: str | None) -> bool:
    """Whether MNI coordinates apply. Images that name no space are taken to be in MNI."""
    return space is None or space.upper().startswith(("MNI", "IXI549", "ICBM"))


def is_native(space: str | None) -> bool:
    """Whether each participant's images are in a space of their own."""
    return space in _NATIVE


def other_template(image: object, own: str | None, space: str | None) -> str | None:
    """Refuse an image outside the data's space. Return its kind of MNI space, if that differs."""
    if own in (None, space):
        return None
    if is_mni(own) and is_mni(space):
        return None if {own, space} & {None, "MNI"} else own
    raise InputError(
        f"{image} is in the space '{own}', but the data are in '{space or 'MNI'}'. "
        "Give an image in the data's space."
    )
