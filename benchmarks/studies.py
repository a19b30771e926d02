"""Both templates at their default size, and the share of hypotheses that pass on null data.

python benchmarks/studies.py [NULL_STUDIES]   (default 10)
"""

import sys
import tempfile
from pathlib import Path

import nibabel as nib
import pandas as pd
from common import LATENTBOLD, measure


def run(*words: object) -> float:
    return measure([*LATENTBOLD, *words]).seconds


def table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t")


def study(template: str, folder: Path, seed: int, *plan: object) -> Path:
    bids, out = folder / f"bids{seed}", folder / f"out{seed}"
    simulated = run("simulate", template, bids, "--seed", seed)
    analysed, drawn = (run(bids, out, "group", *plan, *more) for more in (["--no-report"], []))
    print(f"\n{template}: simulate {simulated:.0f} s, analyse {analysed:.0f} s, draw {drawn:.0f} s")
    verdicts = table(out / "hypotheses.tsv")
    glm = verdicts["contrast"].str.partition(".")[0]
    print(
        verdicts.groupby([glm, "status"])[["verdict", "controls"]]
        .value_counts(dropna=False)
        .to_string()
    )
    return out


def charpentier(folder: Path) -> None:
    first, plan = study("charpentier2020", folder, 1), folder / "next/latentbold.toml"
    run("replicate", first, plan.parent)
    run("lock", plan)
    second = study("charpentier2020", folder, 2, "--plan", plan)
    for out in (first, second):
        print(table(out / "model_selection.tsv").query("glm == 'glm3'").iloc[:, :10].to_string())
    truth = folder / "bids2/derivatives/truth"
    sites = {
        "reliability_emulation": "reliabilityAfter",
        "kl_divergence": "kl",
        "action_change": "a",
    }
    for row in table(second / "conjunctions.tsv").itertuples():
        found = nib.load(second / row.cluster_labels).get_fdata() > 0
        print(f"conjunction {row.conjunction}: {found.sum()} voxels", end="")
        if row.conjunction in sites:
            planted = nib.load(next(truth.glob(f"*desc-{sites[row.conjunction]}*"))).get_fdata()
            core = found[planted == planted.max()].mean()
            print(f", with {core:.0%} of the planted cores", end="")
        print()


def dunne(folder: Path) -> None:
    out = study("dunne2016", folder, 3)
    tests = table(out / "roi_tests.tsv")
    print(tests[tests["contrast"].str.match("main.*_[rs]pe")].iloc[:, :6].to_string())
    vifs = table(out / "vif.tsv").query("kind == 'regressor' and name.str.contains('_x_')")
    print("Modulators' VIFs", vifs.groupby("glm")["vif"].agg(["median", "max"]), sep="\n")


def null(studies: int) -> None:
    passed = []
    for seed in range(100, 100 + studies):
        with tempfile.TemporaryDirectory() as scratch:
            bids, out = Path(scratch, "bids"), Path(scratch, "out")
            small = ["--participants", 8, "--runs", 2]
            run("simulate", "charpentier2020", bids, "--null", "--seed", seed, *small)
            run(bids, out, "group", "--no-report")
            passed += list(table(out / "hypotheses.tsv")["verdict"] == "supported")
    print(f"\nNull data: {sum(passed)} of {len(passed)} hypotheses pass")


if __name__ == "__main__":
    for template in (charpentier, dunne):
        with tempfile.TemporaryDirectory() as scratch:
            template(Path(scratch))
    null(int(sys.argv[1]) if sys.argv[1:] else 10)
