"""The products of one run: each is made only if no earlier run has made it from the same inputs."""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pandas as pd
from pydantic import ValidationError

from latentbold.core.files import link
from latentbold.store.code import code_of
from latentbold.store.fingerprint import FileHashes, digest
from latentbold.store.products import Key, Made, Product
from latentbold.store.records import Record, Work
from latentbold.store.shelf import Shelf, folder_of, slot_of
from latentbold.store.turns import disturbed, lease
from latentbold.tables.files import read_table

DRAFT = ".draft"
Arguments = ParamSpec("Arguments")
Inputs = TypeVar("Inputs")


class OutOfDate(Exception):
    """A product must be made again, and the run is only asking whether any must."""


class Store:
    """Makes products in OUT or, where OUT has results to protect, in a draft within it.

    A draft borrows the products of OUT that still hold, as links. A `Publication` moves it to OUT.

    Attributes
    ----------
    out, root
        OUT, and the folder that is written: OUT itself, or its draft.
    shared
        Whether other jobs may be making the same products.
    dry
        Raise `OutOfDate` in place of making a product, and write nothing.
    visited
        The slot of each product that the present step has made or found current, with the digests
        of its inputs.
    changed
        Whether it has made or removed any.
    """

    def __init__(
        self, out: Path, draft: bool = False, shared: bool = False, dry: bool = False
    ) -> None:
        self.out, self.shared, self.dry = out.absolute(), shared, dry
        self.root = self.out / DRAFT if draft else self.out
        self.hashes = FileHashes()
        self.shelf = Shelf(self.root, self.hashes, borrows=draft)
        self.lender = Shelf(self.out, self.hashes) if draft else None
        self.begin()

    @property
    def is_draft(self) -> bool:
        """Whether it writes to the draft."""
        return self.lender is not None

    def begin(self, threads: int = 1) -> None:
        """Start a step."""
        self.threads, self.changed = threads, False
        self.visited: defaultdict[str, set[str]] = defaultdict(set)
        self._input_hashes: dict[Path, str] = {}

    def make(
        self,
        key: Key[Made],
        compute: Callable[Concatenate[Work, Arguments], Made],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Made:
        """Return `compute(work, ...)`, which is called only if its arguments or code have changed.

        They are hashed whole, and a `Path` among them by its content, so `compute` must read
        nothing else. Its files replace the old ones if it ends without an error.
        """
        inputs = {key: (args, kwargs)}
        return self._make(inputs, lambda due: [compute(due[0][0], *args, **kwargs)], compute)[0]

    def make_together(
        self,
        inputs: Mapping[Key[Made], Inputs],
        compute: Callable[[list[tuple[Work, Inputs]]], Iterable[Made]],
    ) -> list[Made]:
        """Like `make`, for products that share their work. `compute` makes all that are due."""
        return self._make(inputs, compute, compute)

    def is_current(self, key: Key[Any], compute: Callable[..., Any], *args: object) -> bool:
        """Tell whether `make` would have nothing to do with these arguments."""
        slot = slot_of(key.name, key.participant)
        inputs = self._describe(key, (args, {}), compute).inputs
        return self._reuse(slot, lambda old: old.inputs == inputs) is not None

    def keep_with_sources(self, key: Key[Any]) -> bool:
        """Visit a product that this run does not make, if the files it was made from still hold.

        The user may have edited it since. One of OUT's stays there, and is not borrowed.
        """
        slot = slot_of(key.name, key.participant)
        for shelf in self._shelves:
            old = shelf.read(slot)
            if old and old.inputs and self.shelf.holds(old.sources):
                if shelf is not self.shelf:
                    self.shelf.remove(slot)
                self.visited[slot].add(old.inputs)
                return True
        return False

    def has(self, key: Key[Any]) -> bool:
        """Tell whether there is a record of a product."""
        slot = slot_of(key.name, key.participant)
        return any((shelf.root / slot).exists() for shelf in self._shelves)

    def load(self, key: Key[Made]) -> Made | None:
        """Return a finished product, if the folder has its record in this release's form."""
        record = self.shelf.read(slot_of(key.name, key.participant))
        if record and record.inputs and record.product is not None:
            with suppress(ValidationError):
                return key.kind.load(record.product, self.root)
        return None

    def table(self, name: str, text: Sequence[str] = ()) -> pd.DataFrame | None:
        """Read one of our tables, if it exists. Columns in `text` stay text."""
        path = self.root / name
        return read_table(path, text).reset_index(drop=True) if path.exists() else None

    def hash(self, path: Path) -> str:
        """Hash a file. One that this store does not write is read only once in a step."""
        if str(path).startswith(f"{self.root}{os.sep}"):
            return self.hashes(path)
        if path not in self._input_hashes:
            self._input_hashes[path] = self.hashes(path)
        return self._input_hashes[path]

    def recall_hashes(self, participant: str | None = None) -> None:
        """Recall the hashes of large files from one participant's records, or the study's."""
        for shelf in self._shelves:
            for slot in shelf.slots([participant]):
                shelf.read(slot)

    def records(self, participant: str | None = None) -> list[Record]:
        """Return the records of one participant's finished products, or of the study's."""
        found = map(self.shelf.read, self.shelf.slots([participant]))
        return [record for record in found if record and record.inputs]

    def require_undisturbed(self) -> None:
        """Stop if any product that the run visited has since been made from other inputs."""
        for slot, inputs in self.visited.items():
            record = self.shelf.read(slot) or (self.lender and self.lender.read(slot))
            if not record or record.inputs not in inputs:
                raise disturbed(self.out)

    def retire(self, key: Key[Any]) -> None:
        """Remove one product."""
        self.changed |= self.shelf.remove(slot_of(key.name, key.participant))

    def retire_unvisited(
        self, owners: Iterable[str | None], spare: Collection[type[Product]] = ()
    ) -> None:
        """Remove these participants' products (None: the study's) that the run did not visit."""
        kinds = {product.KIND for product in spare}
        for slot in self.shelf.slots(owners):
            old = None if slot in self.visited else self.shelf.read(slot)
            if old and old.kind not in kinds:
                self.changed |= self.shelf.remove(slot)

    def retire_others(self, participants: Iterable[str]) -> None:
        """Remove the products of all but these participants, unless the run visited them."""
        kept = {folder_of(owner) for owner in [None, *participants]}
        for slot in self.shelf.slots():
            if slot.rpartition("/")[0] not in kept and slot not in self.visited:
                self.changed |= self.shelf.remove(slot)

    @property
    def _shelves(self) -> list[Shelf]:
        return [self.shelf, self.lender] if self.lender else [self.shelf]

    def _make(
        self,
        inputs: Mapping[Key[Made], Inputs],
        compute: Callable[[list[tuple[Work, Inputs]]], Iterable[Made]],
        code: Callable[..., Any],
    ) -> list[Made]:
        products: dict[Key[Made], Made] = {}
        due: dict[Key[Made], Work] = {}
        with ExitStack() as stack:
            for key, given in inputs.items():
                slot = slot_of(key.name, key.participant)
                if self.shared:
                    stack.enter_context(lease((self.root / slot).with_suffix(".lease")))
                for shelf in self._shelves:
                    shelf.read(slot)  # for the hashes that it remembers
                record = self._describe(key, given, code)
                if (product := self._current(key, slot, record)) is not None:
                    products[key] = product
                elif self.dry:
                    raise OutOfDate
                else:
                    scratch = (self.root / slot).with_suffix(".staged")
                    due[key] = Work(self.root, self.threads, record, scratch)
                    stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            made = list(compute([(work, inputs[key]) for key, work in due.items()])) if due else []
            for (key, work), product in zip(due.items(), made, strict=True):
                slot = slot_of(key.name, key.participant)
                work.record.product, self.changed = product.saved(self.root), True
                self.shelf.put(slot, work.record, work.staged, Path.replace)
                products[key] = product
                self.visited[slot].add(work.record.inputs)
        return [products[key] for key in inputs]

    def _current(self, key: Key[Made], slot: str, new: Record) -> Made | None:
        """Load a product that was made from the same inputs, and refresh its remembered hashes."""
        found = self._reuse(slot, lambda old: old.inputs == new.inputs)
        if found is None:
            return None
        old, root = found
        large = new.large | self._large([root / name for name in old.outputs])
        if old.large != large and not self.dry:
            old.large = large
            old.write(root / slot)
        return key.kind.load(old.product or {}, root)

    def _reuse(self, slot: str, suits: Callable[[Record], bool]) -> tuple[Record, Path] | None:
        """Visit a whole product that suits, and return its record and the folder that has it."""
        for shelf in self._shelves:
            old = shelf.read(slot)
            if old and old.inputs and suits(old) and shelf.holds(old.outputs):
                self.visited[slot].add(old.inputs)
                if shelf is self.shelf or self.dry:
                    return old, shelf.root
                self.shelf.put(slot, old, {name: shelf.root / name for name in old.outputs}, link)
                return old, self.root
        return None

    def _describe(self, key: Key[Any], inputs: object, code: Callable[..., Any]) -> Record:
        files: dict[Path, str] = {}
        found = digest([code_of(code), inputs], lambda p: files.setdefault(p, self.hash(p)))
        inside = f"{self.root}{os.sep}"
        sources = {
            str(path).removeprefix(inside): content
            for path, content in files.items()
            if str(path).startswith(inside)
        }
        return Record(
            key.name, key.participant, found, sources=sources, large=self._large(list(files))
        )

    def _large(self, paths: list[Path]) -> dict[str, str]:
        known = self.hashes.known
        return {s: known[s] for s in map(self.hashes.signature, paths) if s and s in known}
