"""The steps that span participants, on either side of the first level."""

from latentbold.core.errors import for_each, listing
from latentbold.stages import behavior, design, first_level, group
from latentbold.stages.analysis import Analysis


def designs(analysis: Analysis, participants: list[str]) -> None:
    """Build these participants' designs, and report all their problems together."""
    for_each(lambda participant: design.build(analysis, participant), participants)


def verify(analysis: Analysis, participants: list[str]) -> None:
    """Refuse at the participant level what `review` would, where jobs share no table."""
    design.verify(analysis, participants)


def review(analysis: Analysis, participants: list[str], threads: int) -> None:
    """Write the study's tables, and refuse what the group stage could not do."""
    if analysis.maps:
        group.check(analysis, participants)
        return
    behavior.summarize(analysis, participants, threads)
    if analysis.imaging:
        absent = analysis.dataset.without_data
        with analysis.results.step("participants", absent=absent) as step:
            if absent and not step.current:
                step.note(f"In participants.tsv but without any data: {listing(absent)}.", True)
        remaining = design.summarize(analysis, participants)
        if len(participants) > 1 and participants == analysis.dataset.participants:
            group.check(analysis, remaining)


def collect(analysis: Analysis, participants: list[str]) -> None:
    """List the maps of everyone whom no rule excludes."""
    first_level.collect(analysis, participants)


def export(analysis: Analysis, participants: list[str]) -> None:
    """Write these participants' events for FSL and SPM."""
    from latentbold.stages.design.export import export

    for_each(lambda participant: export(analysis, participant), participants)
