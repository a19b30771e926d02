"""Which parts of a plan a hypothesis's verdict rests on."""

from typing import Any

from latentbold.plan.base import words

# Sections that only add analyses. Any section not named here or picked from below counts whole.
OTHER_ANALYSES = ("first_level", "conjunction", "model_selection", "behavior_checks", "replication")
REACHED_BY_NAME = ("behavior", "summary", "columns")
ONLY_SHOWN = ("name", "earlier", "equivalence")
NOT_OF_RESULTS = ("sweep", "max_vif")
GROUP_DESIGN = (
    *("paired", "where", "studies", "covariates", "uncentered", "categorical", "design"),
    *("effect", "mixed_effects", "variance_by"),
)

Inputs = dict[str, list[str]]


def dependencies(plan: dict[str, Any], index: int, inputs: Inputs) -> dict[str, Any]:
    """Cut a resolved plan down to what decides one of its hypotheses.

    Parameters
    ----------
    inputs
        The columns that each fit's model reads unless told otherwise.
    """
    hypothesis = plan["hypothesis"][index]
    base = _of_test(plan, hypothesis, inputs)
    if hypothesis["family"]:
        family = (other for other in plan["hypothesis"] if other["family"] == hypothesis["family"])
        members = [_of_test(plan, other, inputs) for other in family]
        base["family"] = sorted(members, key=lambda member: str(member["hypothesis"]))
    return base


def _of_test(plan: dict[str, Any], hypothesis: dict[str, Any], inputs: Inputs) -> dict[str, Any]:
    group = plan["group"].get(hypothesis["group"], {})
    contrasts = group.get("paired") or [hypothesis["contrast"]]
    picked: dict[str, Any] = {
        "hypothesis": {key: value for key, value in hypothesis.items() if key not in ONLY_SHOWN},
        "roi": {hypothesis["roi"]: plan["roi"][hypothesis["roi"]]},
        "roi_tests": {"permutations": plan["roi_tests"]["permutations"]},
        "group": {hypothesis["group"]: {key: group[key] for key in GROUP_DESIGN}}
        if group
        else None,
        "studies": {name: plan["studies"][name] for name in group.get("studies", [])} or None,
        "glm": {},
    }
    for name, glm in plan["glm"].items():
        used = {key: text for key, text in glm["contrasts"].items() if f"{name}.{key}" in contrasts}
        if used:
            settings = {key: value for key, value in glm.items() if key not in NOT_OF_RESULTS}
            optional = sorted(set(used) & set(glm["optional_contrasts"]))
            picked["glm"][name] = settings | {"contrasts": used, "optional_contrasts": optional}
    handled = {*picked, *OTHER_ANALYSES, *REACHED_BY_NAME}
    picked |= {key: value for key, value in plan.items() if key not in handled}
    return {key: value for key, value in picked.items() if value not in (None, {})} | _reached(
        plan, picked, inputs
    )


def _reached(plan: dict[str, Any], picked: dict[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Follow names to the fits, summaries and derived columns that they use, and on from those."""
    glms = picked["glm"].values()
    fits = {name for glm in glms for name in glm["behavior"]}
    covariates = words([picked["group"]])
    found: dict[str, dict[str, Any]] = {
        "behavior": {
            name: fit
            for name, fit in plan["behavior"].items()
            if name in fits or any(word.startswith(f"{name.casefold()}.") for word in covariates)
        },
        "summary": {
            name: summary
            for name, summary in plan.get("summary", {}).items()
            if any(word.startswith(name.casefold()) for word in covariates)
        },
        "columns": {},
    }
    read = [inputs.get(name, []) for name in found["behavior"]]
    while True:
        used = words([[glm["events"] for glm in glms], read, found])
        columns = {n: text for n, text in plan["columns"].items() if n.casefold() in used}
        if columns == found["columns"]:
            return {section: entries for section, entries in found.items() if entries}
        found["columns"] = columns
