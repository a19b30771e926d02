"""A full-size simulated Charpentier study, stage by stage: time and peak memory.

python benchmarks/full_study.py [PARTICIPANTS]   (default 30; about 0.7 GB of disk each)
"""

import sys
import tempfile
from pathlib import Path

from common import LATENTBOLD, measure


def main(participants: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        bids, out = Path(scratch, "bids"), Path(scratch, "out")
        size = ["--participants", participants, "--runs", 8, "--full-size"]
        fit = [bids, out, "--plan", bids / "code/latentbold.toml", "--no-report"]
        stages = {
            "simulation (not counted)": ["simulate", "charpentier2020", bids, *size],
            "behaviour: 20 fits and their checks": ["fit", *fit],
            "designs and VIFs": ["check", bids, out],
            "first level: 3 GLMs and evidence": [bids, out, "participant", "--no-report"],
            "group tests, selection and ROIs": [bids, out, "group", "--no-report"],
            "report and quality pages": [bids, out, "group"],
            "unchanged rerun (not counted)": [bids, out, "group"],
        }
        total = 0.0
        for name, words in stages.items():
            used = measure([*LATENTBOLD, *words])
            total += used.seconds * ("not counted" not in name)
            print(f"{name:40}{used.seconds:8.1f} s{used.megabytes:8.0f} MB", flush=True)
        print(f"{participants} participants in {total / 60:.1f} min")
        print((out / "model_selection.tsv").read_text())


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
