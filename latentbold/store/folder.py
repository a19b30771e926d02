"""The output folder: its products, and a record of what each was made from."""

import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import pandas as pd
import xxhash
from pydantic import ValidationError

from latentbold.core.files import label
from latentbold.store.description import DESCRIPTION
from latentbold.store.fingerprint import FileHashes, digest, software
from latentbold.store.products import Key, Made, Product
from latentbold.store.records import Record, Work, clear
from latentbold.tables.files import read_table

RECORDS = ".records"
STUDY = "study"
Arguments = ParamSpec("Arguments")
Inputs = TypeVar("Inputs")


class OutOfDate(Exception):
    """A product must be made again, and the run is only asking whether any must."""


class Store:
    """Reads and writes OUT. Any number of processes may share one folder.

    Attributes
    ----------
    visited
        The records of the products that the present step has made or found current.
    changed
        Whether it has written or removed anything.
    dry
        Raise `OutOfDate` in place of making a product.
    """

    def __init__(self, root: Path, dry: bool = False) -> None:
        self.root, self.dry = root.absolute(), dry
        self.hashes = FileHashes()
        self.begin()

    def begin(self, threads: int = 1, before_change: Callable[[], None] | None = None) -> None:
        """Start a step. `before_change` is called once, before it first changes the folder."""
        self.threads, self._before_change = threads, before_change
        self.visited: set[Path] = set()
        self.changed = False
        self._input_hashes: dict[Path, str] = {}

    def make(
        self,
        key: Key[Made],
        compute: Callable[Concatenate[Work, Arguments], Made],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Made:
        """Return `compute(work, ...)`, which is called only if its arguments have changed.

        They are hashed whole, and a `Path` among them by its content, so `compute` must read
        nothing else. Its files replace the old ones if it ends without an error.
        """
        inputs = {key: (args, kwargs)}
        return self.make_together(inputs, lambda due: [compute(due[0][0], *args, **kwargs)])[0]

    def make_together(
        self,
        inputs: Mapping[Key[Made], Inputs],
        compute: Callable[[list[tuple[Work, Inputs]]], Iterable[Made]],
    ) -> list[Made]:
        """Like `make`, for products that share their work. `compute` makes all that are due."""
        products: dict[Key[Made], Made] = {}
        due: dict[Key[Made], Work] = {}
        with ExitStack() as stack:
            for key, given in inputs.items():
                path = self._path(key)
                stack.enter_context(self._locked(path))
                old = Record.read(path)
                self.hashes.known.update(old.large if old else {})
                record = self._describe(key, given)
                if old and old.inputs == record.inputs and self._intact(old.outputs):
                    record.large |= self._large([self.root / name for name in old.outputs])
                    if old.large != record.large:
                        old.large = record.large
                        old.write(path)
                    products[key] = key.kind.load(old.product or {}, self.root)
                    self.visited.add(path)
                elif self.dry:
                    raise OutOfDate
                else:
                    due[key] = Work(self.root, self.threads, path, record, old, self._release)
                    stack.callback(shutil.rmtree, due[key].scratch, ignore_errors=True)
            if due:
                made = list(compute([(work, inputs[key]) for key, work in due.items()]))
                self._change()
                for (key, work), product in zip(due.items(), made, strict=True):
                    work.commit(product, self.hashes)
                    products[key] = product
                    self.visited.add(self._path(key))
        return [products[key] for key in inputs]

    def is_current(self, key: Key[Any], *args: object) -> bool:
        """Tell whether `make` would have nothing to do with these arguments."""
        old = Record.read(self._path(key))
        if old is None or old.inputs != self._describe(key, (args, {})).inputs:
            return False
        self.visited.add(self._path(key))
        return self._intact(old.outputs)

    def has(self, key: Key[Any]) -> bool:
        """Tell whether the folder has a record of a product."""
        return self._path(key).exists()

    def load(self, key: Key[Made]) -> Made | None:
        """Return a finished product, if the folder has its record in this release's form."""
        record = Record.read(self._path(key))
        if record and record.inputs and record.product is not None:
            with suppress(ValidationError):
                return key.kind.load(record.product, self.root)
        return None

    def table(self, name: str, text: Sequence[str] = ()) -> pd.DataFrame | None:
        """Read one of our tables, if it exists. Columns in `text` stay text."""
        path = self.root / name
        return read_table(path, text).reset_index(drop=True) if path.exists() else None

    def hash(self, path: Path) -> str:
        """Hash a file. One outside OUT is read only once in a step."""
        if str(path).startswith(f"{self.root}{os.sep}"):
            return self.hashes(path)
        if path not in self._input_hashes:
            self._input_hashes[path] = self.hashes(path)
        return self._input_hashes[path]

    @property
    def has_results(self) -> bool:
        """Whether the folder holds any product but its description."""
        return len(list(islice((self.root / RECORDS).glob("*/*.json"), 2))) > 1

    def records(self, participant: str | None = None) -> list[Record]:
        """Return the records of one participant's finished products, or of the study's."""
        return [record for record in self._read(participant).values() if record.inputs]

    def retire(self, key: Key[Any]) -> None:
        """Remove one product."""
        self._retire([self._path(key)])

    def retire_unvisited(
        self, owners: Iterable[str | None], spare: Collection[type[Product]] = ()
    ) -> None:
        """Remove the products of these participants (None: the study) that the run did not visit.

        The description stays, and so do the kinds of product in `spare`.
        """
        kinds = tuple(f"{kind} " for kind in [DESCRIPTION, *(product.KIND for product in spare)])
        for owner in owners:
            records = self._read(owner, self.visited).items()
            self._retire([path for path, old in records if not f"{old.key} ".startswith(kinds)])

    def retire_others(self, participants: Iterable[str]) -> None:
        """Remove the products of all but these participants, unless the run visited them."""
        kept = {self._folder(owner) for owner in [None, *participants]}
        paths = (self.root / RECORDS).glob("*/*.json")
        self._retire([p for p in paths if p.parent not in kept and p not in self.visited])

    def retire_stale(self, participants: Sequence[str]) -> None:
        """Remove these participants' products, and the study's, whose sources in OUT changed.

        The study's products that name no source were made from other products, and fall with any.
        """
        for participant in [*participants, None]:
            while True:
                records = self._read(participant, self.visited)
                stale = [path for path, r in records.items() if not self._intact(r.sources)]
                if not stale:
                    break
                derived = [p for p, r in records.items() if not r.sources and r.key != DESCRIPTION]
                self._retire(stale + (derived if participant is None else []))

    def _change(self) -> None:
        self.changed = True
        if self._before_change:
            call, self._before_change = self._before_change, None
            call()

    def _path(self, key: Key[Any]) -> Path:
        return self._folder(key.participant) / f"{_file_name(key.name)}.json"

    def _folder(self, participant: str | None) -> Path:
        return self.root / RECORDS / (STUDY if participant is None else _file_name(participant))

    def _read(self, participant: str | None, skip: Collection[Path] = ()) -> dict[Path, Record]:
        paths = sorted(p for p in self._folder(participant).glob("*.json") if p not in skip)
        records = {path: record for path in paths if (record := Record.read(path))}
        for record in records.values():
            self.hashes.known.update(record.large)
        return records

    def _describe(self, key: Key[Any], inputs: object) -> Record:
        files: dict[Path, str] = {}
        found = digest([software(), inputs], lambda path: files.setdefault(path, self.hash(path)))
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

    def _intact(self, files: dict[str, str]) -> bool:
        paths = ((self.root / name, content) for name, content in files.items())
        return all(path.is_file() and self.hashes(path) == content for path, content in paths)

    def _release(self, name: str) -> None:
        """Remove the product that owns a file which another now makes, as after a renaming."""
        paths = (self.root / RECORDS).glob("*/*.json")
        self._retire([path for path in paths if (old := Record.read(path)) and name in old.owned])

    def _retire(self, paths: list[Path]) -> None:
        for path in paths:
            with self._locked(path):
                if record := Record.read(path):
                    self._change()
                    record.inputs = ""
                    record.write(path)
                    for name, versions in record.owned.items():
                        clear(self.root, name, versions, self.hashes)
                    path.unlink()

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        """Wait for any other process that is at this product. The lock dies with its holder."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _file_name(text: str) -> str:
    return f"{label(text)[:80]}-{xxhash.xxh32_hexdigest(text.encode())}"
