"""What the benchmarks share: where the reference data lie, and timing a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARED = Path(os.environ.get("LATENTBOLD_SHARED", Path(__file__).resolve().parents[2] / "shared"))
LATENTBOLD = [sys.executable, "-m", "latentbold"]


@dataclass
class Usage:
    """Wall-clock seconds, peak MB of the whole process tree, and what was printed."""

    seconds: float
    megabytes: float
    output: str


def measure(command: list[object], status: int = 0) -> Usage:
    """Run a command. Memory is the tree's summed resident size, sampled every 20 ms."""
    log = Path(tempfile.gettempdir()) / f"latentbold-benchmark-{os.getpid()}.log"
    with log.open("w") as stream:
        start = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=stream, stderr=subprocess.STDOUT)
        peak, tree, samples = 0, [process], 0
        while process.poll() is None:
            with suppress(psutil.Error):
                if samples % 5 == 0:
                    tree = [process, *process.children(recursive=True)]
                samples += 1
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.02)
        seconds = time.perf_counter() - start
    output = log.read_text()
    log.unlink()
    if process.returncode != status:
        raise RuntimeError(f"{command} ended with status {process.returncode}:\n{output[-3000:]}")
    return Usage(seconds, peak / 2**20, output)
