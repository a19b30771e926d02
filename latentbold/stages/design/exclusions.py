"""Apply the plan's rules on motion and missed trials. They act on the imaging alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError
from latentbold.dataset import Run, Step
from latentbold.regressors.confounds import measure
from latentbold.regressors.settings import Limits
from latentbold.stages.design.sources import Sources
from latentbold.stages.design.variants import shared_stem
from latentbold.tables.columns import TRIAL_KEY, find_column, numbers

STEP = "exclusions"
COLUMNS = ["participant_id", "run", "rule", "value", "limit"]
FD = "framewise_displacement"
Measures = dict[str, np.ndarray]


def remaining(sources: Sources) -> list[Run]:
    """Bring a participant's exclusions up to date, and give the runs that remain, if any."""
    analysis, runs = sources.analysis, sources.runs
    rules = analysis.plan.exclusions
    counts_missed = rules.run.missed is not None or rules.participant.missed is not None
    fit = _fit(sources) if counts_missed else None
    with analysis.results.step(
        STEP,
        sources.participant,
        rules=rules,
        runs=[[run.name, run.number, run.confounds, run.t_r, run.notes] for run in runs],
        headers=[sources.header(run) for run in runs],
        events=sources.event_inputs([fit] if fit else []) if counts_missed else None,
    ) as step:
        if not step.current:
            missed = _missed(sources, fit) if counts_missed else {}
            measures = {run.number: _measures(sources, run, missed) for run in runs}
            _decide(sources, measures, step)
            _record(sources, measures, step)
    return [run for run in runs if run.number in step.facts["kept"]]


def _fit(sources: Sources) -> str | None:
    plan = sources.analysis.plan
    if plan.exclusions.behavior or not find_column(sources.events, "missed"):
        if not plan.behavior:
            raise InputError(
                "[exclusions] limits missed trials, but nothing tells which they are. Add a fit, "
                'or a column such as missed = "missing(choice)" under [columns].'
            )
        return plan.exclusions.behavior or next(iter(plan.behavior))
    return None


def _missed(sources: Sources, fit: str | None) -> dict[int, np.ndarray]:
    """Tell, for each trial of each run, whether it was missed."""
    events = sources.events
    if fit:
        latents = sources.latents(fit)
        flags = latents["missed"].to_numpy(float)
        known = latents.drop(columns="missed").notna().any(axis=1).to_numpy() | (flags > 0)
        flags = np.where(known, flags, np.nan)
    else:
        flags = numbers(events, "missed")
    keys = [events["run"].to_numpy(), events[TRIAL_KEY].to_numpy()]
    trials = pd.Series(np.where(keys[1] < 0, np.nan, flags)).groupby(keys).max().dropna() > 0
    return {int(str(number)): own.to_numpy() for number, own in trials.groupby(level=0)}


def _measures(sources: Sources, run: Run, missed: dict[int, np.ndarray]) -> Measures:
    rules = sources.analysis.plan.exclusions
    needed = any(
        limit is not None and rule != "missed" for rule, limit in [*rules.run, *rules.participant]
    )
    table = sources.confounds(run, needed)
    fd = np.empty(0)
    if needed:
        fd = measure(table, FD)[1:]
    elif find_column(table, FD):  # only for the report, so gaps in it do not matter
        fd = pd.to_numeric(table[FD], errors="coerce").to_numpy(float)[1:]
    return {"fd": fd, "missed": missed.get(run.number, np.empty(0))}


def _broken(limits: Limits, measures: Measures, threshold: float) -> Iterator[list[Any]]:
    fd, missed = measures["fd"], measures["missed"]
    values = {"missed": missed.mean()} if len(missed) else {}
    if len(fd):
        values |= {"mean_fd": fd.mean(), "max_fd": fd.max(), "high_motion": np.mean(fd > threshold)}
    for rule, limit in limits:
        if limit is not None and values.get(rule, 0) > limit + 1e-12:
            yield [rule, float(values[rule]), limit]


def _decide(sources: Sources, measures: dict[int, Measures], step: Step) -> None:
    rules = sources.analysis.plan.exclusions
    rows = [
        [number, *broken]
        for number, own in measures.items()
        for broken in _broken(rules.run, own, rules.fd_threshold)
    ]
    kept = [number for number in measures if number not in {row[0] for row in rows}]
    if len(kept) < rules.min_runs:
        rows.append([None, "min_runs", len(kept), rules.min_runs])
    else:
        pooled = {k: np.concatenate([measures[n][k] for n in kept]) for k in ("fd", "missed")}
        rows += [[None, *row] for row in _broken(rules.participant, pooled, rules.fd_threshold)]
    names = {run.number: run.name for run in sources.runs}
    for number, rule, value, limit in rows:
        step.note(
            f"{names.get(number, sources.participant)} is left out of the imaging analysis by the "
            f"rule {rule}: {value:.3g} against a limit of {limit:g}.",
            warn=True,
        )
    step.facts.update(rows=rows, kept=[] if any(row[0] is None for row in rows) else kept)


def _record(sources: Sources, measures: dict[int, Measures], step: Step) -> None:
    """Keep the motion for the quality page, and tell of doubts about the runs' timing."""
    motion = [
        pd.DataFrame({"run": number, "volume": np.arange(len(own["fd"])) + 1, FD: own["fd"]})
        for number, own in measures.items()
        if len(own["fd"])
    ]
    if motion:
        name = f"{sources.participant}/{shared_stem(sources.runs, space=False)}_motion.tsv"
        step.table(name, pd.concat(motion))
        step.facts["motion"] = name
    for run in sources.runs:
        for text in run.notes:
            step.note(text, warn=True)
        if abs((stated := sources.header(run).t_r) - run.t_r) > 1e-3:
            step.note(
                f"The header of {run.bold.name} gives a TR of {stated:g} s; used {run.t_r:g} s "
                "from the sidecar.",
                warn=True,
            )
