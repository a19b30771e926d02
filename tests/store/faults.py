"""Faults to set up in a command's process before it starts."""

import errno
import fcntl
import multiprocessing
import os
import signal
import time
from pathlib import Path

from latentbold.store import first_level, publish


def stop_at_change(count, number, only_publishing=False):
    """Send the command a signal just before it renames or removes a file for the `count`th time."""
    left, main = multiprocessing.get_context("fork").Value("i", count), os.getpid()
    armed = [not only_publishing]

    def counted(change):
        def call(*arguments, **options):
            with left.get_lock():
                left.value -= armed[0]
                due = armed[0] and left.value == 0
            if due:
                os.kill(main, number)
                os.kill(os.getpid(), signal.SIGKILL)
            return change(*arguments, **options)

        return call

    def carry_out(*arguments, original=publish.Publication.carry_out):
        armed[0] = True
        return original(*arguments)

    def in_worker(change):
        return lambda *a, **k: (change if os.getpid() == main else counted(change))(*a, **k)

    Path.replace, Path.unlink = in_worker(Path.replace), in_worker(Path.unlink)
    publish.Publication.carry_out = carry_out


def pause_in_first_level(signals):
    """Create `signals/reached` at the first fit, and go on once `signals/go` exists."""

    def common_mask(*arguments, original=first_level.common_mask):
        (signals / "reached").touch()
        wait_for(signals / "go")
        return original(*arguments)

    first_level.common_mask = common_mask


def without_flock():
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    fcntl.flock = fcntl.lockf = refuse


def wait_for(path):
    for _ in range(6000):
        if path.exists():
            return
        time.sleep(0.02)
    raise AssertionError(f"{path} never appeared")
