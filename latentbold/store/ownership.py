"""Whether a folder may be used as OUT."""

from collections.abc import Collection
from pathlib import Path

from latentbold.core.errors import InputError
from latentbold.store import names
from latentbold.store.description import Description
from latentbold.store.folder import Store
from latentbold.store.shelf import RECORDS, foreign


def require_own(out: Path, subject: str, builds_on: Collection[str]) -> None:
    """Refuse a folder that holds a user's pages, or results that this analysis would destroy.

    `subject` is what it analyses, and `builds_on` are other subjects whose results it extends.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder for the output.")
    held, has_records = Description.find(out), (out / RECORDS).is_dir()
    if held is None:
        pages = [out / name for name in (names.REPORT, names.METHODS) if (out / name).exists()]
        if pages and not has_records:
            raise foreign(pages)
    elif not has_records:
        raise InputError(
            f"{out} holds latentbold's results, but was copied without its hidden folder "
            f"{RECORDS}, which says what they were made from. They can be read, but not updated. "
            "Copy the folders whose names start with a dot too, or choose another output folder."
        )
    elif held.input not in (subject, *builds_on) and len(Store(out).shelf.slots()) > 1:
        raise InputError(
            f"{out} holds results for {held.input}, which a run on {subject} would replace. "
            "Choose another output folder."
        )
