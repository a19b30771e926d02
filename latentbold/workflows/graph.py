"""Which stages each command runs, and what each waits for."""

from typing import Literal

from latentbold.stages import first_level, group
from latentbold.stages.analysis import Analysis
from latentbold.workflows.nodes import Builder, Node, Task, Workflow
from latentbold.workflows.resources import Resources

Goal = Literal["fit", "check", "export", "participant", "group", "infer"]
FIRST_LEVEL = "First level"


def init_latentbold_wf(
    analysis: Analysis, goal: Goal, participants: list[str], resources: Resources
) -> Workflow:
    """Build the workflow that takes these participants as far as the goal."""
    graph = _Graph(analysis, participants, resources)
    last: list[Node] = []
    if goal != "infer" and analysis.plan.behavior:
        last = graph.whole("behavior.fit", "Behaviour", last, participants=participants)
    if analysis.imaging:
        last = graph.designs(last)
    if goal == "export":
        graph.add(Task("review.export", "Export", {"participants": participants}), last)
    elif goal == "participant":
        last = [graph.add(Task("review.verify", "Checks", {"participants": participants}), last)]
    else:
        last = graph.whole("review.review", "Summaries and checks", last, participants=participants)
    if goal in ("participant", "group"):
        last = graph.first_levels(last)
    if goal in ("group", "infer"):
        graph.group_tests(last)
    return graph.workflow


def init_report_wf(
    analysis: Analysis, goal: Goal, participants: list[str], resources: Resources
) -> Workflow:
    """Build the workflow that draws what the output folder holds."""
    graph = _Graph(analysis, participants, resources)
    arguments = {"participants": participants}
    last = (
        graph.whole("report.quality", "Quality pages", [], **arguments) if analysis.imaging else []
    )
    if goal != "participant":
        graph.whole("report.report", "Report", last, **arguments)
    return graph.workflow


class _Graph(Builder):
    def __init__(self, analysis: Analysis, participants: list[str], resources: Resources) -> None:
        super().__init__(analysis)
        self.analysis = analysis
        self.participants = participants
        self.nprocs, self.mem_gb = resources.nprocs, resources.mem_gb

    def whole(self, stage: str, phase: str, after: list[Node], **arguments: object) -> list[Node]:
        """Add a stage that has all the processors to itself."""
        task = Task(stage, phase, arguments | {"threads": self.nprocs})
        return [self.add(task, after, self.nprocs)]

    def designs(self, after: list[Node]) -> list[Node]:
        """Share the designs among the processors; one participant's is too quick for a node."""
        count = min(self.nprocs, len(self.participants))
        shares = [{"participants": self.participants[start::count]} for start in range(count)]
        return [self.add(Task("review.designs", "Designs", share), after) for share in shares]

    def first_levels(self, after: list[Node]) -> list[Node]:
        idle = self.participants if len(self.participants) < self.nprocs else []
        tasks = (Task("first_level.fingerprint", "Hashes", {"participant": p}, p) for p in idle)
        early = {task.subject: [self.add(task, [])] for task in tasks}
        return [self._first_level(p, after + early.get(p, [])) for p in self.participants]

    def _first_level(self, participant: str, after: list[Node]) -> Node:
        """More threads hold more runs at once, so take one where memory is short."""
        threads = max(1, self.nprocs // len(self.participants))
        memory = first_level.memory_gb(self.analysis, participant, threads)
        if threads > 1 and memory > self.mem_gb:
            threads, memory = 1, first_level.memory_gb(self.analysis, participant, 1)
        arguments = {"participant": participant, "threads": threads}
        task = Task("first_level.fit", FIRST_LEVEL, arguments, participant)
        return self.add(task, after, threads, memory)

    def group_tests(self, after: list[Node]) -> list[Node]:
        if self.analysis.bids:
            everyone = {"participants": self.participants}
            after = [self.add(Task("review.collect", "Index of maps", everyone), after)]
            if len(self.participants) == 1:
                return after
        units = group.tests(self.analysis)
        threads = max(1, self.nprocs // max(1, len(units)))
        tasks = [
            Task("group.run_test", "Group tests", {"unit": unit, "threads": threads}, unit)
            for unit in units
        ]
        tests = [self.add(task, after, threads, mem_gb=0.8) for task in tasks]
        return self.whole("group.finish", "Regions and hypotheses", tests or after)
