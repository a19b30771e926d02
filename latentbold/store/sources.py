"""Results folders that an analysis reads from. Each must be whole, and stay as it is."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from latentbold.core.errors import InputError
from latentbold.store import names
from latentbold.store.description import DESCRIPTION, Description


def whole_sources(paths: Iterable[Path], out: Path) -> dict[Path, int]:
    """Find the results folders, besides OUT, that hold these files, and when each last changed.

    Raises
    ------
    InputError
        If one is between two states. One that has only had its first level, under one plan, is not.
    """
    starts = {path if path.is_dir() else path.parent for path in paths}
    found = {}
    for folder in sorted({each for start in starts for each in (start, *start.parents)}):
        if (held := _ours(folder)) is None or folder.resolve() == out.resolve():
            continue
        tested = any(
            (folder / name).exists() for name in (names.FIRST_LEVEL_MAPS, names.INPUT_MAPS)
        )
        if not held.finished and (held.mixed or tested):
            raise InputError(
                f"The analysis in {folder} is not finished, so its files may come from different "
                "runs. Finish it first: run its `group` or `infer` command again."
            )
        found[folder] = _changed(folder)
    return found


def require_unchanged(sources: dict[Path, int]) -> None:
    """Stop if any of the folders that `whole_sources` found has been written to since."""
    for folder, changed in sources.items():
        if _changed(folder) != changed:
            raise InputError(
                f"The results in {folder} changed while they were being read. Run this again."
            )


def _ours(folder: Path) -> Description | None:
    with suppress(InputError, OSError):  # it is another program's dataset
        return Description.find(folder)
    return None


def _changed(folder: Path) -> int:
    return (folder / DESCRIPTION).stat().st_mtime_ns
