"""Commands take turns at OUT. Participants' jobs of one plan share theirs.

A turn is a lease: a small file that its holder keeps touching. That needs no `flock`, which some
clusters' file systems lack and others honour only within a node. A dead holder's lease ends at once
on its own machine, and after `LEASE_SECONDS` elsewhere.
"""

import logging
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import SoftFileLease, Timeout

from latentbold.core.errors import InputError
from latentbold.core.files import label, write_atomic

log = logging.getLogger("latentbold")
TURNS = ".turns"
LEASE_SECONDS = 30
_HEARTBEAT_SECONDS = 1


def lease(path: Path) -> SoftFileLease:
    """Return a lock that ends with its holder."""
    return SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=_HEARTBEAT_SECONDS)


@contextmanager
def turn(out: Path, plan: str, shared: bool = False, resumed: bool = False) -> Iterator[None]:
    """Wait for other commands with the same plan, and refuse to run beside one with another.

    Parameters
    ----------
    plan
        A digest of the plan and its input.
    resumed
        Whether this goes on from an earlier turn, so that no other plan may have come between.
    """
    folder, kind = out / TURNS, "shared" if shared else "alone"
    holder = f"{label(socket.gethostname())[:60]}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    door, own = lease(folder / "door"), lease(folder / f"{plan}-{kind}-{holder}.turn")
    _acquire(door, out)
    try:
        for path in sorted(folder.glob("*.turn")):
            their_plan, their_kind, machine, process, _ = path.stem.split("-")
            if (their_plan, their_kind, kind) != (plan, "shared", "shared"):
                other = lease(path)
                _acquire(other, out, f"{process} on {machine}" if their_plan != plan else None)
                other.release()
        latest = folder / "latest"
        if resumed and latest.exists() and latest.read_text() != plan:
            raise disturbed(out)
        write_atomic(latest, plan)
        own.acquire()
    finally:
        door.release()
    try:
        yield
    finally:
        own.release()


def disturbed(out: Path) -> InputError:
    """Build the error for an analysis whose work another command has changed."""
    return InputError(
        f"A command with another plan or input has written to {out} since this analysis began, so "
        "it stops here. Run it again, and give each plan its own output folder."
    )


def _acquire(lock: SoftFileLease, out: Path, rival: str | None = None) -> None:
    """Wait for a lease. If a `rival` process has it, give up as soon as that shows it is alive."""
    path = Path(lock.lock_file)
    beat = _beat(path)
    for attempt in count(1):
        with suppress(Timeout):
            lock.acquire(timeout=_HEARTBEAT_SECONDS / 2)
            return
        if rival and _beat(path) not in (beat, None):
            raise InputError(
                f"{out} is in use by a command with another plan or input (process {rival}). "
                "Wait until it ends, or choose another output folder."
            )
        if attempt == 6:
            log.info("Waiting for another command that is using %s.", out)


def _beat(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns
    return None
