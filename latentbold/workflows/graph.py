"""The table of steps as a Nipype workflow."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from nipype import IdentityInterface, Node, Workflow
from pydantic import PositiveInt

from latentbold.authoring.plans import PlanLike, dataset_plan
from latentbold.core.errors import InputError, combined
from latentbold.core.files import label
from latentbold.core.settings import Several, TextOrInteger
from latentbold.core.validation import checked
from latentbold.dataset import Dataset
from latentbold.stages.analysis import Analysis, Command
from latentbold.stages.inputs import on_dataset
from latentbold.workflows.memory import peak_gb
from latentbold.workflows.nodes import StepInterface
from latentbold.workflows.preflight import refuse_mistakes
from latentbold.workflows.tasks import RECORDS, Task, tasks_of


@checked
def init_latentbold_wf(
    bids: Path | str,
    out: Path | str,
    plan: PlanLike | None = None,
    *,
    level: Literal["participant", "group"] = "group",
    participants: Several[TextOrInteger] = (),
    derivatives: Path | str | None = None,
    report: bool = True,
    nprocs: PositiveInt = 1,
    name: str = "latentbold_wf",
) -> Workflow:
    """Build the workflow that `latentbold.run` runs, to run it alone or within your own.

    The plan and the dataset are checked now, and nothing is written until the workflow runs.
    `nprocs` is the most processors that one node may use.

    Outputs
    -------
    `outputnode` has these files. One that the plan or the level does not make is undefined.

    contrast_maps, variance_maps, maps_table
        Each participant's maps of each t contrast, and the table that says whose they are.
    roi_values, roi_tests, hypotheses
        The tables of regional values, their tests, and the verdicts.
    group_maps, group_tests
        Each voxel-wise test's map of t or F, and the table that lists them in that order.
    parameters, latents, vifs, description, report
        Three more tables, `dataset_description.json` and `report.html`.
    """
    bids, derivatives = Path(bids).absolute(), Path(derivatives).absolute() if derivatives else None
    dataset = Dataset(bids, dataset_plan(bids, plan, derivatives), derivatives)
    analysis, damaged = on_dataset(Command(level), dataset, Path(out), participants, report)
    if not analysis.participants:
        raise InputError("The plan excludes all of these participants, so there is nothing to do.")
    if damaged:
        raise combined(damaged.values())
    refuse_mistakes(analysis)
    return build_workflow(replace(analysis, nprocs=nprocs), math.inf, name, has_turn=False)


def build_workflow(
    analysis: Analysis[Any], mem_gb: float, name: str = "latentbold_wf", has_turn: bool = True
) -> Workflow:
    """Make a node of each task, and an edge of each product that one hands to another.

    Unless the analysis already has its turn at OUT, each node takes one as it runs.
    """
    tasks = tasks_of(analysis)
    counts = Counter(task.row for task in tasks)
    offered = [file for task in tasks for file in task.files]
    outputnode = Node(IdentityInterface(offered, mandatory_inputs=False), "outputnode")
    nodes: dict[Task, Node] = {}
    edges = []
    for task, inputs in tasks.items():
        ports: dict[str, str | list[str]] = {}
        links: list[tuple[Task, str, str]] = []
        for key, given in inputs.items():
            sources = given if isinstance(given, list) else [given]
            names = [f"{key}_{n}" for n in range(len(given))] if isinstance(given, list) else [key]
            ports[key] = names if isinstance(given, list) else key
            links += [
                (source, RECORDS if key == RECORDS else source.product, port)
                for source, port in zip(sources, names, strict=True)
            ]
        threads, memory = _size(analysis, task, counts[task.row], mem_gb)
        interface = StepInterface(analysis, task, ports, threads, has_turn)
        node = nodes[task] = Node(
            interface, _name(task, len(nodes)), n_procs=threads, mem_gb=memory
        )
        edges += [(nodes[source], node, [(output, port)]) for source, output, port in links]
        if task.files:
            edges.append((node, outputnode, [(file, file) for file in task.files]))
    workflow = Workflow(name)
    workflow.connect(edges)
    return workflow


def _size(analysis: Analysis[Any], task: Task, count: int, mem_gb: float) -> tuple[int, float]:
    """Share the processors among a step's tasks. Where memory is short, a task gets one thread."""
    threads = 1 if task.step.quick else max(1, analysis.nprocs // count)
    memory = peak_gb(task.step, analysis, task.item, threads)
    if threads > 1 and memory > mem_gb:
        return 1, peak_gb(task.step, analysis, task.item, 1)
    return threads, memory


def _name(task: Task, number: int) -> str:
    """Name a node after its step and item. The number keeps items with one label apart."""
    title = task.step.title.lower().replace(" ", "_").replace("-", "_")
    return title if task.item is None else f"{title}_{label(str(task.item))[:60]}_{number}"
