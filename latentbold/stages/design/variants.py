"""The designs that a plan calls for, and how their files are named."""

from __future__ import annotations

from dataclasses import dataclass

from latentbold.core.files import label
from latentbold.dataset import Run
from latentbold.dataset.names import stem
from latentbold.plan import Plan


@dataclass(frozen=True)
class Variant:
    """A GLM, at the fitted parameters or at one value of its sweep."""

    glm: str
    parameter: str | None = None
    value: float | None = None

    @property
    def key(self) -> str:
        """What names this variant's steps."""
        return f"{self.glm} at {self.parameter} = {self.value}" if self.parameter else self.glm

    def path(self, runs: list[Run], ending: str, run: Run | None = None, space: bool = True) -> str:
        """Name a file of one run's, or of all the runs', relative to OUT."""
        model = self.glm
        if self.parameter:
            number = repr(self.value).replace(".", "p").replace("-", "m")
            model += f" sweep {self.parameter} {number}"
        start = run.name if run else shared_stem(runs, space)
        folder = runs[0].participant + ("/sweeps" if self.parameter else "")
        return f"{folder}/{start}_model-{label(model)}_{ending}"


def shared_stem(runs: list[Run], space: bool = True) -> str:
    """Start a file name with the entities that all the runs share."""
    entities = {
        key: value
        for key, value in runs[0].entities.items()
        if key != "run" and all(run.entities.get(key) == value for run in runs)
    }
    return stem(entities | ({"space": runs[0].space} if space and runs[0].space else {}))


def variants(plan: Plan) -> list[Variant]:
    """List each GLM, followed by its sweep."""
    return [
        variant
        for name, glm in plan.glm.items()
        for variant in [
            Variant(name),
            *(
                Variant(name, parameter, value)
                for parameter, values in glm.sweep.items()
                for value in dict.fromkeys(values)
            ),
        ]
    ]
