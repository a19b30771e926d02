"""The table of steps. The graph, reuse, clean-up and the progress display are read from it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from latentbold.plan.lock import lock_of
from latentbold.stages import (
    behavior,
    circularity,
    conjunctions,
    designs,
    first_level,
    fits,
    group_checks,
    hypotheses,
    locks,
    model_selection,
    pages,
    parameter_tests,
    regional,
    regions,
    review,
    sample,
    settle,
    voxelwise,
)
from latentbold.stages.analysis import COMPLETE, IMAGING, Analysis, Command
from latentbold.store.designs import DesignReview, ParticipantDesigns
from latentbold.store.fits import BehaviorTables, Fits
from latentbold.store.group import (
    Circularity,
    Conjunctions,
    Groundwork,
    GroupIndex,
    GroupMap,
    RegionTables,
    SavedSample,
    Verdicts,
)
from latentbold.store.maps import ImageHashes, MapIndex, ParticipantMaps, ParticipantRegions
from latentbold.store.pages import QualityPage, Report, Settled
from latentbold.store.products import Product

FIT, CHECK, EXPORT, PARTICIPANT, GROUP, INFER = Command


@dataclass(frozen=True, eq=False)
class Step:
    """A function `(analysis, [item], **needs) -> Product`, and when it runs.

    Attributes
    ----------
    title
        What the progress display and the graph call it.
    needs
        By parameter, the product of an earlier step: None if no step makes it, and a list if one
        makes it for each of several items, unless this step is for one of those items too.
    after
        Other products to wait for.
    when, each
        Whether an analysis has anything for it to do, and the items for each of which it runs.
    quick
        It takes one thread, and logs one line for all its items.
    after_all
        It waits for every step above it, and is told which products those visited.
    imports
        A module that it needs, slow enough to be worth importing while earlier steps run.
    """

    title: str
    function: Callable[..., Product]
    commands: Collection[Command]
    needs: Mapping[str, type[Product]] = field(default_factory=dict)
    after: Sequence[type[Product]] = ()
    when: Callable[[Analysis[Any]], object] = lambda _: True
    each: Callable[[Analysis[Any]], Sequence[Any]] | None = None
    quick: bool = False
    after_all: bool = False
    imports: str | None = None

    @cached_property
    def makes(self) -> type[Product]:
        """The product that the function returns."""
        return get_type_hints(self.function)["return"]


def participants(analysis: Analysis[Any]) -> list[str]:
    """The items of a step that runs for each participant."""
    return analysis.participants


_GROUP: dict[str, type[Product]] = {"sample": SavedSample, "groundwork": Groundwork}
STEPS = [
    Step("Behaviour", fits.fit, {FIT, *IMAGING}, when=lambda a: a.plan.behavior),
    Step("Designs", designs.build, IMAGING, {"fits": Fits}, each=participants, quick=True),
    Step(
        "Hashes",
        first_level.hash_images,
        {PARTICIPANT, GROUP},
        when=lambda a: len(a.participants) < a.nprocs,
        each=participants,
        quick=True,
    ),
    Step(
        "Export",
        designs.export,
        {EXPORT},
        {"designs": ParticipantDesigns, "fits": Fits},
        each=participants,
        quick=True,
    ),
    Step(
        "Behavioural tables",
        behavior.summarize,
        {FIT, CHECK, GROUP},
        {"fits": Fits},
        after=[ParticipantDesigns],
        when=lambda a: a.plan.behavior or a.plan.summary or a.plan.behavior_checks.study_tests,
    ),
    Step(
        "Parameter tests",
        parameter_tests.run,
        {FIT, GROUP},
        {"fits": Fits},
        after=[BehaviorTables],
        when=lambda a: a.plan.parameter_test,
    ),
    Step(
        "Design checks", review.verify, {PARTICIPANT}, {"designs": ParticipantDesigns}, quick=True
    ),
    Step(
        "Design checks",
        review.review,
        {CHECK, GROUP},
        {"designs": ParticipantDesigns},
        after=[BehaviorTables],
        quick=True,
    ),
    Step(
        "Group checks",
        group_checks.check_planned,
        {CHECK, GROUP},
        {"review": DesignReview, "behavior": BehaviorTables},
        when=lambda a: a.is_group,
        quick=True,
    ),
    Step("Group checks", group_checks.check_given, {INFER}, quick=True),
    Step(
        "First level",
        first_level.fit,
        {PARTICIPANT, GROUP},
        {"designs": ParticipantDesigns},
        after=[DesignReview, Groundwork, ImageHashes],
        each=participants,
    ),
    Step(
        "Regional fits",
        regional.fit,
        {PARTICIPANT, GROUP},
        {"designs": ParticipantDesigns, "maps": ParticipantMaps},
        when=lambda a: a.has_group_level and (a.plan.roi or a.plan.model_selection),
        each=participants,
        quick=True,
    ),
    Step(
        "Index of maps",
        first_level.collect,
        {GROUP},
        {"designs": ParticipantDesigns, "maps": ParticipantMaps},
    ),
    Step(
        "Sample",
        sample.save_fitted,
        {GROUP},
        {"index": MapIndex, "review": DesignReview, "behavior": BehaviorTables},
        when=lambda a: a.is_group,
    ),
    Step("Sample", sample.save_given, {INFER}, after=[Groundwork]),
    Step(
        "Group tests",
        voxelwise.run,
        {GROUP, INFER},
        _GROUP,
        when=lambda a: a.is_group,
        each=voxelwise.independent_tests,
    ),
    Step(
        "Conjunctions",
        conjunctions.run,
        {GROUP, INFER},
        {"sample": SavedSample, "tests": GroupMap},
        when=lambda a: a.is_group and a.plan.conjunction,
    ),
    Step(
        "Index of tests",
        voxelwise.finish,
        {GROUP, INFER},
        {**_GROUP, "tests": GroupMap, "conjunctions": Conjunctions},
        when=lambda a: a.is_group,
    ),
    Step(
        "Model selection",
        model_selection.run,
        {GROUP},
        {"maps": ParticipantMaps, "fitted": ParticipantRegions, "groundwork": Groundwork},
        when=lambda a: a.is_group and a.plan.model_selection,
    ),
    Step(
        "Circularity",
        circularity.run,
        {GROUP, INFER},
        {**_GROUP, "tests": GroupIndex},
        when=lambda a: a.is_group and (a.plan.roi or a.plan.conjunction),
        quick=True,
    ),
    Step(
        "Regions",
        regions.run,
        {GROUP, INFER},
        {**_GROUP, "fitted": ParticipantRegions, "circularity": Circularity},
        when=lambda a: a.is_group and a.plan.roi,
    ),
    Step(
        "Hypotheses",
        hypotheses.judge,
        {GROUP, INFER},
        {**_GROUP, "regions": RegionTables, "fitted": ParticipantRegions},
        when=lambda a: a.is_group and a.plan.hypothesis,
    ),
    Step("Lock", locks.review, COMPLETE, when=lambda a: lock_of(a.plan.path), quick=True),
    Step("Clean-up", settle.clean_up, {PARTICIPANT, *COMPLETE}, after_all=True),
    Step(
        "Quality pages",
        pages.quality,
        {PARTICIPANT, GROUP},
        after=[Settled],
        when=lambda a: a.report,
        imports=pages.DRAWING,
    ),
    Step(
        "Report",
        pages.report,
        COMPLETE,
        after=[Settled, QualityPage],
        when=lambda a: a.report,
        imports=pages.DRAWING,
    ),
    Step(
        "Publish",
        settle.publish,
        set(Command),
        {
            "behavior": BehaviorTables,
            "review": DesignReview,
            "maps": MapIndex,
            "tests": GroupIndex,
            "regions": RegionTables,
            "verdicts": Verdicts,
            "report": Report,
        },
        after_all=True,
    ),
]


def steps_of(analysis: Analysis[Any]) -> list[Step]:
    """List the steps that an analysis runs, in the table's order."""
    return [step for step in STEPS if analysis.command in step.commands and step.when(analysis)]
