"""Compare the plan with its lock, and with what the folder held before that lock."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from latentbold.authoring.preregister import latents_of
from latentbold.core.errors import InputError
from latentbold.dataset import Dataset
from latentbold.group.study import Study
from latentbold.plan import Plan
from latentbold.plan.deviations import EXPLORATORY, LockComparison, compare, standing
from latentbold.plan.lock import lock_of
from latentbold.roi.evidence import Evidence
from latentbold.stages.analysis import Analysis, Command
from latentbold.store import history
from latentbold.store.pages import LockReview


def comparison(analysis: Analysis[Any]) -> LockComparison | None:
    """Compare the plan with any lock. A selection of data that is only written out is the same."""
    source = analysis.source

    def same_data(other: Plan) -> bool:
        if not isinstance(source, Dataset):
            return True
        try:
            return source.selects_as(other, analysis.participants, analysis.command != Command.FIT)
        except InputError:  # the lock left a choice open
            return False

    if lock_of(analysis.plan.path) is None:
        return None
    return compare(analysis.plan, latents_of(analysis.plan), same_data)


def review(analysis: Analysis[Any]) -> LockReview:
    """Keep the comparison for the report."""
    found = LockReview(comparison=comparison(analysis))
    return analysis.store.make(LockReview.key(), lambda _, same: same, found)


def remember(analysis: Analysis[Any], participant: str, paths: Sequence[str] = ()) -> None:
    """Record that the folder holds a participant's first level or, for `infer`, uses these maps."""
    lock, held = lock_of(analysis.plan.path), analysis.plan.t_contrasts
    if not analysis.store.dry:
        marks = _marks(analysis, participant, held, paths)
        history.remember(analysis.store.out, participant, *marks, lock["digest"] if lock else None)


def statuses(
    analysis: Analysis[Any], this: Study, evidence: Sequence[Evidence]
) -> list[tuple[str, str | None]]:
    """Say of each hypothesis whether it is confirmatory and, if it is not despite a lock, why."""
    plan, lock = analysis.plan, comparison(analysis)
    if lock is None:
        return [(EXPLORATORY, None)] * len(evidence)
    found: list[tuple[str, str | None]] = []
    for each, status in zip(evidence, lock.statuses, strict=True):
        contrasts = plan.contrasts_of(each.hypothesis)
        rows = this.maps[this.maps["contrast"].isin(contrasts)].groupby("participant_id")["path"]
        seen = [
            who
            for who, paths in rows
            if who in each.participants
            and history.held_without(
                analysis.store.out,
                str(who),
                *_marks(analysis, str(who), contrasts, list(paths)),
                lock.digest,
            )
        ]
        found.append(standing(status, seen))
    return found


def remember_fits(analysis: Analysis[Any]) -> None:
    """Record that the folder holds these participants' estimates."""
    lock = lock_of(analysis.plan.path)
    if not analysis.store.dry:
        digest = lock["digest"] if lock else None
        history.remember_fits(analysis.store.out, analysis.plan, analysis.participants, digest)


def parameter_statuses(analysis: Analysis[Any]) -> dict[str, tuple[str, str | None]]:
    """Say the same of each parameter test."""
    plan, lock, out = analysis.plan, comparison(analysis), analysis.store.out
    if lock is None:
        return dict.fromkeys(plan.parameter_test, (EXPLORATORY, None))
    return {
        name: standing(
            lock.parameter_tests[name],
            history.fitted_without(out, plan, test.fit, analysis.participants, lock.digest),
        )
        for name, test in plan.parameter_test.items()
    }


def _marks(
    analysis: Analysis[Any], participant: str, contrasts: Sequence[str], paths: Sequence[str]
) -> tuple[set[str], list[str]]:
    """Give what tells these results from others: a participant's fingerprints, and contrasts."""
    if isinstance(analysis.source, Dataset):
        results = history.identities(analysis.plan, contrasts)
        return analysis.source.fingerprints(participant), results
    return {analysis.store.hash(Path(path))[:16] for path in paths}, history.GIVEN_MAP
