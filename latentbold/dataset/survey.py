"""Look over a dataset for which there is no plan yet."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from latentbold.core.errors import InputError, listing
from latentbold.core.files import natural
from latentbold.dataset import names
from latentbold.dataset.bids import Dataset
from latentbold.dataset.run import Run
from latentbold.plan import make_plan
from latentbold.tables.columns import as_text, stack

MOST_LEVELS = 200


@dataclass
class Survey:
    """Fills in whatever a `[data]` section leaves open, and says what it chose.

    Attributes
    ----------
    remarks
        By key of `data`, the reason for a choice and its alternatives.
    """

    root: Path
    preprocessed: Path | None
    data: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)

    @property
    def dataset(self) -> Dataset:
        """The dataset, as the choices so far select from it."""
        return Dataset(self.root, make_plan({"data": self.data}), self.preprocessed)

    def choose(self) -> list[Run]:
        """Choose the task, sessions and version, exclude whoever lacks images; list the runs."""
        tasks = self.dataset.tasks
        if "task" not in self.data:
            self.data["task"] = tasks[0]
            if len(tasks) > 1:
                self.remarks["task"] = f"Chosen from these tasks: {listing(tasks)}."
        dataset = self.dataset
        files = [f for p in dataset.participants for f in names.participant_files(self.root, p)]
        of_task = [file for file in files if file.entities.get("task") == dataset.task]
        sessions = {file.entities["ses"] for file in of_task if "ses" in file.entities}
        if len(sessions) > 1 and "session" not in self.data:
            self.data["session"] = sorted(sessions, key=natural)
            self.remarks["session"] = "These are combined. Check their order, or keep just one."
        if not dataset.has_derivatives and self.preprocessed is None:
            self.remarks["task"] = "No preprocessed images were found: run fMRIPrep, then check."
            return []
        self._choose_version()
        return self._exclude_incomplete()

    def _choose_version(self) -> None:
        dataset = self.dataset
        images: list[names.File] = []
        for participant in dataset.participants if dataset.preprocessed else []:
            with suppress(InputError):
                images += dataset.images(participant)
        images = images or dataset.images(dataset.participants[0])
        for key in names.VERSIONS:
            counts = Counter(image.entities.get(key, "none") for image in images)
            best = min(
                counts, key=lambda value: (not value.startswith("MNI"), -counts[value], value)
            )
            images = [image for image in images if image.entities.get(key, "none") == best]
            if key == "space":
                self.data["space"] = best
            elif len(counts) > 1:
                self.data.setdefault("filter", {})[key] = best
            if len(counts) > 1:
                remark = f"Chosen from these values of {key}: {listing(sorted(counts))}."
                self.remarks["space" if key == "space" else "filter"] = remark

    def _exclude_incomplete(self) -> list[Run]:
        dataset = self.dataset
        lacking = [entry for p in dataset.participants for entry in dataset.without_images(p)]
        if lacking:
            self.data["exclude"] = [*self.data.get("exclude", []), *lacking]
            self.remarks["exclude"] = f"No preprocessed images were found for {listing(lacking)}."
        dataset = self.dataset
        return [run for participant in dataset.participants for run in dataset.runs(participant)]

    @cached_property
    def events(self) -> pd.DataFrame:
        """Everyone's events."""
        dataset = self.dataset
        return stack([dataset.events(participant) for participant in dataset.participants])


def levels(table: pd.DataFrame) -> dict[str, list[str]]:
    """List each column's distinct values, where they are few enough to be categories."""
    found = {name: as_text(table[name].dropna().drop_duplicates()) for name in table}
    return {
        name: sorted(values, key=natural) if len(values) <= MOST_LEVELS else []
        for name, values in found.items()
    }
