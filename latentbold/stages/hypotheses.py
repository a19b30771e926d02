"""Give each hypothesis its verdict, its controls and its status."""

from functools import partial

import pandas as pd

from latentbold.group.model import sweeps_of
from latentbold.group.study import THIS, Study, Sweep
from latentbold.roi import controls, verdicts
from latentbold.roi.evidence import Evidence
from latentbold.roi.settings import Hypothesis
from latentbold.stages.locks import statuses
from latentbold.stages.sample import Imaging, studies_of
from latentbold.stages.voxelwise import model_of
from latentbold.store.group import Groundwork, RegionTables, SavedSample, Verdicts
from latentbold.store.maps import ParticipantRegions
from latentbold.store.records import Work
from latentbold.store.region_values import RegionValues


def judge(
    analysis: Imaging,
    sample: SavedSample,
    groundwork: Groundwork,
    regions: RegionTables,
    fitted: list[ParticipantRegions] | None,
) -> Verdicts:
    """Bring hypotheses.tsv, controls.tsv and sweep_hypotheses.tsv up to date."""
    plan, studies = analysis.plan, studies_of(analysis, sample)
    values = RegionValues(analysis.store, groundwork.regions, fitted, regions.values)
    evidence, swept, controlled = [], [], []
    for hypothesis in plan.hypothesis:
        test = plan.group_tests.get(hypothesis.group or "")
        gather = partial(_gather, analysis, studies, values, hypothesis)
        evidence.append(gather())
        sweeps = sweeps_of(studies[THIS], test, hypothesis.contrast)
        swept.append([(sweep, gather(sweep)) for sweep in sweeps])
        rows = values.controls(plan.contrasts_of(hypothesis), hypothesis.roi)
        rivals = {} if test and test.studies else controls.rivals_tested(rows, hypothesis.rivals)
        controlled.append({r: gather(None, r) if varies else None for r, varies in rivals.items()})
    settings = statuses(analysis, studies[THIS], evidence), plan.roi_tests.permutations, plan.seed
    return analysis.store.make(Verdicts.key(), _write, evidence, swept, controlled, *settings)


def _gather(
    analysis: Imaging,
    studies: dict[str, Study],
    values: RegionValues,
    hypothesis: Hypothesis,
    sweep: Sweep | None = None,
    rival: str | None = None,
) -> Evidence:
    plan, name = analysis.plan, hypothesis.group
    model = model_of(plan, studies, name, hypothesis.contrast) if name else None

    def read(study: Study, contrast: str) -> pd.DataFrame:
        pooled = bool(model and model.test.studies)
        table = values.in_region(study, contrast, hypothesis.roi, sweep, pooled)
        if rival is None:
            return table
        return controls.with_rival(table, values.controls([contrast], hypothesis.roi), rival)

    if model is None:
        return Evidence.of(hypothesis, [read(studies[THIS], hypothesis.contrast)], plan.roi_tests)
    tables = model.gather(read)
    return Evidence.of(hypothesis, tables, plan.roi_tests, model.design, model.variance_groups)


def _write(
    work: Work,
    evidence: list[Evidence],
    swept: list[list[tuple[Sweep, Evidence]]],
    controlled: list[dict[str, Evidence | None]],
    statuses: list[tuple[str, str | None]],
    permutations: int,
    seed: int,
) -> Verdicts:
    if any(swept):
        table = verdicts.judge_sweeps(evidence, list(map(dict, swept)), permutations, seed)
        work.table("sweep_hypotheses.tsv", table)
    table = verdicts.judge(evidence, permutations, seed)
    tested, worst = controls.judge_controls(evidence, controlled, permutations, seed)
    if len(tested):
        work.table("controls.tsv", tested)
    hinges = [
        ", ".join(who) or None for who in verdicts.hinges_on(evidence, table, permutations, seed)
    ]
    table[["status", "status_reason"]] = statuses
    table = table.assign(controls=worst, hinges_on=hinges)
    return Verdicts(hypotheses=work.table("hypotheses.tsv", table))
