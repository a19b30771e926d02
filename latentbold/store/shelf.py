"""The files and records in one folder, and how a product's files replace its old ones."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

from latentbold.core.errors import InputError, listing
from latentbold.core.files import label
from latentbold.store.fingerprint import FileHashes
from latentbold.store.names import EXACT
from latentbold.store.records import Record

log = logging.getLogger("latentbold")
RECORDS = ".records"
STUDY = "study"
Place = Callable[[Path, Path], object]
"""Puts a file in the place of another, in one step."""


class Shelf:
    """A folder of products. Each has a slot: the path of its record, relative to the folder.

    With `borrows`, a link among its files stands for another folder's, and is never kept as new.
    """

    def __init__(self, root: Path, hashes: FileHashes, borrows: bool = False) -> None:
        self.root, self.hashes, self.borrows = root, hashes, borrows

    def read(self, slot: str) -> Record | None:
        """Read a record, if there is one, and recall the hashes that it remembers."""
        record = Record.read(self.root / slot)
        self.hashes.known.update(record.large if record else {})
        return record

    def slots(self, owners: Iterable[str | None] | None = None) -> list[str]:
        """List the slots of these participants' products (None: the study's), or all slots."""
        folders = [f"{RECORDS}/*"] if owners is None else map(folder_of, owners)
        paths = (path for folder in folders for path in sorted(self.root.glob(f"{folder}/*.json")))
        return [f"{RECORDS}/{path.parent.name}/{path.name}" for path in paths]

    def holds(self, files: Mapping[str, str]) -> bool:
        """Tell whether these files are there, each with its hash."""
        paths = ((self.root / name, content) for name, content in files.items())
        return all(path.is_file() and self.hashes(path) == content for path, content in paths)

    def whole(self, slot: str) -> Record | None:
        """Return a product's record if it is finished and its files are as it left them."""
        record = self.read(slot)
        return record if record and record.inputs and self.holds(record.outputs) else None

    def put(self, slot: str, record: Record, files: Mapping[str, Path], place: Place) -> None:
        """Replace the product in a slot. A kill at any point leaves a record that claims its files.

        A file that has not changed is left alone, and none goes before the new ones are there.
        """
        old, taken = self.read(slot), self.taken_over({slot: record})
        owned = old.owned if old else {}
        for other, names in taken.values():
            owned |= {name: other.owned[name] for name in names}
        Record(record.key, record.participant, "", record.outputs, owned).write(self.root / slot)
        for other_slot, (other, names) in taken.items():
            left = {name: hashes for name, hashes in other.owned.items() if name not in names}
            Record(other.key, other.participant, replaced=left).write(self.root / other_slot)
        for name, content in record.outputs.items():
            target = self.root / name
            if (self.borrows and target.is_symlink()) or not self.holds({name: content}):
                self._set_aside_if_edited(name, owned.get(name, []))
                target.parent.mkdir(parents=True, exist_ok=True)
                place(files[name], target)
            if signature := self.hashes.signature(target):
                record.large[signature] = self.hashes.known[signature] = content
        self._clear({name: hashes for name, hashes in owned.items() if name not in record.outputs})
        record.write(self.root / slot)

    def remove(self, slot: str) -> bool:
        """Remove a product, and tell whether there was one."""
        if (record := self.read(slot)) is None:
            return False
        record.inputs = ""
        record.write(self.root / slot)
        self._clear(record.owned)
        (self.root / slot).unlink()
        return True

    def taken_over(self, new: Mapping[str, Record]) -> dict[str, tuple[Record, set[str]]]:
        """Find, by slot, the products that have files which these now make, as after a renaming.

        Raises
        ------
        InputError
            If a file that is not ours is in the way.
        """
        wanted: dict[str, str] = {}
        for slot, record in new.items():
            owned = old.owned if (old := self.read(slot)) else {}
            there = (name for name in record.outputs if os.path.lexists(self.root / name))
            wanted |= {name: record.outputs[name] for name in there if name not in owned}
        found, claimed = {}, set[str]()
        for slot in self.slots() if wanted else ():
            if (other := self.read(slot)) and (names := wanted.keys() & other.owned):
                found[slot] = other, names
                claimed |= names
        unclaimed = (name for name in wanted if name not in claimed)
        if strangers := [name for name in unclaimed if not self.holds({name: wanted[name]})]:
            raise foreign([self.root / name for name in strangers])
        return found

    def users_files(self) -> list[tuple[Path, bool]]:
        """List the files that are not as we wrote them, and whether each is an edit of ours."""
        records = filter(None, map(self.read, self.slots()))
        ours = {self.root / name: known for own in records for name, known in own.owned.items()}
        tops = [path for path in self.root.iterdir() if path.name not in (RECORDS, EXACT)]
        below = [path for top in tops if not top.is_symlink() for path in top.rglob("*")]
        found = []
        for path in [*tops, *below]:
            if path not in ours:
                if (path.is_symlink() or path.is_file()) and not path.match(".*.part"):
                    found.append((path, False))
            elif not path.is_symlink() and self.hashes(path) not in ours[path]:
                found.append((path, True))
        return found

    def _clear(self, owned: Mapping[str, list[str]]) -> None:
        for name, hashes in owned.items():
            self._set_aside_if_edited(name, hashes)
            if not (self.root / name).is_dir():
                (self.root / name).unlink(missing_ok=True)
            with suppress(OSError):  # remove the folders that this leaves empty
                for folder in () if name.startswith(".") else Path(name).parents[:-1]:
                    (self.root / folder).rmdir()

    def _set_aside_if_edited(self, name: str, ours: list[str]) -> None:
        path = self.root / name
        if path.is_file() and not path.is_symlink() and (found := self.hashes(path)) not in ours:
            aside = path.replace(edited_name(path, found))
            log.warning("%s changed after latentbold wrote it; kept as %s.", name, aside.name)


def folder_of(participant: str | None) -> str:
    """Name the folder of a participant's records, or of the study's."""
    return f"{RECORDS}/{STUDY if participant is None else _file_name(participant)}"


def slot_of(name: str, participant: str | None) -> str:
    """Name the slot of a product."""
    return f"{folder_of(participant)}/{_file_name(name)}.json"


def edited_name(path: Path, content: str) -> Path:
    """Name the copy in which a user's edits are kept, from its hash."""
    return path.with_name(f"{path.name[:235]}.edited-{content[:8]}")


def foreign(paths: Collection[Path]) -> InputError:
    """Build the error for files that stand where outputs belong."""
    verb, them = ("was", "it") if len(paths) == 1 else ("were", "them")
    return InputError(
        f"{listing(paths, 8)} {verb} not written by latentbold, and would be overwritten. "
        f"Move {them}, or choose another output folder."
    )


def _file_name(text: str) -> str:
    return f"{label(text)[:80]}-{xxhash.xxh32_hexdigest(text.encode())}"
