"""Tests that would mislead: circular ones, and groups compared under one shared prior."""

import re
from dataclasses import dataclass
from pathlib import Path

from latentbold.core.errors import InputError, listing
from latentbold.stages.group.covariates import STUDY, names_groups
from latentbold.stages.group.model import Model
from latentbold.stages.group.study import (
    CONJUNCTIONS,
    SAMPLE,
    TESTS,
    People,
    Study,
    ThisStudy,
    read_sample,
    same_people,
)
from latentbold.stats.group_design import INTERCEPT
from latentbold.tables.files import read_table
from latentbold.tables.syntax import names_in


@dataclass
class Selection:
    """The result from which a region was drawn: a contrast, a difference of two, or a list."""

    contrast: str
    effect: str
    people: People

    def repeated_by(self, contrasts: tuple[str, ...], people: People) -> list[str]:
        """Those who would be tested again on this contrast, under any GLM."""
        chosen = {_short(name) for name in re.split(" - |, ", self.contrast)}
        if chosen.isdisjoint(map(_short, contrasts)):
            return []
        return [who for who, _ in same_people(people, self.people)]


def selection_of(this: ThisStudy, name: str) -> Selection | None:
    """What selected an ROI: as the plan says, or as the results folder that holds it shows."""
    roi = this.plan.roi[name]
    if given := roi.selected_by:
        return Selection(given.contrast, given.effect, read_sample(given.sample))
    folder = roi.image.parent.parent if roi.image else None
    if not roi.image or not folder or not (folder / TESTS).is_file():
        return None
    tests = Study(name, folder).tests
    image = roi.image.relative_to(folder).as_posix()
    for row in tests[(tests == image).any(axis=1)].itertuples():
        people = read_sample(folder / SAMPLE)
        if (design := Path(folder, str(row.design))).is_file():
            people = {who: people.get(who, set()) for who in read_table(design)["participant_id"]}
        return Selection(str(row.contrast), str(row.effect), people)
    joint = read_table(folder / CONJUNCTIONS) if (folder / CONJUNCTIONS).is_file() else tests[:0]
    for row in joint[(joint == image).any(axis=1)].itertuples():
        return Selection(str(row.of), INTERCEPT, read_sample(folder / SAMPLE))
    return None


def circular_mean(this: ThisStudy, selection: Selection | None, contrast: str) -> list[str]:
    """Those in whom a region was selected for this contrast's mean."""
    if selection is None or selection.effect != INTERCEPT:
        return []
    return selection.repeated_by((contrast,), this.people)


def circular_effect(selection: Selection | None, model: Model) -> list[str]:
    """Those in whom a region was selected for a test's effect.

    An effect that ignores the mean, such as a covariate's, is independent of selection by the mean.
    """
    if selection is None:
        return []
    same = (
        model.design.tests_mean
        if selection.effect == INTERCEPT
        else selection.effect == model.effect
    )
    return selection.repeated_by(model.contrasts, model.people) if same else []


def refuse_circular(region: str, people: list[str]) -> None:
    """Stop if anyone would be tested on the effect for which their own data chose the region."""
    if people:
        raise InputError(
            f"this is circular: '{region}' was selected for the same effect in a sample that held "
            f"{listing(people, 8)}. Test it in new participants, or use an independent region."
        )


def require_prior_by(this: ThisStudy, model: Model) -> None:
    """Refuse to compare groups whose learning parameters were drawn towards each other."""
    if this.analysis.maps:
        return
    glms = [
        g for n, g in this.plan.glm.items() if any(c.startswith(f"{n}.") for c in model.contrasts)
    ]
    fits = {name: this.plan.behavior[name] for glm in glms for name in glm.behavior}
    groups = _compared_groups(model)
    for name, fit in fits.items():
        allowed = {"none", *(group.casefold() for group in groups if fit.method != "pooled")}
        if (
            groups
            and fit.method != "individual"
            and str(fit.prior_by or "").casefold() not in allowed
        ):
            raise InputError(
                f"it compares the groups of '{groups[0]}', but the {fit.method} fit '{name}' draws "
                "their parameters together, which can fake a neural difference. Under "
                f'[behavior.{name}] use a hierarchical fit with prior_by = "{groups[0]}", or set '
                'prior_by = "none" to treat them as one on purpose.'
            )


def _short(contrast: str) -> str:
    """A contrast's name without its study or GLM."""
    return re.sub(r"^([^:]+:)?([A-Za-z]\w*\.(?=\D))?", "", contrast)


def _compared_groups(model: Model) -> list[str]:
    test, design = model.test, model.design
    names = [] if test.effect == INTERCEPT else [str(test.effect)]
    if test.design:
        weighted = [] if design.tests_mean else design.matrix.columns[design.contrast.any(axis=0)]
        names = [name for column in weighted for name in names_in(test.design[column])]
    return [
        name
        for name in names
        if (name in test.categorical or names_groups(model.covariates, name))
        and not (name == STUDY and test.studies)
    ]
