"""Reading users' files and writing ours, whole or not at all."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from latentbold.core import limits
from latentbold.core.errors import InputError


def require(path: Path) -> Path:
    """Return the path if its content can be read, and say why not otherwise."""
    unfetched = InputError(
        f"{path} is a git-annex link whose content has not been fetched. Run: datalad get {path}"
    )
    if path.is_symlink() and not path.exists():
        if "annex" in str(path.readlink()):
            raise unfetched
        raise InputError(
            f"{path} is a link to {path.readlink()}, which does not exist. "
            "Mend the link or, in a DataLad dataset, fetch the file with `datalad get`."
        )
    try:
        if not path.is_file():
            found = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{path} {found}. Check the path.")
        with path.open("rb") as stream:
            start = stream.read(15)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    if start == b"/annex/objects/":
        raise unfetched
    if not start:
        raise InputError(f"{path} is empty (0 bytes). Copy or create it again.")
    return path


def read_text(path: Path, limit: int = limits.DOCUMENT_BYTES) -> str:
    """Read a text file as editors and spreadsheets save it."""
    if require(path).stat().st_size > limit:
        raise InputError(f"{path} is over the limit of {limit // 2**20} MB. Is it the right file?")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not a text file. Save it as UTF-8 text.")
    return text


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object."""
    try:
        content = json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it there.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold a JSON object, in braces.")
    return content


def with_neighbours(path: Path) -> list[Path]:
    """List a file and, if it is Python, the files beside it that it imports, however indirectly."""
    found = [path]
    for file in found if path.suffix == ".py" else []:
        statements = re.findall(r"(?m)^\s*(?:from|import)\s.*", read_text(file))
        modules = sorted(set(re.findall(r"\w+", " ".join(statements))))
        beside = (path.with_name(f"{module}.py") for module in modules)
        found += [other for other in beside if other.is_file() and other not in found]
    return found


def write_atomic(path: Path, content: bytes | str) -> Path:
    """Write a file so that it appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return path


def link(source: Path, path: Path) -> None:
    """Make a path stand for a file: as a relative link or, on a disk without links, as a copy."""
    path.unlink(missing_ok=True)
    try:
        path.symlink_to(os.path.relpath(source, path.parent))
    except OSError:
        write_atomic(path, source.read_bytes())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Fill a folder that appears whole or not at all, where nothing, or an empty one, is now."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(
            f"{path} is not empty, and nothing in it is overwritten. Name a new folder."
        )
    existed = path.exists()  # it may be a mount point or the working directory, so it must stay
    partial = (path if existed else path.parent) / f".{uuid.uuid4().hex}.part"
    partial.mkdir(parents=True)
    try:
        yield partial
        if existed:
            for entry in list(partial.iterdir()):
                entry.rename(path / entry.name)
        else:
            partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def without_dots(path: Path) -> Path:
    """Give the same place as an absolute path with no `..`. Links after the last `..` are kept."""
    parts = path.absolute().parts
    cut = max((index + 1 for index, part in enumerate(parts) if part == ".."), default=1)
    return Path(*parts[:cut]).resolve().joinpath(*parts[cut:])


def label(name: str) -> str:
    """Reduce a name to a BIDS label: ``win_minus loss`` becomes ``winMinusLoss``."""
    first, *others = re.findall("[A-Za-z0-9]+", name) or [name.encode().hex()]
    return first + "".join(word[0].upper() + word[1:] for word in others)


def require_distinct_labels(names: Iterable[str], where: str) -> None:
    """Refuse names that would share a file, even on a disk that ignores case."""
    seen: dict[str, str] = {}
    for name in names:
        other = seen.setdefault(label(name).casefold(), name)
        if other != name:
            raise InputError(
                f"{where}: '{other}' and '{name}' would both be '{label(name)}' in file names, "
                "which keep only letters and digits. Rename one."
            )


def participant_id(name: str) -> str:
    """Spell a participant's label with its ``sub-`` prefix."""
    return "sub-" + re.sub("(?i)^sub-", "", name.strip())


def natural(text: str) -> list[tuple[int, str]]:
    """Sort key that puts run-2 before run-10."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)
    ]
