"""The output folder: its files, and a record of what each was made from."""

import fcntl
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from latentbold.core.files import label
from latentbold.dataset.description import DESCRIPTION
from latentbold.dataset.fingerprint import FileHashes, digest, software
from latentbold.dataset.step import Record, Step, clear
from latentbold.tables.files import read_table

RECORDS = ".records"
STUDY = "study"


class OutOfDate(Exception):
    """A step has work to do, and the run is only asking whether any has."""


class Results:
    """Reads and writes OUT. Any number of processes may share one folder.

    Attributes
    ----------
    visited
        The steps that this process has run or found current.
    changed
        Whether it has written or removed anything.
    dry
        Raise `OutOfDate` in place of opening a step that is not current.
    """

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        self.visited: set[Path] = set()
        self.changed = self.dry = False
        self.hashes = FileHashes()

    @property
    def has_results(self) -> bool:
        """Whether any step but the folder's description has finished."""
        return len(list(islice((self.root / RECORDS).glob("*/*.json"), 2))) > 1

    def table(self, name: str, text: Sequence[str] = ()) -> pd.DataFrame | None:
        """Read one of our tables, if it exists. Columns in `text` stay text."""
        path = self.root / name
        return read_table(path, text).reset_index(drop=True) if path.exists() else None

    def record(self, key: str, participant: str | None = None) -> Record | None:
        """Return a finished step's record."""
        record = Record.read(self._path(key, participant))
        return record if record and record.inputs else None

    def records(self, participant: str | None = None) -> list[Record]:
        """Return one participant's finished steps, or those of the study as a whole."""
        return [record for record in self._read(participant).values() if record.inputs]

    @contextmanager
    def step(self, key: str, participant: str | None = None, **inputs: Any) -> Iterator[Step]:
        """Open a step, whose outputs replace the old ones if it ends without an error.

        Parameters
        ----------
        key
            Any text that names the step. Each output file belongs to one key.
        participant
            Whose step this is, if it is one participant's.
        inputs
            All that the outputs depend on: plain data, plan sections, arrays, tables, and files
            as `Path`. Give a file in OUT as a `Path`, so that the step is retired when it changes.
        """
        path = self._path(key, participant)
        with self._locked(path):
            old = Record.read(path)
            self.hashes.known.update(old.large if old else {})
            record = self._describe(key, participant, inputs)
            if old and old.inputs == record.inputs and self._intact(old.outputs):
                record.large |= self._large([self.root / name for name in old.outputs])
                if old.large != record.large:
                    old.large = record.large
                    old.write(path)
                record = old
                self.visited.add(path)
            elif self.dry:
                raise OutOfDate
            scratch = path.with_suffix(".staged")
            step = Step(self.root, scratch, record, old, self._release)
            try:
                yield step
                if not step.current:
                    step.commit(path, self.hashes)
                    self.changed = True
                self.visited.add(path)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def is_current(self, key: str, participant: str | None = None, **inputs: Any) -> bool:
        """Tell whether a step with these inputs would have nothing to do."""
        old = self.record(key, participant)
        if old is None or old.inputs != self._describe(key, participant, inputs).inputs:
            return False
        self.visited.add(self._path(key, participant))
        return self._intact(old.outputs)

    def retire_unvisited(self, participant: str | None, spare: Sequence[str] = ()) -> None:
        """Remove one participant's results, or the study's, that this run did not come to."""
        records = self._read(participant).items()
        self._retire(
            [p for p, record in records if p not in self.visited and record.key not in spare]
        )

    def retire_study_to(self, participants: Sequence[str], spare: Sequence[str]) -> None:
        """Remove all that this run did not come to, but for these participants' spared steps."""
        spared = {self._path(key, owner) for key in spare for owner in [None, *participants]}
        paths = (self.root / RECORDS).glob("*/*.json")
        self._retire([path for path in paths if path not in self.visited and path not in spared])

    def retire_stale(self, participants: Sequence[str]) -> None:
        """Remove these participants' results, and the study's, whose sources in OUT changed.

        The study's steps that name no source were made from other steps, and fall with any.
        """
        for participant in [*participants, None]:
            while True:
                records = {
                    p: r for p, r in self._read(participant).items() if p not in self.visited
                }
                stale = [path for path, r in records.items() if not self._intact(r.sources)]
                if not stale:
                    break
                derived = [p for p, r in records.items() if not r.sources and r.key != DESCRIPTION]
                self._retire(stale + (derived if participant is None else []))

    def retire(self, key: str, participant: str | None = None) -> None:
        """Remove one step's results."""
        self._retire([self._path(key, participant)])

    def _path(self, key: str, participant: str | None) -> Path:
        return self._folder(participant) / f"{_file_name(key)}.json"

    def _folder(self, participant: str | None) -> Path:
        return self.root / RECORDS / (STUDY if participant is None else _file_name(participant))

    def _read(self, participant: str | None) -> dict[Path, Record]:
        paths = sorted(self._folder(participant).glob("*.json"))
        records = {path: record for path in paths if (record := Record.read(path))}
        for record in records.values():
            self.hashes.known.update(record.large)
        return records

    def _describe(self, key: str, participant: str | None, inputs: dict[str, Any]) -> Record:
        files: dict[Path, str] = {}
        found = digest([software(), inputs], lambda p: files.setdefault(p, self.hashes(p)))
        sources = {
            str(path.relative_to(self.root)): content
            for path, content in files.items()
            if path.is_relative_to(self.root)
        }
        return Record(key, participant, found, sources=sources, large=self._large(list(files)))

    def _large(self, paths: list[Path]) -> dict[str, str]:
        known = self.hashes.known
        return {s: known[s] for s in map(self.hashes.signature, paths) if s and s in known}

    def _intact(self, files: dict[str, str]) -> bool:
        paths = ((self.root / name, content) for name, content in files.items())
        return all(path.is_file() and self.hashes(path) == content for path, content in paths)

    def _release(self, name: str) -> None:
        """Retire the step that wrote a file which another step now makes, as after a renaming."""
        paths = (self.root / RECORDS).glob("*/*.json")
        self._retire([path for path in paths if (old := Record.read(path)) and name in old.owned])

    def _retire(self, paths: list[Path]) -> None:
        for path in paths:
            with self._locked(path):
                if record := Record.read(path):
                    self.changed = True
                    record.inputs = ""
                    record.write(path)
                    for name, versions in record.owned.items():
                        clear(self.root, name, versions, self.hashes)
                    path.unlink()

    @contextmanager
    def _locked(self, path: Path) -> Iterator[None]:
        """Wait for any other process that is at this step. The lock dies with its holder."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def _file_name(text: str) -> str:
    return f"{label(text)[:80]}-{xxhash.xxh32_hexdigest(text.encode())}"
