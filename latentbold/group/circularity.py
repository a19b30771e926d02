"""Tests that would mislead: circular ones, and groups compared under one shared prior."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from latentbold.core.errors import InputError, listing
from latentbold.group.covariates import STUDY
from latentbold.group.model import GroupModel
from latentbold.group.study import People, Study, same_people
from latentbold.stats.group_design import INTERCEPT


@dataclass
class Selection:
    """The result from which a region was drawn: a contrast, a difference of two, or a list.

    Attributes
    ----------
    study
        The results folder that holds the maps behind it, if that is known.
    alike
        This study's contrasts that have been found to share their noise with it.
    """

    contrast: str
    effect: str
    people: People
    study: Study | None = None
    alike: Collection[str] = ()

    @property
    def parts(self) -> list[str]:
        """The first-level contrasts behind it."""
        return re.split(" - |, ", self.contrast)

    def repeated_by(self, contrasts: tuple[str, ...], people: People) -> list[str]:
        """Those who would be tested again on this contrast, under any GLM, or on one like it."""
        by_name = not set(map(_short, self.parts)).isdisjoint(map(_short, contrasts))
        if not by_name and set(self.alike).isdisjoint(contrasts):
            return []
        return [who for who, _ in same_people(people, self.people)]


def circular_mean(selection: Selection | None, study: Study, contrast: str) -> list[str]:
    """Those in whom a region was selected for this contrast's mean."""
    if selection is None or selection.effect != INTERCEPT:
        return []
    return selection.repeated_by((contrast,), study.people)


def circular_effect(selection: Selection | None, model: GroupModel) -> list[str]:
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
            f"this is circular: '{region}' was selected for the same effect, or one whose maps "
            f"are much the same, in a sample that held {listing(people, 8)}. "
            "Test it in new participants, or use an independent region."
        )


def require_own_priors(model: GroupModel, fit: str, method: str, prior_by: str | None) -> None:
    """Refuse to compare groups whose learning parameters a fit has drawn towards each other."""
    pooled_by = [STUDY] if model.test.studies else []
    groups = [name for name in model.factors if name not in pooled_by]
    allowed = {"none"} if method == "pooled" else {"none", *map(str.casefold, groups)}
    if groups and method != "individual" and (prior_by or "").casefold() not in allowed:
        raise InputError(
            f"it compares the groups of '{groups[0]}', but the {method} fit '{fit}' draws "
            "their parameters together, which can fake a neural difference. Under "
            f'[behavior.{fit}] use a hierarchical fit with prior_by = "{groups[0]}", or set '
            'prior_by = "none" to treat them as one on purpose.'
        )


def _short(contrast: str) -> str:
    """A contrast's name without its study or GLM."""
    return re.sub(r"^([^:]+:)?([A-Za-z]\w*\.(?=\D))?", "", contrast)
