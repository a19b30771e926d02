"""How OUT goes from one whole state to the next.

A finished OUT is never worked in. A run makes a draft beside its results, and only one that has
succeeded moves the draft in. OUT is marked as unfinished from the first file that this changes.
"""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from latentbold.core.errors import InputError, listing
from latentbold.store.description import DESCRIPTION, is_finished
from latentbold.store.folder import DRAFT, Store
from latentbold.store.records import Record
from latentbold.store.shelf import RECORDS, Shelf, edited_name, slot_of
from latentbold.store.turns import TURNS, lease

log = logging.getLogger("latentbold")
_DESCRIPTION = slot_of(DESCRIPTION, None)


def needs_draft(out: Path) -> bool:
    """Tell whether OUT holds finished results, or what a draft has yet to replace of them."""
    return is_finished(out) or (out / DRAFT).exists()


def publishing(out: Path) -> AbstractContextManager[object]:
    """Return the lock to hold while a `Publication` is drawn up and carried out."""
    return lease(out / TURNS / "publishing")


class Publication:
    """The products that are to go from a draft to OUT, and those that are to leave OUT.

    Parameters
    ----------
    owners
        Whose products the draft has in full, so that OUT's others must go. None: everyone's.
    extras
        The kinds of product, such as exports, that change no result by being added.

    Attributes
    ----------
    changes_results, changes_files
        Whether any product would change, and whether any file outside the hidden folders would.
    """

    def __init__(
        self, store: Store, owners: Iterable[str] | None, extras: Collection[str] = ()
    ) -> None:
        self._draft, self._out = store.shelf, Shelf(store.out, store.hashes)
        self._shared, owners = store.shared, None if owners is None else list(owners)
        slots = dict.fromkeys([*sorted(store.visited), *self._draft.slots(owners)])
        slots.pop(_DESCRIPTION, None)
        self._leaving = [s for s in self._out.slots(owners) if s not in slots and s != _DESCRIPTION]
        self._coming: dict[str, Record] = {}
        self.changes_results = bool(self._leaving)
        self.changes_files = any(_shown(self._out.read(slot)) for slot in self._leaving)
        for slot in slots:
            if (new := self._draft.read(slot)) and new.inputs:
                self._compare(slot, new, new.kind in extras)

    def carry_out(self, mark_unfinished: Callable[[], None]) -> None:
        """Change OUT. Where other jobs may be reading the draft, its files are copied."""
        place = self._copy if self._shared else Path.replace
        self._out.taken_over(self._coming)  # stop at a user's file before anything changes
        if self.changes_results:
            mark_unfinished()
        for slot, record in self._coming.items():
            files = {name: self._draft.root / name for name in record.outputs}
            self._out.put(slot, record, files, place)
        for slot in self._leaving:
            self._out.remove(slot)

    def _compare(self, slot: str, new: Record, is_extra: bool) -> None:
        old = self._out.whole(slot)
        if old and old.content == new.content:
            if (old.inputs, old.large) != (new.inputs, new.large):
                self._coming[slot] = new  # only its record changes
            return
        paths = [self._draft.root / name for name in new.outputs]
        if any(path.is_symlink() or not path.is_file() for path in paths):
            if is_extra:
                return
            raise InputError(
                f"{paths[0].name}, or a file beside it, was changed or removed during the run. "
                "Run the same command again."
            )
        self._coming[slot] = new
        if not is_extra or (self._out.root / slot).exists():
            self.changes_results = True
            self.changes_files |= _shown(old) != _shown(new)

    def _copy(self, source: Path, target: Path) -> None:
        """Copy by way of the draft, so that a kill leaves no part of a file among the results."""
        waiting = self._draft.root / RECORDS / "publishing.part"
        shutil.copyfile(source, waiting)
        waiting.replace(target)


def is_spent(store: Store) -> bool:
    """Tell whether a store's draft has nothing that a finished OUT lacks."""
    if store.lender is None or not is_finished(store.out):
        return False
    slots = (slot for slot in store.shelf.slots() if slot != _DESCRIPTION)
    pairs = ((store.shelf.read(slot), store.lender.read(slot)) for slot in slots)
    return all(new and old and new.content == old.content for new, old in pairs)


def discard_draft(store: Store) -> None:
    """Remove the draft, once any files of the user's own have gone from it to OUT.

    It is renamed first, so that a kill cannot leave half of one.
    """
    draft, discarded = Shelf(store.out / DRAFT, store.hashes), store.out / f"{DRAFT}-discarded"
    shutil.rmtree(discarded, ignore_errors=True)
    if not draft.root.exists():
        return
    moved = []
    for path, edited in draft.users_files():
        target = store.out / path.relative_to(draft.root)
        if edited or os.path.lexists(target):
            target = edited_name(target, store.hashes(path) if path.is_file() else "link")
        target.parent.mkdir(parents=True, exist_ok=True)
        path.replace(target)
        moved.append(target.relative_to(store.out))
    if moved:
        log.warning("Your own files in the draft are now in %s: %s.", store.out, listing(moved, 3))
    shutil.rmtree(draft.root.rename(discarded), ignore_errors=True)


def _shown(record: Record | None) -> dict[str, str]:
    outputs = record.outputs.items() if record else ()
    return {name: content for name, content in outputs if not name.startswith(".")}
