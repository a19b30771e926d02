"""Time the hierarchical diffusion fits of two real studies, and compare them with HDDM's.

python -m benchmarks.diffusion_speed [PYTHON_WITH_HDDM]

`diffusion_hddm.py` says how to install HDDM. Without it, only our side is timed.
"""

import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd
import tomlkit

import latentbold
from benchmarks.common import LATENTBOLD, SHARED, measure
from benchmarks.parameters import studies

SHOWN = ["parameter", "median", "ci_low", "ci_high"]


def fit(table: Path, out: Path, *flags: object) -> float:
    """Time the whole `fit` command, with its intervals and report, on two cores."""
    return measure([*LATENTBOLD, "fit", table, out, "--nprocs", 2, *flags]).seconds


def selection_task(folder: Path, peer: str | None) -> None:
    table = folder / "pst.tsv"
    studies.pst().to_csv(table, sep="\t", index=False)
    flags = [
        "--model",
        "rescorla_wagner_diffusion",
        "--set",
        "lapse=0.05",
        "--set",
        "initial_value=0.5",
    ]
    times = [fit(table, folder / f"pst {n}", *flags) for n in range(6)][1:]  # the first compiles
    ours = statistics.median(times)
    print(f"Probabilistic selection: {ours:.2f} s ({min(times):.2f} to {max(times):.2f})")
    print(latentbold.open_results(folder / "pst 0").table("population")[SHOWN].round(3))
    if peer:
        script = Path(__file__).with_name("diffusion_hddm.py")
        theirs = measure([peer, script, SHARED / "data/pst_rlddm/trials.tsv"])
        print(f"HDDM: {theirs.seconds:.1f} s, {theirs.seconds / ours:.1f} times as long")
        print(theirs.output.splitlines()[-1])


def random_dots(folder: Path) -> None:
    bids = SHARED / "data/bang2018_decision_roi"
    names = {"subj_idx": "participant_id", "response": "choice", "rt": "response_time"}
    trials = pd.read_csv(bids / "reference/hddm_input.tsv.gz", sep="\t").rename(columns=names)
    trials["condition"] = trials["condition"].rank(method="dense")
    trials.to_csv(folder / "dots.tsv", sep="\t", index=False)
    plan = studies.dots_plan(bids, folder)
    as_hddm = plan["behavior"]["ddm"] | {"where": {}, "columns": {}, "set": {"lapse": 0}}
    (folder / "dots.toml").write_text(tomlkit.dumps({"behavior": {"ddm": as_hddm}}))
    seconds = fit(folder / "dots.tsv", folder / "dots", "--plan", folder / "dots.toml")
    ours = latentbold.open_results(folder / "dots").table("population")[SHOWN]
    theirs = pd.read_csv(bids / "reference/hddm_posterior.tsv", sep="\t", index_col="parameter")
    nodes = [*(f"{name}({n})" for name in "vat" for n in range(1, 5)), "sv", "st"]
    ours[["hddm", "low", "high"]] = theirs.loc[nodes, ["mean", "q2.5", "q97.5"]].to_numpy()
    ours["inside"] = ours["median"].between(ours["low"], ours["high"])
    print(f"\nRandom dots, 14 parameters each: {seconds:.1f} s\n{ours.round(3)}")
    results = latentbold.run(bids, folder / "brain", plan, nprocs=2)
    print(results.answer(), results.table("controls"), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        selection_task(Path(scratch), sys.argv[1] if sys.argv[1:] else None)
        random_dots(Path(scratch))
