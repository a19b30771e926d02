"""Which parts of a plan a hypothesis's verdict rests on, found by following references."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from latentbold.behavior.settings import FitSection, ParameterTest, Summary
from latentbold.core.settings import Kind, Reference, Section, refer
from latentbold.group.settings import GroupEffect
from latentbold.plan.first_level import GlmModel
from latentbold.plan.schema import Foundation, Plan
from latentbold.roi.settings import Hypothesis, Prediction
from latentbold.tables.syntax import derived_from, fold, names_in

Inputs = dict[str, list[str]]
"""By fit, the columns that its model reads unless told otherwise."""
Latents = dict[str, list[str]]
"""By fit, the latents that its model gives."""
Spelling = Callable[[Path], str]


def dependencies(
    plan: Plan, hypothesis: Hypothesis, inputs: Inputs, latents: Latents, spell: Spelling
) -> dict[str, Any]:
    """Cut a plan down to the keys that decide a hypothesis. `spell` stands in for each file."""
    found = _of_one(plan, hypothesis, inputs, latents, spell)
    if hypothesis.family:
        family = (other for other in plan.hypothesis if other.family == hypothesis.family)
        members = [_of_one(plan, other, inputs, latents, spell) for other in family]
        found["family"] = sorted(members, key=lambda member: str(member["hypothesis"]))
    return found


def of_parameter_test(
    plan: Plan, test: ParameterTest, inputs: Inputs, spell: Spelling
) -> dict[str, Any]:
    """Cut a plan down to the keys that decide a parameter test. `[exclusions]` act on GLMs only."""
    found = {"seed": plan.seed, "data": _keys(plan.data, spell), "test": _keys(test, spell)}
    return found | _followed(plan, list(test.references()), (), inputs, {}, spell)


def _keys(value: Section | Path | str, spell: Spelling) -> Any:
    if isinstance(value, Section):
        return value.model_dump(mode="json", context={"spell_path": spell})
    return spell(value) if isinstance(value, Path) else value


def _of_one(
    plan: Plan, hypothesis: Hypothesis, inputs: Inputs, latents: Latents, spell: Spelling
) -> dict[str, Any]:
    prediction, rules = hypothesis.part(Prediction), plan.exclusions
    found = _keys(plan.part(Foundation), spell)
    found["hypothesis"], found["roi_tests"] = _keys(prediction, spell), _options(plan, hypothesis)
    waiting = [*prediction.references(), *rules.references()]
    if rules.counts_missed and not rules.behavior and "missed" not in map(fold, plan.columns):
        waiting += refer(Kind.FIT, list(plan.behavior)[:1])
        found["first fit"] = list(plan.behavior)[:1]
    if rules.run.high_motion is None and rules.participant.high_motion is None:
        del found["exclusions"]["fd_threshold"]
    return found | _followed(plan, waiting, plan.contrasts_of(hypothesis), inputs, latents, spell)


def _followed(
    plan: Plan,
    waiting: list[Reference],
    contrasts: tuple[str, ...],
    inputs: Inputs,
    latents: Latents,
    spell: Spelling,
) -> dict[str, Any]:
    """Gather the deciding keys of all that some references lead to."""
    found: dict[str, Any] = {}
    while waiting:
        for section, name, entry in _targets(plan, waiting.pop(), contrasts):
            if name in found.setdefault(section, {}):
                continue
            found[section][name] = _keys(entry, spell)
            if isinstance(entry, FitSection):
                waiting += refer(Kind.COLUMN, entry.columns_read(inputs.get(name, [])))
            elif isinstance(entry, Section):
                waiting += entry.references()
            elif isinstance(entry, str):
                waiting += refer(Kind.COLUMN, names_in(entry))
            if isinstance(entry, Summary):
                waiting += refer(Kind.FIT, _fits_behind(plan, entry, latents))
    return found


def _options(plan: Plan, hypothesis: Hypothesis) -> dict[str, Any]:
    """Take the keys of `[roi_tests]` that bear on a hypothesis."""
    keys = {"mixed_effects"}
    if hypothesis.test == "permutation":
        keys.add("permutations")
    if hypothesis.group:
        keys.add("pool_variances")
    return plan.roi_tests.model_dump(include=keys)


def _fits_behind(plan: Plan, summary: Summary, latents: Latents) -> list[str]:
    """A summary sees every fit, so a latent's plain name leads to whichever fits have it."""
    named = summary.named(Kind.COLUMN)
    named += [n for text in derived_from(named, plan.columns).values() for n in names_in(text)]
    read = set(map(fold, named))
    return [fit for fit in plan.behavior if read & {"missed", *map(fold, latents.get(fit, ()))}]


def _targets(
    plan: Plan, reference: Reference, contrasts: tuple[str, ...]
) -> Iterator[tuple[str, str, Section | Path | str]]:
    """Yield the section, name and deciding keys of each entry that a reference leads to.

    Of a GLM's contrasts, only those among `contrasts` count.
    """
    kind, name = reference.kind, reference.name
    if kind == Kind.ROI:
        yield "roi", name, plan.roi[name]
    if kind == Kind.STUDY:
        yield "studies", name, plan.studies[name]
    if kind == Kind.TEST:
        yield "group", name, plan.group_tests[name].part(GroupEffect)
    if kind == Kind.FIT:
        yield "behavior", name, _without(plan.behavior[name], "payoffs")
    if kind == Kind.CONTRAST:
        for key, glm in plan.glm.items():
            used = {c: rows for c, rows in glm.contrasts.items() if f"{key}.{c}" in contrasts}
            if used:
                optional = sorted(set(used) & set(glm.optional_contrasts))
                events = {each: _without(event, "optional") for each, event in glm.events.items()}
                update = {"contrasts": used, "optional_contrasts": optional, "events": events}
                yield "glm", key, glm.part(GlmModel).model_copy(update=update)
    if kind in (Kind.COLUMN, Kind.COVARIATE):
        for key, fit in plan.behavior.items():
            if fold(name).startswith(f"{fold(key)}."):  # one of its latents or parameters
                yield "behavior", key, _without(fit, "payoffs")
    if kind == Kind.COLUMN:
        yield from (
            ("columns", k, text) for k, text in plan.columns.items() if fold(k) == fold(name)
        )
    if kind == Kind.COVARIATE:
        for key, summary in plan.summary.items():
            if fold(name) == fold(key) or (summary.by and fold(name).startswith(f"{fold(key)}_")):
                yield "summary", key, _without(summary, "against")


def _without(section: Section, key: str) -> Section:
    """Reset a key that serves only a check or a simulation, and so decides no verdict."""
    return section.model_copy(update={key: type(section).model_fields[key].default})
