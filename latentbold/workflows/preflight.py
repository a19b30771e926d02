"""Refuse the plan's mistakes before any step runs, since the behavioural fits can take long."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from latentbold.authoring.proofreading import Proofreader
from latentbold.core.errors import for_each
from latentbold.dataset import Dataset
from latentbold.stages.analysis import IMAGING, Analysis, Command
from latentbold.stages.fits import setup_of
from latentbold.stages.group_checks import check_planned
from latentbold.store.description import Description
from latentbold.store.designs import DesignReview
from latentbold.store.folder import Store

log = logging.getLogger("latentbold")


def refuse_mistakes(analysis: Analysis[Any]) -> None:
    """Raise them all as one error. A plan that OUT has already finished is not checked twice."""
    plan, out = analysis.plan, analysis.store.out
    if not plan.behavior or analysis.command == Command.INFER:
        return  # without fits, the steps that check the plan are the first anyway
    held = Description.find(out)
    if held and held.finished and (held.input, held.plan) == (analysis.subject, plan.resolved(out)):
        return
    setups = for_each(partial(setup_of, plan), plan.behavior)
    reader = Proofreader(plan, analysis.source, {setup.name: setup for setup in setups})
    checks: list[Callable[[], None]] = [partial(reader.summary, name) for name in plan.summary]
    checks += [partial(reader.parameter_test, name) for name in plan.parameter_test]
    checks.append(reader.conditions)
    if analysis.command in IMAGING:
        checks += [partial(f, name) for f in (reader.glm, reader.sweep) for name in plan.glm]
    if analysis.command in (Command.CHECK, Command.GROUP) and analysis.is_group:
        checks += [partial(reader.group_test, name) for name in plan.group]
        checks.append(partial(_rehearse_group_checks, analysis, reader))
    for_each(lambda check: check(), checks)


def _rehearse_group_checks(analysis: Analysis[Dataset], reader: Proofreader) -> None:
    """Run those that need no fit, in a scratch folder. Their notes wait for the real step."""
    if (plan := reader.decidable_part()) is None:
        return
    was_disabled, log.disabled = log.disabled, True
    try:
        with tempfile.TemporaryDirectory() as scratch:
            trial = replace(analysis, plan=plan, store=Store(Path(scratch)))
            check_planned(trial, DesignReview(remaining=analysis.participants), None)
    finally:
        log.disabled = was_disabled
