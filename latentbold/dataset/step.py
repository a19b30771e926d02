"""One step's outputs, which replace the old ones together once all are ready."""

import json
import logging
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import xxhash

from latentbold.core.errors import InputError
from latentbold.core.files import write_atomic
from latentbold.dataset.fingerprint import FileHashes
from latentbold.geometry.images import image_bytes
from latentbold.tables.files import table_bytes

if TYPE_CHECKING:
    from nibabel import Nifti1Image

log = logging.getLogger("latentbold")


@dataclass
class Record:
    """What a step wrote and what it was made from. Paths are relative to OUT.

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
    """

    key: str
    participant: str | None = None
    inputs: str = ""
    outputs: dict[str, str] = field(default_factory=dict)
    replaced: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    large: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        """Read a record, if there is one."""
        try:
            return cls(**json.loads(path.read_bytes()))
        except (FileNotFoundError, json.JSONDecodeError):
            return None

    def write(self, path: Path) -> None:
        """Save the record."""
        write_atomic(path, json.dumps(asdict(self), default=lambda value: value.tolist()))

    @property
    def owned(self) -> dict[str, list[str]]:
        """Each file that this step may have left, with the hashes that it may have."""
        mine = {name: [*self.replaced.get(name, []), new] for name, new in self.outputs.items()}
        return self.replaced | mine


class Step:
    """Collects a step's outputs. Get one from `Results.step`.

    Attributes
    ----------
    current
        True if the outputs are there and up to date, so that there is nothing to do.
    facts
        Small JSON values to keep with the outputs; those kept earlier, when current.
    """

    def __init__(
        self,
        root: Path,
        scratch: Path,
        record: Record,
        old: Record | None,
        release: Callable[[str], None],
    ) -> None:
        self.current = record is old
        self.record = record
        self.facts = record.facts
        self._root = root
        self._release = release
        self._scratch = scratch
        self._owned = old.owned if old else {}
        self._staged: dict[str, Path] = {}

    def file(self, name: str, content: bytes | str) -> Path:
        """Write a file at a path relative to OUT. It appears when the step ends."""
        if os.path.normpath(name) != name or name.startswith(("/", "..")) or name in self._staged:
            raise ValueError(f"'{name}' is not a new, plain path inside the output folder")
        content = content.encode() if isinstance(content, str) else content
        target = self._root / name
        if name not in self._owned and os.path.lexists(target):
            self._release(name)
        unclaimed = name not in self._owned and os.path.lexists(target)
        if unclaimed and not (target.is_file() and target.read_bytes() == content):
            raise foreign(target)
        self._scratch.mkdir(parents=True, exist_ok=True)
        self._staged[name] = self._scratch / f"{len(self._staged)}.part"
        self._staged[name].write_bytes(content)
        self.record.outputs[name] = xxhash.xxh3_128_hexdigest(content)
        return target

    def table(self, name: str, table: pd.DataFrame) -> Path:
        """Write a table, without its index."""
        return self.file(name, table_bytes(table))

    def image(self, name: str, image: "Nifti1Image") -> Path:
        """Write a `.nii.gz` image."""
        return self.file(name, image_bytes(image))

    def json(self, name: str, content: Any) -> Path:
        """Write a JSON file."""
        return self.file(name, json.dumps(content, indent=2, default=lambda x: x.tolist()) + "\n")

    def note(self, text: str, warn: bool = False) -> None:
        """Tell the user, in the log and the report, of a decision made for them."""
        if text not in self.record.notes:
            self.record.notes.append(text)
            log.log(logging.WARNING if warn else logging.INFO, "%s", text)

    def commit(self, path: Path, hashes: FileHashes) -> None:
        """Move the outputs into place. A kill at any point leaves a record that claims them."""
        record = self.record
        Record(record.key, record.participant, "", record.outputs, self._owned).write(path)
        for name, versions in self._owned.items():
            clear(self._root, name, versions, hashes, keep=record.outputs.get(name))
        for name, staged in self._staged.items():
            target = self._root / name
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
