"""Which GLM the brain prefers."""

import pandas as pd

from latentbold.core.errors import listing
from latentbold.group.selection import CLEAR_WIN
from latentbold.plan import Plan
from latentbold.report.blocks import Block, Heading, Methods, Table, Text, Tone
from latentbold.report.brains import PROBABILITY, brain_figures
from latentbold.report.caveats import winners
from latentbold.store.folder import Store

TITLE = "Model selection"
ORDER = 60

_REFERENCES = [
    "Stephan, K. E., Penny, W. D., Daunizeau, J., Moran, R. J., & Friston, K. J. (2009). Bayesian "
    "model selection for group studies. NeuroImage, 46, 1004-1017.",
    "Rigoux, L., Stephan, K. E., Friston, K. J., & Daunizeau, J. (2014). Bayesian model selection "
    "for group studies - revisited. NeuroImage, 84, 971-985.",
]


_READING = (
    "Each region is decided on its own mean signal, against a baseline GLM without modulators. "
    "Exceedance is the probability that a GLM is the best in more participants than any other; "
    "the protected value allows for all being equally good. A GLM wins if that is over "
    f"{CLEAR_WIN:g}."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """Each selection's winners, its table, and a map for each GLM."""
    table = store.table("model_selection.tsv", ["selection", "region", "glm"])
    if table is None:
        return []
    by_signal = "winner" in table  # format 1 has only means over voxels
    blocks: list[Block] = [Text(_READING)] if by_signal else []
    for name, rows in table.groupby("selection", sort=False):
        main = rows[rows["region"] == rows["region"].iloc[0]]
        blocks += [Heading(str(name)), *(_regions(rows, main) if by_signal else [])]
        for row in main.to_dict("records"):
            image, caption = store.root / row["exceedance_map"], f"Exceedance of {row['glm']}"
            blocks += brain_figures(f"{name} {caption}", caption, image, row["space"], PROBABILITY)
    return blocks


def _regions(rows: pd.DataFrame, main: pd.DataFrame) -> list[Block]:
    shown = rows[["region", "glm", "n", "n_voxels", "expected", "exceedance", "protected"]]
    tones: list[Tone] = ["good" if won == 1 else "" for won in rows["winner"]]
    blocks: list[Block] = [Text(winners(rows)), Table(shown, "Each region's signal", tones)]
    if len(means := main.dropna(subset="voxel_mean")):
        region = main["region"].iloc[0]
        values = listing(f"{row.glm} {row.voxel_mean:.3f}" for row in means.itertuples())
        blocks.append(
            Text(
                f"Voxel-wise exceedance without the baseline, averaged over {region}: {values}. "
                "Some papers report this. It names no winner, because every voxel "
                "without signal favours the GLM with the fewest regressors."
            )
        )
    return blocks


def methods(plan: Plan) -> Methods:
    """Which GLMs are compared, and over what."""
    paragraphs = [
        f"The GLMs {', '.join(spec.glms)} and a baseline without modulators are compared by "
        "random-effects Bayesian model selection on their cross-validated log evidence (Stephan et "
        "al., 2009; Rigoux et al., 2014), at each voxel and on the mean series of the analysis mask"
        f"{' and of each region of interest' if plan.roi else ''}. A GLM wins in a region if its "
        f"protected exceedance probability there is over {CLEAR_WIN:g}."
        + (f" Voxel-wise exceedance is also averaged over {spec.mask}." if spec.mask else "")
        for spec in plan.model_selection.values()
    ]
    return Methods(paragraphs, _REFERENCES)
