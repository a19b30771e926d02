"""Check all participants' designs together, before a voxel is read."""

import pandas as pd

from latentbold.core.errors import InputError, Note, combined, listing
from latentbold.dataset import Dataset
from latentbold.regressors.absences import Absence, refuse_universal
from latentbold.regressors.collinearity import worst
from latentbold.regressors.confounds import matching
from latentbold.regressors.exclusions import BrokenRule
from latentbold.regressors.settings import HIGH_VIF
from latentbold.stages.analysis import Analysis
from latentbold.store.designs import DesignReview, ParticipantDesigns, rival_table, vif_table
from latentbold.store.products import Tables
from latentbold.store.records import Work

_MOST_WARNINGS = 10


def verify(analysis: Analysis[Dataset], designs: list[ParticipantDesigns]) -> DesignReview:
    """Refuse what `review` would, without the study's tables, which participants' jobs share."""
    remain = [own for own in designs if own.designs]
    _refuse_absent(analysis, remain)
    _enforce_max_vif(analysis, vif_table(analysis.plan.glm, remain))
    return DesignReview(remaining=[own.participant for own in remain])


def review(analysis: Analysis[Dataset], designs: list[ParticipantDesigns]) -> DesignReview:
    """Write `vif.tsv`, `rivals.tsv` and `exclusions.tsv`, and check the designs together."""
    remain = [own for own in designs if own.designs]
    _refuse_absent(analysis, remain)
    vifs = vif_table(analysis.plan.glm, remain)
    rows = [(own.participant, *rule) for own in designs for rule in own.screening.broken]
    excluded = pd.DataFrame(rows, columns=["participant_id", *BrokenRule._fields])
    notes = _routine(analysis, remain)
    if absent := analysis.source.without_data:
        notes.append(Note(f"In participants.tsv but without any data: {listing(absent)}.", True))
    key = Tables.key("designs")
    tables = {"vif.tsv": vifs, "exclusions.tsv": excluded.astype({"run": "Int64"})}
    if len(rivals := rival_table(remain)):
        tables["rivals.tsv"] = rivals
    saved = analysis.store.make(key, _write, tables, notes)
    _enforce_max_vif(analysis, vifs)
    if not remain and analysis.participants == analysis.source.participants:
        reasons = saved.files["exclusions.tsv"]
        raise InputError(f"[exclusions] leaves no participant. {reasons} lists the reasons.")
    return DesignReview(remaining=[own.participant for own in remain], vifs=saved.files["vif.tsv"])


def _write(work: Work, tables: dict[str, pd.DataFrame], notes: list[Note]) -> Tables:
    high = worst(tables["vif.tsv"].query(f"vif > {HIGH_VIF}"))
    if (more := len(high) - _MOST_WARNINGS) > 0:
        high[_MOST_WARNINGS:] = [f"{more} more VIFs are over {HIGH_VIF}; see vif.tsv."]
    warnings = [Note(text, warn=True) for text in high]
    return work.tables(tables, notes + warnings)


def _refuse_absent(analysis: Analysis[Dataset], remain: list[ParticipantDesigns]) -> None:
    dataset = analysis.source
    others = sorted(set(dataset.participants) - {own.participant for own in remain})

    def may_have(participant: str, absence: Absence) -> bool:
        try:
            if absence.confound is None:
                return absence.may_be_in(dataset.events(participant))
            runs = dataset.runs(participant)
            return any(matching(run.read_confounds(), absence.confound) for run in runs)
        except InputError:  # that participant's own job reports it
            return False

    for glm in analysis.plan.glm if remain else ():
        absences = [own.designs[glm].absences for own in remain]
        refuse_universal(glm, absences, lambda each: any(may_have(who, each) for who in others))


def _routine(analysis: Analysis[Dataset], remain: list[ParticipantDesigns]) -> list[Note]:
    """Word, once each, the decisions that hold for all of a participant's runs."""
    whose: dict[tuple[str, str], list[str]] = {}
    for own in remain:
        for glm in analysis.plan.glm:
            for text in own.designs[glm].routine:
                whose.setdefault((glm, text), []).append(own.participant)
    notes = []
    for (glm, text), names in whose.items():
        runs = "Every run" if len(names) == len(remain) else f"Every run of {listing(names)}"
        notes.append(Note(f"{runs} (GLM {glm}): {text}"))
    return notes


def _enforce_max_vif(analysis: Analysis[Dataset], vifs: pd.DataFrame) -> None:
    problems = [
        f"{text} That is over max_vif = {glm.max_vif:g}: drop or merge regressors, or raise it."
        for name, glm in analysis.plan.glm.items()
        if glm.max_vif
        for text in worst(vifs[(vifs["glm"] == name) & (vifs["vif"] > glm.max_vif)])
    ]
    if problems:
        raise combined(problems)
