"""What the name of a space says about the images in it."""

_NATIVE = ("T1w", "T2w", "anat", "func", "boldref", "sbref", "individual", "native", "scanner")


def is_mni(space: str | None) -> bool:
    """Whether MNI coordinates apply. Images that name no space are taken to be in MNI."""
    return space is None or space.upper().startswith(("MNI", "IXI549", "ICBM"))


def is_native(space: str | None) -> bool:
    """Whether each participant's images are in a space of their own."""
    return space in _NATIVE
