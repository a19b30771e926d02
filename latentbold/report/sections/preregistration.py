"""The lock, and how the plan departs from it."""

import pandas as pd

from latentbold.plan import Plan
from latentbold.report.blocks import Block, Table, Text
from latentbold.store.folder import Store
from latentbold.store.pages import LockReview

TITLE = "Preregistration"
ORDER = 15


def build(store: Store, plan: Plan) -> list[Block]:
    """Quote the digest and list each deviation."""
    review = store.load(LockReview.key())
    if review is None or (lock := review.comparison) is None:
        return []
    blocks: list[Block] = [
        Text(
            f"The plan was locked with the digest {lock.digest}. A lock proves what the plan "
            "held; only a public registry that quotes this digest proves when. A confirmatory "
            "hypothesis stands as it was locked, and this folder has not held its results without "
            "that lock."
        )
    ]
    if not lock.deviations:
        return [*blocks, Text("The analysis follows the locked plan in every setting.", "good")]
    rows = [(d.key, d.locked, d.now, ", ".join(d.demotes) or "none") for d in lock.deviations]
    table = pd.DataFrame(rows, columns=["setting", "locked", "now", "hypotheses made exploratory"])
    tones = ["warn" if deviation.demotes else "" for deviation in lock.deviations]
    return [*blocks, Table(table, "Deviations from the locked plan", tones)]  # type: ignore[arg-type]
