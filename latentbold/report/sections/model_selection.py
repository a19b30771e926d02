"""Which GLM the brain prefers."""

from latentbold.plan import Plan
from latentbold.report.blocks import Block, Heading, Methods, Table, Text
from latentbold.report.brains import PROBABILITY, brain_figures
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
    "Exceedance is the probability that a GLM is the best in more participants than any other; "
    "the protected value allows for all being equally good. Where there is no signal the GLM with "
    "the fewest regressors wins, so an average over a large mask leans towards it."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """Each selection's averages, and a map for each GLM."""
    table = store.table("model_selection.tsv", ["selection", "region", "glm"])
    if table is None:
        return []
    blocks: list[Block] = [Text(_READING)]
    for name, rows in table.groupby("selection", sort=False):
        main = rows[rows["region"] == rows["region"].iloc[0]]
        blocks.append(Heading(str(name)))
        if main["exceedance"].notna().all():
            best = main.iloc[int(main["exceedance"].argmax())]
            blocks.append(
                Text(
                    f"Averaged over {best['region']}, {best['glm']} leads: exceedance "
                    f"{best['exceedance']:.3f}, protected {best['protected']:.3f}."
                )
            )
        leads = rows["exceedance"] == rows.groupby("region")["exceedance"].transform("max")
        shown = rows[["region", "glm", "n_voxels", "expected", "exceedance", "protected"]]
        blocks.append(Table(shown, "Means over voxels", ["good" if lead else "" for lead in leads]))
        for row in main.to_dict("records"):
            image, caption = store.root / row["exceedance_map"], f"Exceedance of {row['glm']}"
            blocks += brain_figures(f"{name} {caption}", caption, image, row["space"], PROBABILITY)
    return blocks


def methods(plan: Plan) -> Methods:
    """Which GLMs are compared, and over what."""
    paragraphs = [
        f"The GLMs {', '.join(spec.glms)} are compared at each voxel by random-effects Bayesian "
        "model selection on their cross-validated log evidence (Stephan et al., 2009; Rigoux et "
        f"al., 2014), with the results averaged over {spec.mask or 'the analysis mask'}"
        f"{' and each region of interest' if plan.roi else ''}."
        for spec in plan.model_selection.values()
    ]
    return Methods(paragraphs, _REFERENCES)
