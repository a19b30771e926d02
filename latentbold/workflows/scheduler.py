"""A Nipype plugin that runs nodes in local processes.

Nipype's own MultiProc polls, and waits for ever when a worker is killed. This one wakes when a
worker answers or dies. It also passes values along the edges in memory, where Nipype pickles each
node and its result to disk, which takes longer than a quick step does.
"""

import importlib
import logging
import signal
import sys
import traceback
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from graphlib import TopologicalSorter
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from nipype import Node
from nipype.pipeline.plugins.base import PluginBase

from latentbold.core.processes import CONTEXT, follow_parent
from latentbold.workflows.progress import Progress
from latentbold.workflows.resources import Resources
from latentbold.workflows.tasks import Outcome

log = logging.getLogger("latentbold")


@dataclass
class _Worker:
    process: Any
    pipe: Connection
    inherited: set[str]
    node: Node | None = None


class LocalPlugin(PluginBase):
    """Keeps the running nodes within the processors and memory given."""

    def __init__(self, resources: Resources) -> None:
        super().__init__()
        self.resources = resources
        self._workers: list[_Worker] = []
        self._outputs: dict[Node, dict[str, Any]] = {}
        self._imported: set[str] = set()

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        """Run every node of an execution graph, but for those that wait for one that failed."""
        self._graph, self._nodes = graph, list(graph)
        order = TopologicalSorter({node: list(graph.predecessors(node)) for node in graph})
        order.prepare()
        ready: list[Node] = []
        try:
            with Progress([node.interface.task for node in graph]) as progress:
                while (ready := [*ready, *order.get_ready()]) or self._busy:
                    ready.sort(key=lambda node: node.interface.task.row)
                    while ready and self._has_room(ready[0]):
                        self._start(ready.pop(0))
                    for node, outcome in self._collect():
                        progress.finish(outcome)
                        if not outcome.problem:
                            self._outputs[node] = outcome.outputs
                            order.done(node)
                    progress.refresh([w.node.interface.task for w in self._workers if w.node])
        finally:
            for worker in self._workers:
                worker.process.kill()
                worker.process.join()

    @property
    def _busy(self) -> list[_Worker]:
        return [worker for worker in self._workers if worker.node]

    def _has_room(self, node: Node) -> bool:
        nodes = [node, *(worker.node for worker in self._workers if worker.node)]
        return len(nodes) == 1 or (
            sum(each.n_procs for each in nodes) <= self.resources.nprocs
            and sum(each.mem_gb for each in nodes) <= self.resources.mem_gb
        )

    def _start(self, node: Node) -> None:
        """Prefer the oldest idle worker, which has imported the most, if it has what we have."""
        wanted = self._imported & {node.interface.task.step.imports}
        worker = next((w for w in self._workers if not w.node and wanted <= w.inherited), None)
        if worker is None:
            ours, theirs = CONTEXT.Pipe()
            process = CONTEXT.Process(
                target=_serve, args=(theirs, self._nodes, log.getEffectiveLevel())
            )
            process.start()
            theirs.close()
            worker = _Worker(process, ours, set(self._imported))
            self._workers.append(worker)
        worker.node = node
        values = {
            port: self._outputs[source][output]
            for source, _, edge in self._graph.in_edges(node, data=True)
            for output, port in edge["connect"]
        }
        if worker.process.is_alive():
            worker.pipe.send((self._nodes.index(node), values))

    def _import_ahead(self) -> None:
        """While one slow step runs alone, import what later ones need for a new worker."""
        if len(self._busy) == 1 < self.resources.nprocs and CONTEXT.get_start_method() == "fork":
            for name in {node.interface.task.step.imports for node in self._nodes} - {None}:
                if name not in sys.modules:
                    importlib.import_module(name)
                    self._imported.add(name)

    def _collect(self) -> list[tuple[Node, Outcome]]:
        """Wait briefly for answers, passing the workers' log records on."""
        answered = wait([worker.pipe for worker in self._busy], timeout=0.2)
        finished = []
        if not answered:
            self._import_ahead()
        for worker in self._busy:
            if worker.pipe not in answered and worker.process.is_alive():
                continue
            try:
                message = worker.pipe.recv() if worker.pipe in answered else _death(worker)
            except (EOFError, ConnectionError):
                message = _death(worker)
            if isinstance(message, logging.LogRecord):
                log.handle(message)
            elif isinstance(message, Outcome):
                finished.append((worker.node, message))
                worker.node = None
            else:
                raise message
        return finished


def _death(worker: _Worker) -> BrokenExecutor:
    worker.process.join()
    code = worker.process.exitcode
    how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
    return BrokenExecutor(
        f"The worker for the step '{worker.node and worker.node.interface.task}' {how}, most "
        "likely because it ran out of memory. Give the job more memory, or lower --nprocs or "
        "--mem-gb, and run the same command again: finished steps are kept."
    )


class _Forward(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        self.queue.send(record)  # type: ignore[attr-defined]


def _serve(pipe: Any, nodes: list[Node], level: int) -> None:
    follow_parent()
    log.handlers, log.propagate = [_Forward(pipe)], False
    log.setLevel(level)
    while True:
        try:
            number, values = pipe.recv()
        except (EOFError, ConnectionError):
            return
        node = nodes[number]
        try:
            folder = Path(node.output_dir())
            folder.mkdir(parents=True)
            answer = node.interface.perform(values, folder)
        except OSError as error:
            answer = error
        except Exception:
            answer = RuntimeError(f"{node.interface.task} failed:\n{traceback.format_exc()}")
        pipe.send(answer)
