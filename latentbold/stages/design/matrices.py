"""Build, check and write one GLM's designs for one participant."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latentbold.core import limits
from latentbold.core.errors import InputError, listing
from latentbold.dataset import Run, Step
from latentbold.dataset.names import stem
from latentbold.regressors import (
    concatenated,
    design_matrix,
    frame_times,
    nuisance_regressors,
    task_regressors,
    variance_inflation,
)
from latentbold.regressors.events import spread
from latentbold.regressors.names import modulated
from latentbold.stages.design import absences
from latentbold.stages.design.events import Selector, columns_used, matches
from latentbold.stages.design.sources import Sources
from latentbold.stages.design.variants import Variant
from latentbold.stats.estimability import Estimability, Pooling, Weights
from latentbold.tables.text import guard

FEWEST_DOF = 5


class Design:
    """A variant's trials and design matrices, one a run."""

    def __init__(self, sources: Sources, runs: list[Run], variant: Variant) -> None:
        self.sources, self.runs, self.variant = sources, runs, variant
        self.glm = glm = sources.analysis.plan.glm[variant.glm]
        self.concatenate = glm.runs == "concatenate"
        latents = {fit: sources.latents(fit) for fit in glm.behavior}
        if variant.parameter is not None and variant.value is not None:
            fits, parameter = glm.swept(variant.parameter)
            latents |= {fit: sources.latents(fit, {parameter: variant.value}) for fit in fits}
        self.table = sources.joined(latents, columns_used(glm))
        selector = Selector(sources, runs, glm, self.table)
        self.events, self.notes = selector.events, selector.notes
        self.times = [frame_times(sources.header(r).n_volumes, r.t_r, r.start_time) for r in runs]
        self.unmatched = set(glm.confounds)
        tasks = task_regressors(self.events, self.times, glm.hrf, glm.fir_delays, self.concatenate)
        self.matrices = [
            design_matrix(task, self._nuisance(run)) for task, run in zip(tasks, runs, strict=True)
        ]
        self.task = [n for n in glm.regressors() if any(n in task for task in tasks)]

    def _confounds(self, run: Run) -> pd.DataFrame:
        return self.sources.confounds(run, bool(self.glm.confounds or self.glm.censor_fd))

    def _nuisance(self, run: Run) -> pd.DataFrame:
        glm, table = self.glm, self._confounds(run)
        if "compcor" in glm.confounds:  # older versions name the separate masks' components alike
            described = run.read_confounds_sidecar().items()
            apart = [
                k for k, v in described if isinstance(v, dict) and v.get("Mask") in ("CSF", "WM")
            ]
            table = table.drop(columns=[k for k in apart if k.startswith("a_")], errors="ignore")
        found = nuisance_regressors(
            table, run.t_r, glm.confounds, glm.high_pass_seconds, glm.censor_fd
        )
        self.unmatched -= set(found.matched)
        for text in found.notes:
            self.notes.add(run, text)
        if found.columns.shape[1] > limits.REGRESSORS:
            raise InputError(
                f"{run.name} has over {limits.REGRESSORS:,} nuisance columns, the limit."
            )
        return found.columns

    def write(self, step: Step) -> None:
        """Check that the contrasts can be estimated, then record all that later steps need."""
        others = dict.fromkeys(name for matrix in self.matrices for name in matrix.columns)
        contrasts = self.glm.contrast_weights(list(others))
        for name in self.glm.optional_contrasts:
            if lacking := [key for row in contrasts[name] for key in row if key not in others]:
                del contrasts[name]
                about = f"{self.sources.participant} has no map for {self.variant.key}.{name}"
                step.note(f"{about}: {self._why_absent(lacking[0])}", warn=True)
        poolings = self._estimability(contrasts)
        stacked = self.concatenate and len(self.runs) > 1
        if stacked:
            files = {self.variant.path(self.runs, "design.tsv", space=False): self._stacked}
        else:
            names = (self.variant.path(self.runs, "design.tsv", run) for run in self.runs)
            files = dict(zip(names, self.matrices, strict=True))
        for name, matrix in files.items():
            step.file(name, _table(matrix))
        step.facts.update(
            files=list(files),
            task=self.task,
            contrasts=contrasts,
            runs=[self._describe(index) for index in range(len(self.runs))],
            modulator_sd={name: self._modulator_sd(rows) for name, rows in contrasts.items()},
        )
        if self.variant.parameter is None:
            step.facts.update(vif=self._vifs(contrasts, poolings), absent=self._absent())
            self._note(step, poolings)

    def _describe(self, index: int) -> dict[str, Any]:
        run = self.runs[index]
        return {
            "number": run.number,
            "columns": list(self.matrices[index].columns),
            "n_volumes": len(self.times[index]),
            "t_r": run.t_r,
            "first_frame": float(self.times[index][0]),
            "start_time": run.start_time,
        }

    @cached_property
    def _stacked(self) -> pd.DataFrame:
        return concatenated(self.matrices, self.task, [f"run{run.number}" for run in self.runs])

    def _estimability(self, contrasts: Mapping[str, Weights]) -> list[Pooling]:
        space = Estimability(self.matrices, self.task if self.concatenate else ())
        for run, own, matrix in zip(self.runs, space.runs, self.matrices, strict=True):
            if own.dof < FEWEST_DOF:
                raise InputError(
                    f"{run.name} has {len(matrix)} volumes for {matrix.shape[1]} regressors, which "
                    "leaves too few to estimate the noise. Use fewer confounds or censor less, "
                    "or leave the run out with [exclusions] or data.exclude."
                )
        for contrast, rows in contrasts.items():
            for name in (key for row in rows for key in row if key not in space.scale):
                raise InputError(
                    f"the contrast '{contrast}' needs '{name}', which no run has: "
                    f"{self._why_absent(name)} Change the contrast, list it under the GLM's "
                    "optional_contrasts, or add the participant to data.exclude."
                )
        return space.plan(contrasts)

    def _why_absent(self, regressor: str) -> str:
        name = max((key for key in self.glm.events if regressor.startswith(key)), key=len)
        selections = [wheres for wheres, *_ in self.glm.events[name].selections(name)]
        if not any(matches(self.table, wheres).any() for wheres in selections):
            return absences.no_row(self.table, selections[0])
        told = [text for text, _ in self.notes.runs if f"'{name}'" in text]
        return " ".join(told) or "its trials leave no trace within the runs."

    def _vifs(self, contrasts: Mapping[str, Weights], poolings: list[Pooling]) -> list[list[Any]]:
        tables: dict[int | None, pd.DataFrame] = {}
        apart = self.concatenate and len(self.runs) > 1
        for run, matrix in [] if apart else zip(self.runs, self.matrices, strict=True):
            tables[run.number] = variance_inflation(matrix, self.task, contrasts)
        spanning = {key: contrasts[key] for p in poolings if p.how != "runs" for key in p.contrasts}
        if len(self.runs) > 1 and (apart or spanning):
            lengths = [len(matrix) for matrix in self.matrices]
            regressors = self.task if apart else []
            tables[None] = variance_inflation(self._stacked, regressors, spanning, lengths)
        return [[run, *row] for run, table in tables.items() for row in table.to_numpy().tolist()]

    def _modulator_sd(self, rows: Weights) -> float | None:
        """Give the SD of the one modulator that a contrast is about, in its own units."""
        owners = {modulated(e.name, key): (e, key) for e in self.events for key in e.modulators}
        used = [owners[name] for name in rows[0] if name in owners]
        if len(rows) > 1 or len(used) < len(rows[0]) or len({key for _, key in used}) > 1:
            return None
        return spread(np.concatenate([e.deviations(key, self.concatenate) for e, key in used]))

    def _absent(self) -> absences.Absences:
        name = self.variant.glm
        available = list(self._confounds(self.runs[0]).columns)
        patterns = absences.absent_confounds(name, sorted(self.unmatched), available)
        return absences.absent_rows(name, self.glm, self.table) | patterns

    def _note(self, step: Step, poolings: list[Pooling]) -> None:
        for index, run in enumerate(self.runs):
            unused = [key for p in poolings if index not in p.shares for key in p.contrasts]
            if unused:
                self.notes.add(run, f"adds nothing to the contrast(s) {listing(unused)}.", True)
        about = f"{self.sources.participant} (GLM {self.variant.glm})"
        step.facts["routine"] = []
        for (text, warn), runs in self.notes.runs.items():
            if len(runs) < len(self.runs) or warn:
                step.note(f"{_run_names(runs)} (GLM {self.variant.glm}): {text}", warn)
            else:  # told once for all participants, and on each one's page
                step.facts["routine"].append(text)
        if self.notes.gaps:
            step.note(
                f"{about}: trials with n/a keep their event and add nothing to "
                f"{listing(f'{name} ({count} n/a)' for name, count in self.notes.gaps.items())}."
            )
        if spanning := [key for p in poolings if p.how == "regressors" for key in p.contrasts]:
            step.note(
                f"{about}: no run alone can estimate {listing(spanning)}, so the regressors were "
                "each combined over runs and then contrasted."
            )
        for event in self.events if self.glm.orthogonalize else ():
            names = [event.name, *(modulated(event.name, key) for key in event.modulators)]
            for index, name in enumerate(names[1:], start=1):
                step.note(
                    f"{about}: what {listing(names[:index])} explain was removed from {name}."
                )


def _run_names(runs: list[Run]) -> str:
    """Name runs without repeating what they share: `sub-01_task-a_run-1, run-3`."""
    first, *others = runs
    ends = (
        stem(dict(p for p in run.entities.items() if p not in first.entities.items()))
        for run in others
    )
    return listing([first.name, *ends])


def _table(matrix: pd.DataFrame) -> str:
    """Format numbers several times faster than a general table writer can."""
    stream = io.StringIO()
    csv.writer(stream, delimiter="\t", lineterminator="\n").writerow(map(guard, matrix.columns))
    for rows in np.array_split(matrix.to_numpy(), len(matrix) // 50 + 1):
        filled = rows.any(axis=0)
        line = "\t".join(np.where(filled, "%.15g", "0").tolist()) + "\n"
        stream.write((line * len(rows)) % tuple(rows[:, filled].ravel().tolist()))
    return stream.getvalue()


def read_designs(root: Path, facts: Mapping[str, Any]) -> list[pd.DataFrame]:
    """Read back what `Design.write` wrote, one matrix a run."""
    tables = [pd.read_csv(root / name, sep="\t", dtype=float).to_numpy() for name in facts["files"]]
    runs = facts["runs"]
    if len(tables) < len(runs):
        (stacked,), tables = tables, []
        task = {name: index for index, name in enumerate(facts["task"])}
        row, own = 0, len(task)
        for run in runs:
            shared = [task[name] for name in run["columns"] if name in task]
            others = range(own, own := own + len(run["columns"]) - len(shared))
            tables.append(stacked[row : (row := row + run["n_volumes"]), [*shared, *others]])
    return [pd.DataFrame(t, columns=run["columns"]) for t, run in zip(tables, runs, strict=True)]
