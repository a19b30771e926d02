"""The record of a product, and the work that collects its files while it is made."""

import io
import json
import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xxhash

from latentbold.core.errors import Note
from latentbold.core.files import write_atomic
from latentbold.geometry.images import image_bytes
from latentbold.store.names import EXACT, fitting
from latentbold.store.products import Tables
from latentbold.tables.files import table_bytes

if TYPE_CHECKING:
    from nibabel import Nifti1Image

log = logging.getLogger("latentbold")


@dataclass
class Record:
    """A product, its files, and what it was made from. Paths are relative to OUT.

    Attributes
    ----------
    inputs
        The digest of the inputs; empty while outputs are being replaced or removed.
    outputs, replaced
        The hash of each file written, and of each file on its way out.
    sources
        The hash of each input that is itself a file in OUT.
    large
        Hashes of large files, by `FileHashes.signature`.
    product
        The product as it saved itself. The records of version 0.1.0 have none.
    """

    key: str
    participant: str | None = None
    inputs: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    replaced: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    large: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    product: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        """Read a record, if there is one."""
        try:
            content = json.loads(path.read_bytes())
        except (FileNotFoundError, json.JSONDecodeError):
            return None
        return cls(**{key: content[key] for key in cls.__annotations__ if key in content})

    def write(self, path: Path) -> None:
        """Save the record."""
        write_atomic(path, json.dumps(vars(self)))

    @property
    def kind(self) -> str:
        """The first word of its key."""
        return self.key.partition(" ")[0]

    @property
    def content(self) -> str:
        """What was made, whatever it was made from."""
        return json.dumps([self.outputs, self.notes, self.product])

    @property
    def owned(self) -> dict[str, list[str]]:
        """Each file that may be left of this product, with the hashes that it may have."""
        mine = {name: [*self.replaced.get(name, []), new] for name, new in self.outputs.items()}
        return self.replaced | mine


class Work:
    """Collects the files and notes of a product while it is made. The store gives one out.

    Attributes
    ----------
    root
        The folder that its files will go to.
    threads
        How many threads the computation may use.
    staged
        Where each file waits meanwhile, by its name.
    """

    def __init__(self, root: Path, threads: int, record: Record, scratch: Path) -> None:
        self.root, self.threads, self.record, self.scratch = root, threads, record, scratch
        self.staged: dict[str, Path] = {}

    def file(self, name: str, content: bytes | str) -> Path:
        """Write a file that appears when the product is done, and return the path it will have."""
        name = fitting(name)
        if os.path.normpath(name) != name or name.startswith(("/", "..")) or name in self.staged:
            raise ValueError(f"'{name}' is not a new, plain path inside the output folder")
        content = content.encode() if isinstance(content, str) else content
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.staged[name] = self.scratch / f"{len(self.staged)}.part"
        self.staged[name].write_bytes(content)
        self.record.outputs[name] = xxhash.xxh3_128_hexdigest(content)
        return self.root / name

    def array(self, values: np.ndarray) -> Path:
        """Keep numbers exactly, in a hidden file that only later steps read."""
        stream, record = io.BytesIO(), self.record
        np.save(stream, values)
        name = xxhash.xxh64_hexdigest(repr((record.participant, record.key)).encode())
        return self.file(f"{EXACT}/{name}-{len(self.staged)}.npy", stream.getvalue())

    def table(self, name: str, table: pd.DataFrame) -> Path:
        """Write a table, without its index."""
        return self.file(name, table_bytes(table))

    def image(self, name: str, image: "Nifti1Image") -> Path:
        """Write a `.nii.gz` image."""
        return self.file(name, image_bytes(image))

    def tables(self, tables: Mapping[str, pd.DataFrame], notes: Iterable[Note] = ()) -> Tables:
        """Write tables by their names, with notes on them."""
        self.notes(notes)
        return Tables(files={name: self.table(name, table) for name, table in tables.items()})

    def note(self, text: str, warn: bool = False, quiet: bool = False) -> None:
        """Tell the user of a decision made for them: in the report and, unless `quiet`, the log."""
        if text not in self.record.notes:
            self.record.notes.append(text)
            if not quiet:
                log.log(logging.WARNING if warn else logging.INFO, "%s", text)

    def notes(self, notes: Iterable[Note]) -> None:
        """Tell of several decisions."""
        for note in notes:
            self.note(*note)
