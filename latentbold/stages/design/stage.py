"""Designs and their checks: everything that can be known before a voxel is read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, blame, combined, for_each, listing
from latentbold.dataset import Run, Step
from latentbold.regressors.settings import HIGH_VIF
from latentbold.stages.analysis import Analysis
from latentbold.stages.design import exclusions
from latentbold.stages.design.absences import refuse_universal
from latentbold.stages.design.matrices import Design
from latentbold.stages.design.sources import Sources
from latentbold.stages.design.variants import Variant, variants

VIF_COLUMNS = ["participant_id", "run", "glm", "kind", "name", "vif", "efficiency", "culprits"]
NOT_OF_DESIGNS = {"noise_model", "smoothing_fwhm", "scaling", "combine", "max_vif", "sweep"}


def build(analysis: Analysis, participant: str) -> None:
    """Apply the exclusion rules, then write and check each of a participant's designs."""
    sources = Sources(analysis, participant)
    if runs := exclusions.remaining(sources):
        sources.require_one_grid(runs)
        wanted = variants(analysis.plan)
        for swept in (False, True):  # a GLM's faults would be told again for each swept value
            for_each(
                lambda variant: _build(sources, runs, variant),
                (variant for variant in wanted if bool(variant.parameter) == swept),
            )


def _build(sources: Sources, runs: list[Run], variant: Variant) -> None:
    analysis = sources.analysis
    glm = analysis.plan.glm[variant.glm]
    with analysis.results.step(
        f"design {variant.key}",
        sources.participant,
        glm=glm.model_dump(exclude=NOT_OF_DESIGNS),
        events=sources.event_inputs(glm.behavior),
        fits=[analysis.plan.behavior[fit] for fit in glm.behavior if variant.parameter],
        runs=[[r.name, r.number, r.t_r, r.start_time, r.confounds] for r in runs],
        lengths=[sources.header(run).n_volumes for run in runs],
        sidecars=[run.read_confounds_sidecar() for run in runs if "compcor" in glm.confounds],
    ) as step:
        if not step.current:
            with blame(f"{sources.participant}, GLM {variant.key}"):
                Design(sources, runs, variant).write(step)


def facts(analysis: Analysis, participant: str, key: str) -> dict[str, Any]:
    """Give what one of a participant's finished steps found."""
    record = analysis.results.record(key, participant)
    if record is None:
        raise RuntimeError(f"The step '{key}' of {participant} has not been run")
    return record.facts


def kept_runs(analysis: Analysis, participant: str) -> list[Run]:
    """List the runs that `build` found to remain; none for an excluded participant."""
    kept = facts(analysis, participant, exclusions.STEP)["kept"]
    return [run for run in analysis.dataset.runs(participant) if run.number in kept] if kept else []


def verify(analysis: Analysis, participants: Sequence[str]) -> None:
    """Check these participants' designs together, without writing the study's tables."""
    _enforce_max_vif(analysis, _vifs(_designs(analysis, participants)))


def _designs(analysis: Analysis, participants: Sequence[str]) -> dict[tuple[str, str], Any]:
    """Gather the designs of those who remain, refusing what the plan asks for and no one has."""
    remain = [name for name in participants if facts(analysis, name, exclusions.STEP)["kept"]]
    glms = analysis.plan.glm
    designs = {(p, glm): facts(analysis, p, f"design {glm}") for p in remain for glm in glms}
    for glm in glms:
        refuse_universal(analysis, remain, [designs[name, glm]["absent"] for name in remain])
    return designs


def _vifs(designs: Mapping[tuple[str, str], Any]) -> pd.DataFrame:
    rows = [[p, run, glm, *rest] for (p, glm), own in designs.items() for run, *rest in own["vif"]]
    return pd.DataFrame(rows, columns=VIF_COLUMNS).astype({"run": "Int64", "vif": float})


def summarize(analysis: Analysis, participants: Sequence[str]) -> list[str]:
    """Write `vif.tsv` and `exclusions.tsv`, check all designs together, and list who remains."""
    decided = {name: facts(analysis, name, exclusions.STEP) for name in participants}
    remain = [name for name in participants if decided[name]["kept"]]
    designs = _designs(analysis, participants)
    vifs = _vifs(designs)
    rows = [[name, *row] for name, own in decided.items() for row in own["rows"]]
    excluded = pd.DataFrame(rows, columns=exclusions.COLUMNS).astype({"run": "Int64"})
    routine = _routine(designs, len(remain))
    with analysis.results.step("designs", vifs=vifs, excluded=excluded, routine=routine) as step:
        if not step.current:
            step.table("vif.tsv", vifs)
            step.table("exclusions.tsv", excluded)
            for text in routine:
                step.note(text)
            _warn(step, vifs)
    _enforce_max_vif(analysis, vifs)
    if not remain and len(participants) == len(analysis.dataset.participants):
        raise InputError("[exclusions] leaves no participant. exclusions.tsv lists the reasons.")
    return remain


def _routine(designs: Mapping[tuple[str, str], Any], n_participants: int) -> list[str]:
    """Word, once each, the decisions that hold for all of a participant's runs."""
    whose: dict[tuple[str, str], list[str]] = {}
    for (participant, glm), own in designs.items():
        for text in own["routine"]:
            whose.setdefault((glm, text), []).append(participant)
    return [
        f"Every run{'' if len(names) == n_participants else ' of ' + listing(names)} "
        f"(GLM {glm}): {text}"
        for (glm, text), names in whose.items()
    ]


def _worst(vifs: pd.DataFrame) -> list[str]:
    """Word the highest of these VIFs for each regressor and contrast, the most widespread first."""
    key = ["glm", "kind", "name"]
    counted = vifs.assign(designs=vifs.groupby(key)["vif"].transform("size"))
    worst = counted.sort_values(["designs", "vif"], ascending=False).drop_duplicates(key)
    return [
        f"GLM {row['glm']}: the {row['kind']} '{row['name']}' has a VIF of {row['vif']:.3g} in "
        f"{row['participant_id']}{'' if pd.isna(row['run']) else ' run ' + str(row['run'])}, "
        f"mainly because of {row['culprits']} (the worst of {row['designs']} such design(s))."
        for row in worst.to_dict("records")
    ]


def _warn(step: Step, vifs: pd.DataFrame, most: int = 10) -> None:
    found = _worst(vifs[vifs["vif"] > HIGH_VIF])
    for text in found[:most]:
        step.note(text, warn=True)
    if len(found) > most:
        step.note(f"{len(found) - most} more VIFs are over {HIGH_VIF}; see vif.tsv.", warn=True)


def _enforce_max_vif(analysis: Analysis, vifs: pd.DataFrame) -> None:
    problems = [
        f"{text} That is over max_vif = {glm.max_vif:g}: drop or merge regressors, or raise it."
        for name, glm in analysis.plan.glm.items()
        if glm.max_vif
        for text in _worst(vifs[(vifs["glm"] == name) & (vifs["vif"] > glm.max_vif)])
    ]
    if problems:
        raise combined(problems)
