"""The Nipype interface of a task."""

import pickle
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nipype.interfaces.base import DynamicTraitedSpec, SimpleInterface
from nipype.interfaces.io import add_traits

from latentbold.stages.analysis import Analysis
from latentbold.workflows.tasks import RECORDS, Outcome, Task, perform

OUTCOME = "outcome.pickle"


class StepInterface(SimpleInterface):
    """Performs a task. The store decides what is current, so Nipype's own cache is not used.

    Its outputs are the file of the saved product, any files for the `outputnode`, and
    the `records` that the task visited.

    Parameters
    ----------
    ports
        For each of the task's inputs, the Nipype input that carries it, or a list of them.
    """

    input_spec = output_spec = DynamicTraitedSpec
    _always_run = True

    def __init__(
        self,
        analysis: Analysis[Any],
        task: Task,
        ports: dict[str, str | list[str]],
        threads: int,
        has_turn: bool,
    ) -> None:
        super().__init__()
        self.analysis, self.task, self.ports, self.threads = analysis, task, ports, threads
        self.has_turn = has_turn
        for port in ports.values():
            add_traits(self.inputs, port if isinstance(port, list) else [port])

    def perform(self, values: Mapping[str, Any], folder: Path) -> Outcome:
        """Perform the task with these values of its Nipype inputs, saving into `folder`."""
        inputs = {
            name: [values[each] for each in port] if isinstance(port, list) else values[port]
            for name, port in self.ports.items()
        }
        turn = self.analysis.turn(shared=True, resumed=bool(inputs))
        with nullcontext(self.analysis) if self.has_turn else turn as analysis:
            outcome = perform(analysis, self.task, inputs, self.threads, folder)
        (folder / OUTCOME).write_bytes(pickle.dumps(outcome))  # Nipype keeps only an error's text
        return outcome

    def _outputs(self) -> Any:
        return add_traits(super()._outputs(), [self.task.product, *self.task.files, RECORDS])

    def _run_interface(self, runtime: Any) -> Any:
        outcome = self.perform(self.inputs.trait_get(), Path(runtime.cwd))
        if outcome.problem:
            raise outcome.problem
        self._results = outcome.outputs
        return runtime
