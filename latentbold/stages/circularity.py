"""Refuse circular tests: by the names of contrasts at first, and by their maps once those exist."""

from latentbold.core.errors import blame, for_each
from latentbold.group import circularity
from latentbold.group.circularity import Selection, circular_effect, circular_mean
from latentbold.group.study import THIS, Study
from latentbold.plan import Plan
from latentbold.stages.conjunctions import finished_test
from latentbold.stages.sample import Imaging, studies_of
from latentbold.stages.voxelwise import model_of, tests_of
from latentbold.stats.group_design import INTERCEPT
from latentbold.store.group import Circularity, Groundwork, GroupIndex, SavedSample
from latentbold.store.selections import copied_from, selection_by, selection_of, with_alike
from latentbold.store.studies import SavedStudy

Selections = dict[tuple[bool, str], list[Selection]]
"""The effects for which each ROI or, under `True`, each conjunction's result was selected."""


def run(
    analysis: Imaging, sample: SavedSample, groundwork: Groundwork, tests: GroupIndex
) -> Circularity:
    """Compare regions with this study's clusters, and their contrasts with this study's maps."""
    plan, store, studies = analysis.plan, analysis.store, studies_of(analysis, sample)
    this, found = studies[THIS], known_selections(plan, studies)
    for name, region in groundwork.regions.items():
        if plan.roi[name].image and not found[False, name]:
            copied = copied_from(store, name, region.path, tests.tests)
            found[False, name] = [selection_by(test, this) for test in copied]
    found = {key: [with_alike(store, each, this) for each in own] for key, own in found.items()}
    refuse_circular(analysis, studies, found)
    means = [
        (contrast, name)
        for contrast in this.contrasts
        for name in plan.roi
        if any(circular_mean(each, this, contrast) for each in found[False, name])
    ]
    return store.make(Circularity.key(), lambda _, found: Circularity(means=found), means)


def known_selections(plan: Plan, studies: dict[str, Study]) -> Selections:
    """Find what selected the plan's regions, and those of its conjunctions that mask a test."""
    found = {(False, name): list(filter(None, [selection_of(r)])) for name, r in plan.roi.items()}
    masks = [test.mask for test in plan.group_tests.values()]
    for mask in (name for name in plan.conjunction if name in masks):
        found[True, mask] = []
        for other, contrast, test in plan.conjunction[mask].terms(plan.studies):
            effect, study = INTERCEPT, studies[other or THIS]
            if other and isinstance(study, SavedStudy):
                finished = finished_test(study.name, study.tests, contrast, test)
                effect = finished.effect if finished else INTERCEPT
            elif test:
                effect = str(plan.group_tests[test].effect)
            found[True, mask].append(Selection(contrast, effect, study.people, study))
    return found


def refuse_circular(analysis: Imaging, studies: dict[str, Study], found: Selections) -> None:
    """Stop at any masked test or hypothesis that would repeat what selected its region."""
    plan = analysis.plan
    uses: list[tuple[str, bool, str, str | None, str]] = [
        (f"group.{name}, {contrast}", mask in plan.conjunction, mask, name, contrast)
        for name, contrast in tests_of(analysis)
        if (mask := plan.group_tests[name].mask)
    ]
    uses += [
        (f"The hypothesis '{h.title}'", False, h.roi, h.group, h.contrast) for h in plan.hypothesis
    ]

    def check(use: tuple[str, bool, str, str | None, str]) -> None:
        title, is_conjunction, region, test, contrast = use
        for selection in found[is_conjunction, region]:
            people = circular_mean(selection, studies[THIS], contrast)
            if test:
                people = circular_effect(selection, model_of(plan, studies, test, contrast))
            with blame(title):
                circularity.refuse_circular(region, people)

    for_each(check, uses)
