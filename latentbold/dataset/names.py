"""Read BIDS file names, and match them by their entities.

Every entity counts, known to BIDS or not, so two files never merge because one is unfamiliar.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from latentbold.core.errors import InputError, listing

Entities = Mapping[str, str]

# Entities that tell versions of one acquisition apart, rather than acquisitions.
VERSIONS = ("space", "cohort", "res", "den", "hemi", "desc", "variant", "rec", "echo", "part")
KINDS = ("events", "bold", "mask", "timeseries", "regressors", "confounds", "preproc")
# fMRIPrep before 1.2 put the suffix `bold` in the middle of a name, and this word at its end.
OLD_ENDINGS = {
    "preproc": "desc-preproc_bold",
    "brainmask": "desc-brain_mask",
    "confounds": "desc-confounds_timeseries",
}


@dataclass(frozen=True)
class File:
    """A file and what its name says."""

    path: Path
    entities: dict[str, str]
    suffix: str
    extension: str

    @property
    def is_volume(self) -> bool:
        """Whether this is a NIfTI volume, rather than a surface, CIFTI or text."""
        return self.extension in (".nii", ".nii.gz")


def parse_entities(text: str) -> dict[str, str]:
    """Read `key-value` pairs joined by underscores."""
    return dict(part.split("-", 1) for part in text.split("_") if "-" in part)


def parse_name(path: Path) -> File:
    """Read a file's name, in the spelling of any fMRIPrep version."""
    stem, dot, extension = path.name.partition(".")
    start, old, rest = stem.partition("_bold_")
    if old:
        *middle, ending = rest.split("_")
        stem = "_".join([start, *middle, OLD_ENDINGS.get(ending, ending)])
    pairs, _, suffix = stem.rpartition("_")
    entities = parse_entities(pairs)
    if "variant" in entities:
        entities["desc"] = entities.pop("variant")
    suffix = "timeseries" if suffix == "regressors" else suffix
    return File(path, entities, suffix, (dot + extension).lower())


def space_in(path: Path | str) -> str | None:
    """Return the space, or the template, that an image's name gives."""
    entities = parse_entities(Path(path).name.partition(".")[0])
    return entities.get("space", entities.get("tpl"))


def list_folder(folder: Path) -> list[str]:
    """List a folder's visible entries; none if it does not exist."""
    try:
        return sorted(name for name in os.listdir(folder) if name[0] != ".")  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from None


def files_in(folder: Path) -> list[File]:
    """Parse the names in one folder that could be our inputs."""
    names = (name for name in list_folder(folder) if name.partition(".")[0].endswith(KINDS))
    return [parse_name(folder / name) for name in names]


def participants_in(root: Path) -> list[str]:
    """List a dataset's participant folders."""
    return [name for name in list_folder(root) if name.startswith("sub-") and "." not in name]


def participant_files(root: Path, participant: str) -> list[File]:
    """List the files in one participant's folders, and no one else's."""
    top = root / participant
    levels = [top, *(top / name for name in list_folder(top) if name.startswith("ses-"))]
    kind = "func" if any((level / "func").is_dir() for level in levels) else "beh"
    folders = [folder for level in levels for folder in (level, level / kind)]
    files = [file for folder in folders for file in files_in(folder)]
    for file in files:
        if f"sub-{file.entities.get('sub', participant[4:])}" != participant:
            raise InputError(f"{file.path} lies in the folder of {participant}. Move or rename it.")
    return files


def canonical(key: str, value: str) -> str:
    """Spell an entity's value for comparison: run-01 is run-1."""
    return str(int(value)) if key != "sub" and value.isdecimal() else value


def within(part: Entities, whole: Entities) -> bool:
    """Tell whether `whole` has every entity of `part`, with the same value."""
    return all(
        key in whole
        and (value == whole[key] or canonical(key, value) == canonical(key, whole[key]))
        for key, value in part.items()
    )


def passes(entities: Entities, filters: Mapping[str, Sequence[str]]) -> bool:
    """Tell whether each filtered entity has one of its values; "none" stands for its absence."""
    return all(
        canonical(key, entities.get(key, "none")) in {canonical(key, value) for value in values}
        for key, values in filters.items()
    )


def acquisition(entities: Entities) -> dict[str, str]:
    """Keep the entities that identify a run."""
    return {key: value for key, value in entities.items() if key not in VERSIONS}


def stem(entities: Entities) -> str:
    """Write entities as the start of a file name."""
    return "_".join(f"{key}-{value}" for key, value in entities.items())


def inherited(files: Iterable[File], entities: Entities) -> list[File]:
    """List the files that apply to these entities, from the most general to the most specific."""
    found = (file for file in files if within(file.entities, entities))
    return sorted(found, key=_specificity)


def closest(files: Iterable[File], entities: Entities) -> Path | None:
    """Return the most specific file that applies, refusing a tie."""
    found = inherited(files, entities)
    tied = [file.path for file in found if _specificity(file) == _specificity(found[-1])]
    if len(tied) > 1:
        raise InputError(f"{listing(tied)} apply equally to {stem(entities)}. Keep only one.")
    return tied[0] if tied else None


def _specificity(file: File) -> tuple[int, int]:
    return len(file.path.parts), len(file.entities)
