"""The fits of the learning models, and their comparison."""

from functools import partial

import pandas as pd

from latentbold.core.settings import Kind
from latentbold.plan import Plan
from latentbold.report import behavior_figures as figures
from latentbold.report.behavior_methods import describe
from latentbold.report.blocks import Block, Figure, Heading, Methods, Table, Text
from latentbold.store.fits import fit_file, read_fit
from latentbold.store.folder import Store
from latentbold.tables.syntax import derived_from, fold, names_in

TITLE = "Behaviour"
ORDER = 20

_TEXT = ["fit", "parameter", "note", "group", "at_bound", "only_option"]
_MOST_COURSES = 6


def build(store: Store, plan: Plan) -> list[Block]:
    """Compare the fits, then show the estimates of the best and of those that a GLM uses."""
    comparison, parameters, scores, priors = (
        store.table(f"{name}.tsv", _TEXT)
        for name in ("comparison", "parameters", "fits", "population")
    )
    if comparison is None or parameters is None or scores is None:
        return []
    blocks = [block for _, rivals in comparison.groupby("set") for block in _rivals(rivals)]
    if comparison["set"].nunique() > 1:
        text = "Fits are ranked only against those with the same method and the same responses."
        blocks.insert(0, Text(text))
    drawn = {*_imaged(plan), *comparison["fit"][comparison.groupby("set")["delta"].idxmin()]}
    for name in comparison["fit"]:
        own = parameters[parameters["fit"] == name]
        if name in drawn or len(comparison) <= 3:
            blocks += _estimates(name, plan.behavior[name].method, own)
            blocks += _flags(scores[scores["fit"] == name])
    if len(comparison) > 3:
        spread = parameters.groupby(["fit", "parameter"], sort=False)["value"].describe()
        blocks.append(Table(spread.reset_index(), "The estimates of every fit.", folded=True))
    if priors is not None:
        caption = (
            "The populations. Each median has a 95% interval, and 95% of people lie between low "
            "and high. On its scale, a parameter is normal with this mean and variance."
        )
        blocks.append(Table(priors, caption))
    return blocks


def participant(store: Store, plan: Plan, participant: str) -> list[Block]:
    """Show a participant's fits, and over trials the latents that the GLMs use."""
    rows, drawings = [], list[Block]()
    read = [name for glm in plan.glm.values() for name in glm.named(Kind.COLUMN)]
    read += [name for text in derived_from(read, plan.columns).values() for name in names_in(text)]
    mentioned = set(map(fold, read))
    for name in plan.behavior:
        path = store.root / fit_file(name, plan.behavior[name].method, participant)
        if not path.exists():
            continue
        stored = read_fit(path)
        values = ", ".join(f"{key} {value:.3g}" for key, value in stored.parameters.items())
        scores = {key: stored.scores[key] for key in ("nll", "n_choices", "n_missed", "pseudo_r2")}
        rows.append(
            {
                "fit": name,
                "parameters": values,
                **scores,
                "beware": _concerns(stored.scores),
            }
        )
        if name in _imaged(plan):
            last = [key for key in ("p_choice", "log_density") if key in stored.latents][:1]
            used = [
                key
                for key in stored.latents.columns.drop([*last, "missed"])
                if {fold(key), fold(f"{name}.{key}")} & mentioned
            ]
            shown = stored.latents[[*used[:_MOST_COURSES], *last, "missed"]]
            caption = (
                f"Fit {name}: latents over trials. Lines part the runs; crosses mark missed trials."
            )
            draw = partial(figures.courses, shown, stored.run)
            drawings.append(
                Figure(
                    f"{participant} latents {name}",
                    caption,
                    draw,
                    (7.0, 0.85 * shown.shape[1] - 0.3),
                )
            )
    if not rows:
        return []
    table = pd.DataFrame(rows)
    return [Table(table, "Fits.", ["warn" if text else "" for text in table["beware"]]), *drawings]


def methods(plan: Plan) -> Methods:
    """Describe the models, their fits and their checks."""
    return describe(plan)


def _imaged(plan: Plan) -> set[str]:
    return {name for glm in plan.glm.values() for name in glm.behavior}


def _rivals(table: pd.DataFrame) -> list[Block]:
    method = table["method"].iloc[0]
    criterion = "iBIC" if method == "hierarchical" else "BIC"
    shown = table.sort_values("delta", kind="stable").dropna(axis="columns", how="all")
    if "held_out_log_likelihood" in shown:  # at others' estimates, the best model can come last
        shown = shown.drop(columns="cv_accuracy", errors="ignore")
    if len(table) == 1:
        return [Table(shown.drop(columns=["set", "delta"]), "The fit, summed over participants.")]
    best = " and ".join(shown["fit"][shown["delta"] < 1e-6])
    caption = f"{method.capitalize()} fits, best first. By {criterion}, the best is {best}."
    draw = partial(figures.comparison, shown, criterion)
    return [
        Figure(
            f"model comparison {table['set'].iloc[0]:g}",
            caption,
            draw,
            figures.list_size(len(table) + 1),
        ),
        Table(
            shown.drop(columns=["set", "method"]),
            f"Criteria summed over participants; lower is better, and delta is the {criterion} "
            "above the best.",
        ),
    ]


def _estimates(name: str, method: str, table: pd.DataFrame) -> list[Block]:
    blocks: list[Block] = [Heading(f"Fit {name}")]
    free = table[table["note"] != "held"]
    if method == "pooled" or free.empty or table["participant_id"].nunique() == 1:
        once = table.drop_duplicates("parameter").drop(columns=["participant_id", "fit"])
        once = once.fillna({"note": ""})
        return [*blocks, Table(once, f"The {method} estimates.")]
    held = table[table["note"] == "held"].drop_duplicates("parameter")
    caption = (
        f"The {method} estimates, one dot a participant, with 95% intervals, of which long ones "
        "are cut off. Red dots lie on a bound."
    )
    caption += "".join(f" {row.parameter} is held at {row.value:g}." for row in held.itertuples())
    if method == "hierarchical":
        caption += " They are shrunk towards the group: use a parameter test, not a t test."
    size = figures.grid_size(free["parameter"].nunique())
    return [*blocks, Figure(f"parameters {name}", caption, partial(figures.parameters, free), size)]


def _concerns(scores: dict) -> str:
    named = {
        key: scores[key] if isinstance(scores[key], str) else ""
        for key in ("at_bound", "only_option")
    }
    found = {
        f"on a bound: {named['at_bound']}": named["at_bound"],
        "has impossible responses": scores.get("n_impossible", 0) > 0,
        "did not converge": not scores["converged"],
        "at chance": scores["at_chance"],
        f"always chose {named['only_option']}": named["only_option"],
    }
    return "; ".join(text for text, holds in found.items() if holds)


def _flags(scores: pd.DataFrame) -> list[Block]:
    table = scores.assign(beware=[_concerns(row) for row in scores.to_dict("records")])
    flagged = table[table["beware"] != ""][["participant_id", "n_choices", "pseudo_r2", "beware"]]
    if flagged.empty:
        return [Text("Every fit converged, inside its bounds, and predicts better than chance.")]
    caption = f"{len(flagged)} of {len(table)} participants are flagged. All stay in the analysis."
    return [Table(flagged, caption, ["warn"] * len(flagged))]
