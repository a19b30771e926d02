"""Find the folder of preprocessed data, and choose among the versions of a run in it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from latentbold.core.errors import InputError, listing
from latentbold.dataset.names import (
    VERSIONS,
    File,
    canonical,
    list_folder,
    participant_files,
    participants_in,
    passes,
)


def find_derivatives(folder: Path) -> list[Path]:
    """List the datasets with preprocessed BOLD at this folder or up to two levels below it."""
    level = [folder]
    for _ in range(3):
        found = [root for root in level if _has_bold(root)]
        if found:
            return found
        names = ((root, name) for root in level for name in list_folder(root))
        level = [root / name for root, name in names if not name.startswith(("sub-", "source"))]
    return []


def _has_bold(root: Path) -> bool:
    return any(
        file.suffix == "bold" and file.extension != ".json" and {"desc", "space"} & {*file.entities}
        for participant in participants_in(root)
        for file in participant_files(root, participant)
    )


def images(files: Sequence[File], filters: Mapping[str, Sequence[str]], where: Path) -> list[File]:
    """Pick one participant's preprocessed volumes, or say what there is instead."""
    bold = [file for file in files if file.suffix == "bold" and file.extension != ".json"]
    wanted = {"desc": ["preproc"], **filters}
    volumes = [file for file in bold if file.is_volume and passes(file.entities, wanted)]
    if volumes:
        combined = [file for file in volumes if "echo" not in file.entities]
        return combined or volumes
    if any(not file.is_volume and passes(file.entities, filters) for file in bold):
        raise InputError(
            f"{where}: the BOLD data that match are surface or CIFTI files, which are not "
            "supported. Use a volume space (fMRIPrep's --output-spaces MNI152NLin2009cAsym)."
        )
    asked = ", ".join(f"{key} = {'/'.join(values)}" for key, values in wanted.items())
    offered = "; ".join(
        f"{key}: {listing(sorted({file.entities.get(key, 'none') for file in bold}))}"
        for key in wanted
    )
    raise InputError(
        f"No preprocessed BOLD in {where} matches {asked}. "
        + (f"Available: {offered}. " if bold else "")
        + "Preprocess it, mend [data] in the plan, or add the participant to data.exclude."
    )


def single_version(files: Sequence[File]) -> dict[str, list[str]]:
    """Return the space, resolution and so on that all these images share, or ask for a choice."""
    chosen = {}
    for key in VERSIONS:
        values = sorted({canonical(key, file.entities.get(key, "none")) for file in files})
        if len(values) > 1:
            example = f'"{next(value for value in values if value != "none")}"'
            setting = (
                f"space = {example}" if key == "space" else f"filter = {{ {key} = {example} }}"
            )
            raise InputError(
                f"The preprocessed images come in several versions ({key}: {listing(values)}). "
                f"Choose one under [data] in the plan, such as {setting}."
            )
        chosen[key] = values
    return chosen
