"""Worker processes that never outlive the run."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypeVar

from latentbold.core.limits import THREAD_VARIABLES

Item = TypeVar("Item")
Value = TypeVar("Value")


# Forking shares what is already imported, but is safe on Linux only.
CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and exit as soon as it has gone, however it went."""

    def wait() -> None:
        CONTEXT.parent_process().join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep the numerical libraries to one thread, so that results do not depend on the machine."""
    if all(os.environ.get(name) == "1" for name in THREAD_VARIABLES):  # as the command line sets
        return nullcontext()
    return _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (a library that is loaded later would escape the limit)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def in_processes(
    function: Callable[[Item], Value], items: Sequence[Item], processes: int
) -> Iterator[Value]:
    """Map a function over items, in order, in up to this many processes."""
    count = min(processes, len(items))
    if count < 2:
        yield from map(function, items)
        return
    with ProcessPoolExecutor(count, CONTEXT, initializer=follow_parent) as pool:
        yield from pool.map(function, items)
