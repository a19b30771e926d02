"""The record of a product, and its files, which replace the old ones together once ready."""

import io
import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xxhash

from latentbold.core.errors import InputError, Note
from latentbold.core.files import write_atomic
from latentbold.geometry.images import image_bytes
from latentbold.store.fingerprint import FileHashes
from latentbold.store.products import Product, Tables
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
    def owned(self) -> dict[str, list[str]]:
        """Each file that may be left of this product, with the hashes that it may have."""
        mine = {name: [*self.replaced.get(name, []), new] for name, new in self.outputs.items()}
        return self.replaced | mine


class Work:
    """Collects the files and notes of a product while it is made. The store gives one out.

    Attributes
    ----------
    root
        OUT.
    threads
        How many threads the computation may use.
    """

    def __init__(
        self,
        root: Path,
        threads: int,
        path: Path,
        record: Record,
        old: Record | None,
        release: Callable[[str], None],
    ) -> None:
        self.threads, self.record = threads, record
        self._path, self.scratch = path, path.with_suffix(".staged")
        self.root = root
        self._release = release
        self._owned = old.owned if old else {}
        self._staged: dict[str, Path] = {}

    def file(self, name: str, content: bytes | str) -> Path:
        """Write a file at a path relative to OUT. It appears when the product is done."""
        if os.path.normpath(name) != name or name.startswith(("/", "..")) or name in self._staged:
            raise ValueError(f"'{name}' is not a new, plain path inside the output folder")
        content = content.encode() if isinstance(content, str) else content
        target = self.root / name
        if name not in self._owned and os.path.lexists(target):
            self._release(name)
        unclaimed = name not in self._owned and os.path.lexists(target)
        if unclaimed and not (target.is_file() and target.read_bytes() == content):
            raise foreign(target)
        self.scratch.mkdir(parents=True, exist_ok=True)
        self._staged[name] = self.scratch / f"{len(self._staged)}.part"
        self._staged[name].write_bytes(content)
        self.record.outputs[name] = xxhash.xxh3_128_hexdigest(content)
        return target

    def array(self, values: np.ndarray) -> Path:
        """Keep numbers exactly, in a hidden file that only later steps read."""
        stream, record = io.BytesIO(), self.record
        np.save(stream, values)
        name = xxhash.xxh64_hexdigest(repr((record.participant, record.key)).encode())
        return self.file(f".fits/{name}-{len(self._staged)}.npy", stream.getvalue())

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

    def commit(self, product: Product, hashes: FileHashes) -> None:
        """Move the files into place. A kill at any point leaves a record that claims them."""
        path, self.record.product = self._path, product.saved(self.root)
        record = self.record
        Record(record.key, record.participant, "", record.outputs, self._owned).write(path)
        for name, versions in self._owned.items():
            clear(self.root, name, versions, hashes, keep=record.outputs.get(name))
        for name, staged in self._staged.items():
            target = self.root / name
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                staged.replace(target)
            if signature := hashes.signature(target):
                record.large[signature] = hashes.known[signature] = record.outputs[name]
        record.write(path)


def foreign(path: Path) -> InputError:
    """Build the error for a file that stands where an output belongs."""
    return InputError(
        f"{path} was not written by latentbold, and would be overwritten. "
        "Move it, or choose another output folder."
    )


def clear(
    root: Path, name: str, versions: list[str], hashes: FileHashes, keep: str | None = None
) -> None:
    """Remove one of our files, unless its hash is `keep`. One edited since is set aside."""
    path = root / name
    if not path.is_file() or (found := hashes(path)) == keep:
        return
    if found in versions:
        path.unlink()
    else:
        aside = path.replace(path.with_name(f"{path.name}.edited-{found[:8]}"))
        log.warning("%s changed after latentbold wrote it; kept as %s.", name, aside.name)
