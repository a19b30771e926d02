"""Prepare the process: threads, caches, logging and signals."""

import gc
import io
import logging
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click

from latentbold.core.limits import THREAD_VARIABLES


class _Lines(logging.Handler):
    """Writes to whatever stderr is now, which progress bars redirect."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        click.echo(prefix + self.format(record), file=sys.stderr)


def prepare() -> None:
    """Set what must be set before NumPy is imported."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    gc.set_threshold(200_000)  # at Python's default, collections take a tenth of the imports' time
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A printed plan must be UTF-8 in any locale, and a folder's name must come out as it is.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    log = logging.getLogger("latentbold")
    log.handlers = [_Lines()]
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def use_writable_caches(work: Path) -> None:
    """Keep compiled code and fonts under `work` where the install and home are read-only.

    numba ignores a cache that it cannot write to, so a read-only one (a container's) is copied.
    """
    home = _writable(Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")))  # noqa: PTH111
    for variable, name in (("NUMBA_CACHE_DIR", "numba"), ("MPLCONFIGDIR", "matplotlib")):
        given = os.environ.get(variable)
        if _writable(Path(given)) if given else home:
            continue
        cache = work / "cache" / name
        if given and Path(given).is_dir() and not cache.exists():
            cache.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
                copy = Path(
                    shutil.copytree(given, Path(scratch, name), copy_function=shutil.copyfile)
                )
                for folder in [copy, *copy.glob("**/")]:
                    folder.chmod(0o755)
                try:
                    copy.rename(cache)
                except OSError:  # another job got there first
                    if not cache.exists():
                        raise
        os.environ[variable] = str(cache)
    if not home:
        os.environ["XDG_CACHE_HOME"] = str(work / "cache")


def _writable(folder: Path) -> bool:
    places = (folder, *folder.absolute().parents)
    existing = next(place for place in places if os.access(place, os.F_OK))
    return existing.is_dir() and os.access(existing, os.W_OK)
