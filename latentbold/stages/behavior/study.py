"""A study's trials as the behavioural stages see them, each read at most once."""

from functools import cache, cached_property
from pathlib import Path
from typing import Any

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.modeling.registry import find_model
from latentbold.behavior.modeling.source import fingerprint
from latentbold.behavior.settings import FitOptions
from latentbold.core.errors import for_each
from latentbold.dataset.behavior_store import stored_name
from latentbold.stages.analysis import Analysis
from latentbold.tables.columns import as_text, column
from latentbold.tables.syntax import derived_from


class Study:
    """Reads events, and says what a fit depends on without reading them."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.plan, self.results = analysis, analysis.plan, analysis.results
        self.events = cache(analysis.behavior.events)
        self.settings = cache(self._settings)
        self.content = cache(self._content)
        self._hash = cache(self.results.hashes)
        self._trials = cache(lambda fit, name: Trials(self.events(name), self.settings(fit)))

    @cached_property
    def everyone(self) -> list[str]:
        """All whom the plan includes."""
        return self.analysis.behavior.participants

    def trials(self, fit: str, participants: list[str]) -> dict[str, Trials]:
        """Read a fit's inputs, and report every participant's problem at once."""
        read = for_each(lambda name: self._trials(fit, name), participants)
        return dict(zip(participants, read, strict=True))

    def recipe(self, fit: str) -> list[Any]:
        """Describe a fit apart from its data."""
        setup = self.settings(fit)
        keys = self.plan.behavior[fit].model_dump(exclude={"file"})
        derived = derived_from(setup.columns_used, self.plan.columns)
        return [fingerprint(setup.model), keys, derived, self.plan.data.trial]

    def survey(self, fit: str) -> dict[str, Any]:
        """Return what the last survey of a fit's trials found: their `coding`, and `notes`."""
        record = self.results.record(f"behavior survey {fit}")
        if record is None:
            raise RuntimeError(f"The fit '{fit}' has not been run")
        return record.facts

    def coding(self, fit: str) -> Coding:
        """Return what all participants' trials share."""
        return Coding(**self.survey(fit)["coding"])

    def files(self, fit: str, participants: list[str]) -> dict[str, Path]:
        """Return the files that hold these participants' fits."""
        return {who: self.results.root / stored_name(self.plan, who, fit) for who in participants}

    def population(self, fit: str) -> list[dict[str, Any]]:
        """Return the rows of a hierarchical fit's priors."""
        hierarchical = self.plan.behavior[fit].method == "hierarchical"
        record = self.results.record(f"behavior fit {fit}")
        return record.facts["population"] if record and hierarchical else []

    def groups(self, fit: str) -> dict[str, Any] | None:
        """Give each participant the level of `prior_by`, where it applies."""
        section = self.plan.behavior[fit]
        if section.method != "hierarchical" or section.prior_by in (None, "none"):
            return None
        table = self.analysis.behavior.participant_table
        cells = as_text(column(table, str(section.prior_by)))
        levels = dict(zip(table["participant_id"], cells, strict=True))
        return {name: levels.get(name) for name in self.everyone}

    def _settings(self, fit: str) -> Setup:
        section = self.plan.behavior[fit]
        keys = dict(section.part(FitOptions))
        return Setup.of(find_model(section.address), name=fit, **keys)

    def _content(self, participant: str) -> list[Any]:
        """Identify a participant's events. A file's name counts, since it numbers the run."""
        files = self.analysis.behavior.event_files(participant)
        return [participant, [(path.name, self._hash(path)) for path in files]]
