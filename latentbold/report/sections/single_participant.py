"""The first-level maps of a study with one participant, which has no group maps."""

from latentbold.plan import Plan
from latentbold.report.blocks import Block, Text
from latentbold.report.brains import brain_figures, viewers
from latentbold.store.folder import Store

TITLE = "Maps"
ORDER = 10
Z_AT_P001 = 3.29


def build(store: Store, plan: Plan) -> list[Block]:
    """Show each t contrast's z map."""
    index = store.table("contrast_maps.tsv", ["space"])
    if index is None or index["participant_id"].nunique() != 1:
        return []
    index = index[index["sweep_parameter"].isna()]
    space = index["space"].iloc[0]
    images = {
        f"{contrast} (uncorrected)": store.root / path.replace("_stat-effect_", "_stat-z_")
        for contrast, path in zip(index["contrast"], index["path"], strict=True)
    }
    text = (
        "With one participant there is no group test, and so no verdict. These are that "
        "participant's z maps at two-tailed p < .001, uncorrected."
    )
    figures = (
        brain_figures(f"map {t}", t, path, space, "z", Z_AT_P001) for t, path in images.items()
    )
    return [
        Text(text, "warn"),
        *viewers(images, space, Z_AT_P001),
        *(f for own in figures for f in own),
    ]
