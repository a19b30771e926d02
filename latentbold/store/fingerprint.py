"""Hash a step's inputs by their content."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from pydantic import BaseModel

from latentbold.core.files import require

LARGE_BYTES = 2**18


class FileHashes:
    """Hashes files. A large one is read again only if its size, times or inode have changed."""

    def __init__(self) -> None:
        self.known: dict[str, str] = {}

    @staticmethod
    def signature(path: Path) -> str | None:
        """Return what a large file's hash is remembered by."""
        s = path.stat()
        large = s.st_size > LARGE_BYTES
        return f"{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns}:{s.st_ino}" if large else None

    def __call__(self, path: Path) -> str:
        try:
            signature = self.signature(path)
            if signature in self.known:
                return self.known[signature]
            with path.open("rb") as stream:
                found = hashlib.file_digest(stream, xxhash.xxh3_128).hexdigest()
        except OSError:
            require(path)
            raise
        if signature:
            self.known[signature] = found
        return found


def digest(value: Any, hash_file: Callable[[Path], str]) -> str:
    """Hash plain data, plan sections, products, arrays, tables and files, whole.

    A file's name plays no part, and neither does a dataclass's field with `compare=False`. An
    object that has an `identity` is hashed by that.
    """

    def plain(item: Any) -> Any:
        match item:
            case Path():
                return hash_file(item)
            case _ if hasattr(type(item), "identity"):
                return item.identity
            case BaseModel():
                return item.model_dump()
            case pd.Series() | pd.Index():
                return item.to_frame()
            case pd.DataFrame():
                rows = pd.util.hash_pandas_object(item, index=False) if item.size else []
                return [list(map(str, item.columns)), np.asarray(rows)]
            case np.ndarray() if item.dtype != object:
                return [item.shape, str(item.dtype), xxhash.xxh3_128_hexdigest(item.tobytes())]
            case np.ndarray() | np.generic():
                return item.tolist()
            case set() | frozenset():
                return sorted(item)
            case Mapping():
                return dict(item)
            case _ if dataclasses.is_dataclass(item):
                return [getattr(item, f.name) for f in dataclasses.fields(item) if f.compare]
        raise TypeError(f"A step's inputs cannot include {type(item)}")

    return xxhash.xxh3_128_hexdigest(json.dumps(value, default=plain).encode())
