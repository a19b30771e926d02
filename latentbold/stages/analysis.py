"""What every step is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Generic, Self, TypeVar

from latentbold.core.files import with_neighbours
from latentbold.dataset import Dataset, MapsTable, TrialsTable
from latentbold.geometry.spaces import is_native
from latentbold.plan import Plan
from latentbold.store import history, turns
from latentbold.store.description import Description
from latentbold.store.fingerprint import digest
from latentbold.store.folder import Store
from latentbold.store.ownership import require_own
from latentbold.store.publish import needs_draft

Source = TypeVar("Source", bound=Dataset | TrialsTable | MapsTable, covariant=True)
BEHAVIOUR = "behaviour"


class Command(StrEnum):
    """How far an analysis is to go. The table of steps says which steps each one takes."""

    FIT = "fit"
    CHECK = "check"
    EXPORT = "export"
    PARTICIPANT = "participant"
    GROUP = "group"
    INFER = "infer"


IMAGING = frozenset({Command.CHECK, Command.EXPORT, Command.PARTICIPANT, Command.GROUP})
"""The commands that work from a dataset's runs."""
COMPLETE = frozenset({Command.FIT, Command.GROUP, Command.INFER})
"""The commands that leave OUT finished."""


@dataclass(frozen=True)
class Analysis(Generic[Source]):
    """A command, the plan and input that it runs on, and the folder that it writes.

    Attributes
    ----------
    subject
        What is analysed, as the folder's description says it.
    report
        Whether pages and figures are wanted.
    nprocs
        How many processors its steps share.
    withheld
        Whether a draft is to stay one, for a later command to publish.
    read_from
        The other results folders that it reads, as `whole_sources` gives them.
    """

    command: Command
    plan: Plan
    source: Source
    subject: str
    participants: list[str]
    store: Store
    report: bool
    nprocs: int = 1
    withheld: bool = False
    read_from: dict[Path, int] = field(default_factory=dict)

    @property
    def is_group(self) -> bool:
        """Whether it takes everyone, and they are more than one."""
        return len(self.participants) > 1 and self.participants == self.source.participants

    @property
    def has_group_level(self) -> bool:
        """Whether its maps can go on to group tests, now or in a later run."""
        return len(self.source.participants) > 1 and not is_native(
            getattr(self.source, "space", None)
        )

    @cached_property
    def identity(self) -> str:
        """A digest of the plan and the input. Only jobs that agree on it may share OUT."""
        files = [
            each for path in self.plan.files if path.is_file() for each in with_neighbours(path)
        ]
        places = [str(path.resolve()) for path in self.source.places]
        keys = self.plan.resolved(self.store.out)
        return digest([self.subject, keys, files, places], self.store.hash)

    def require_own_folder(self) -> None:
        """Refuse a folder whose content this analysis would destroy."""
        also = [BEHAVIOUR] if self.command in IMAGING else []
        require_own(self.store.out, self.subject, also)

    @contextmanager
    def turn(self, shared: bool, resumed: bool = False) -> Iterator[Self]:
        """Take a turn at OUT, and give this analysis with the store that it is to work in."""
        out = self.store.out
        with turns.turn(out, self.identity, shared, resumed):
            self.require_own_folder()
            if (held := Description.find(out)) and held.format_version == 1:
                history.adopt(out, held, self.plan)
            store = Store(out, needs_draft(out), shared)
            description = Description.of(self.plan, store.root, self.subject, finished=False)
            description.write(store)
            yield replace(self, store=store)

    def describe(self, finished: bool) -> None:
        """Say in OUT what it holds."""
        out = self.store.out
        description = Description.of(self.plan, out, self.subject, finished)
        description.write(Store(out, shared=self.store.shared))
