"""How OUT goes from one whole state to the next.

A finished OUT is never worked in. A run makes a draft beside its results, and only one that has
succeeded moves the draft in. OUT is marked as unfinished from the first file that this changes.
"""

import shutil
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from latentbold.store.description import DESCRIPTION, Description
from latentbold.store.folder import DRAFT, Store
from latentbold.store.records import Record
from latentbold.store.shelf import Shelf, slot_of
from latentbold.store.turns import TURNS, lease

_DESCRIPTION = slot_of(DESCRIPTION, None)


def needs_draft(out: Path) -> bool:
    """Tell whether OUT holds finished results, or what a draft has yet to replace of them."""
    held = Description.find(out)
    return (held is not None and held.finished) or (out / DRAFT).exists()


class Publication:
    """The products that are to go from a draft to OUT, and those that are to leave OUT.

    Parameters
    ----------
    owners
        Whose products the draft has in full, so that OUT's others must go. None: everyone's.
    extras
        The kinds of product, such as exports, that change no result by being added.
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
        for slot in slots:
            new, old = self._draft.read(slot), self._out.whole(slot)
            if new is None or not new.inputs:
                continue
            differs = old is None or old.content != new.content
            if differs or old is None or (old.inputs, old.large) != (new.inputs, new.large):
                self._coming[slot] = new
            is_extra = new.kind in extras and not (store.out / slot).exists()
            self.changes_results |= differs and not is_extra

    def carry_out(self, mark_unfinished: Callable[[], None]) -> None:
        """Change OUT. Where other jobs may be reading the draft, its files are copied."""
        place = self._copy if self._shared else Path.replace
        with lease(self._out.root / TURNS / "publishing"):
            self._out.taken_over(self._coming)  # stop at a user's file before anything changes
            if self.changes_results:
                mark_unfinished()
            for slot, record in self._coming.items():
                files = {name: self._draft.root / name for name in record.outputs}
                self._out.put(slot, record, files, place)
            for slot in self._leaving:
                self._out.remove(slot)

    def _copy(self, source: Path, target: Path) -> None:
        """Copy by way of the draft, so that a kill leaves no part of a file among the results."""
        Path(shutil.copyfile(source, self._draft.root / "publishing.part")).replace(target)


def is_spent(store: Store) -> bool:
    """Tell whether a store's draft has nothing that a finished OUT lacks."""
    held, out = Description.find(store.out), Shelf(store.out, store.hashes)
    if store.root == store.out or held is None or not held.finished:
        return False
    slots = (slot for slot in store.shelf.slots() if slot != _DESCRIPTION)
    pairs = ((store.shelf.read(slot), out.read(slot)) for slot in slots)
    return all(new and old and new.content == old.content for new, old in pairs)


def discard_draft(out: Path) -> None:
    """Remove the draft. It is renamed first, so that a kill cannot leave half of one."""
    discarded = out / f"{DRAFT}-discarded"
    shutil.rmtree(discarded, ignore_errors=True)
    if (out / DRAFT).exists():
        shutil.rmtree((out / DRAFT).rename(discarded), ignore_errors=True)
