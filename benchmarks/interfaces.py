"""Time every command, and the main Python calls, on simulated studies of three sizes.

python benchmarks/interfaces.py [PARTICIPANTS ...]   (default 5 30 300)
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from common import LATENTBOLD, measure


def commands(folder: Path, participants: int) -> dict[str, list[object]]:
    bids, out, checked = folder / "bids", folder / "out", folder / "checked"
    plan = bids / "code/latentbold.toml"
    (folder / "typo.toml").write_text("[first_level]\nsmoothing = 6")
    one = ["participant", "--participant-label", "03", "--no-report"]
    return {
        "--help": ["--help"],
        "simulate": ["simulate", "bandit", bids, "--participants", participants, "--seed", 11],
        "a plan error": [bids, out, "group", "--plan", folder / "typo.toml"],
        "init": ["init", bids],
        "fit": ["fit", bids, folder / "fit", "--plan", plan],
        "check": ["check", bids, checked],
        "participant (one, after check)": [bids, checked, *one],
        "export": ["export", bids, checked],
        "submit --dry-run": ["submit", bids, checked, "--dry-run"],
        "group --no-report": [bids, out, "group", "--no-report"],
        "then its report": [bids, out, "group"],
        "unchanged rerun": [bids, out, "group"],
        "infer --no-report": ["infer", out / "contrast_maps.tsv", folder / "infer", "--no-report"],
        "replicate": ["replicate", out, folder / "next"],
        "lock": ["lock", folder / "next/latentbold.toml"],
    }


def calls(folder: Path) -> dict[str, Callable[[], object]]:
    from latentbold import behavior, group, roi
    from latentbold.dataset import Dataset
    from latentbold.plan import load_plan

    dataset = Dataset(folder / "bids", load_plan(folder / "bids/code/latentbold.toml"))
    events = pd.concat([dataset.events(name) for name in dataset.participants])
    trials = events.query("trial_type == 'cue'").rename(columns={"reward": "outcome"})
    listed = pd.read_csv(folder / "out/contrast_maps.tsv", sep="\t").query("contrast == 'main.rpe'")
    maps = group.load_maps([folder / "out" / path for path in listed["path"]])
    return {
        "Dataset.events": lambda: [dataset.events(name) for name in dataset.participants],
        "behavior.fit": lambda: behavior.fit(trials, "rescorla_wagner"),
        "group.infer": lambda: group.infer(maps),
        "roi.region_test": lambda: roi.region_test(maps.values[:, 0]),
    }


def main(sizes: list[int]) -> None:
    seconds: dict[int, dict[str, float]] = {size: {} for size in sizes}
    for size in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            for name, words in commands(Path(scratch), size).items():
                used = measure([*LATENTBOLD, *words], status=2 if "error" in name else 0)
                seconds[size][name] = used.seconds
            for name, call in calls(Path(scratch)).items():
                call()  # imports and compiled code are loaded once in a notebook
                start = time.perf_counter()
                call()
                seconds[size][name] = time.perf_counter() - start
    print("Seconds, by number of participants", pd.DataFrame(seconds).round(2), sep="\n")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5, 30, 300])
