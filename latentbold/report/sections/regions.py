"""Every contrast in every region of interest."""

from functools import partial

from latentbold.plan import Plan
from latentbold.report import effects
from latentbold.report.blocks import Block, Figure, Methods, Table, Text
from latentbold.roi.settings import Roi
from latentbold.store.folder import Store

TITLE = "Regions of interest"
ORDER = 45

_PANELS = 4
_ROBUST = (
    " Where first-level variances exist, participants are weighted by that of the region's mean "
    "series (or, failing that, by a multiple of its voxels' mean variance) plus a REML estimate of "
    "the variance between participants. Standard errors are HC2, with the degrees of freedom of "
    "Bell and McCaffrey (2002)."
)
_BELL = (
    "Bell, R. M., & McCaffrey, D. F. (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology, 28, 169-181."
)


def build(store: Store, plan: Plan) -> list[Block]:
    """The tests, each region's coverage, and every participant's value."""
    tests, values = (store.table(f"roi_{name}.tsv", ["roi"]) for name in ("tests", "values"))
    if tests is None or values is None:
        return []
    coverage = values.groupby("roi", sort=False).agg(
        voxels=("n_voxels", "median"), mean=("coverage", "mean"), least=("coverage", "min")
    )
    corrected = (
        "p_holm corrects over each contrast's regions" if "p_holm" in tests else "uncorrected"
    )
    shown = tests.drop(columns=["sd", "dof", "ci_low", "ci_high", "coverage"])
    shown["mean"] = effects.interval(tests, "mean", "ci_low", "ci_high")
    shown = shown.rename(columns={"mean": "mean [95% CI]"}).dropna(axis="columns", how="all")
    blocks: list[Block] = [
        Text(f"Two-tailed tests of each contrast's mean in each region ({corrected})."),
        Table(shown, "Tests"),
        Table(
            coverage.reset_index(),
            "Voxels with data, and their share of each region: mean and least over participants",
        ),
    ]
    contrasts, height = list(tests["contrast"].unique()), 0.9 + 0.3 * len(coverage)
    for start in range(0, len(contrasts), _PANELS):
        names = contrasts[start : start + _PANELS]
        draw = partial(
            effects.participants, *(t[t["contrast"].isin(names)] for t in (values, tests))
        )
        caption = "Every participant, and the mean as tested with its 95% interval"
        blocks.append(Figure(f"regions {names[0]}", caption, draw, (3 + 1.6 * len(names), height)))
    return blocks


def methods(plan: Plan) -> Methods:
    """How the regions are defined and tested."""
    if not plan.roi:
        return Methods()
    options = plan.roi_tests
    defined = "; ".join(f"{name}, {_definition(roi)}" for name, roi in plan.roi.items())
    text = (
        "A participant's value is the mean of the contrast over the region's voxels with data. "
        "Each contrast's mean is tested in each region by a two-tailed t test and by up to "
        f"{options.permutations:,} sign flips, "
    )
    text += "with Holm's (1979) correction over regions." if options.holm else "without correction."
    text += _ROBUST if options.mixed_effects else " Participants are weighted equally."
    if options.equivalence:
        text += f" Two one-sided tests ask whether it lies within ±{options.equivalence:g}."
    cited = {effects.HOLM: options.holm, _BELL: options.mixed_effects}
    works = [work for work, used in cited.items() if used]
    return Methods([f"The regions of interest are: {defined}.", text], works)


def _definition(roi: Roi) -> str:
    if roi.image is None:
        centres = " and ".join("({:g}, {:g}, {:g})".format(*centre) for centre in roi.spheres)
        return f"within {roi.radius:g} mm of MNI {centres}"
    part = f"the voxels of at least {roi.threshold:g}" if roi.threshold else "the non-zero voxels"
    if roi.labels:
        part = f"label{'s' * (len(roi.labels) > 1)} {', '.join(map(str, roi.labels))}"
    origin = (
        f", selected by {roi.selected_by.contrast} in an earlier sample" if roi.selected_by else ""
    )
    return f"{part} of {roi.image.name}{origin}"
