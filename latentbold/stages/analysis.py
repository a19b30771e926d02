"""What every step is given."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

from latentbold.core.errors import InputError
from latentbold.dataset import Dataset, MapsTable, TrialsTable
from latentbold.geometry.spaces import is_native
from latentbold.plan import Plan
from latentbold.store import history, names
from latentbold.store.description import DESCRIPTION, Description, write_description
from latentbold.store.folder import Store
from latentbold.store.records import foreign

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
    """

    command: Command
    plan: Plan
    source: Source
    subject: str
    participants: list[str]
    store: Store
    report: bool
    nprocs: int = 1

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

    def require_own_folder(self) -> None:
        """Refuse a folder whose content this analysis would destroy."""
        out = self.store.root
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file. Give a folder for the output.")
        if not (out / DESCRIPTION).exists():
            for name in (names.REPORT, names.METHODS):
                if (out / name).exists():
                    raise foreign(out / name)
            return
        held = Description.read(out).input
        goes_further = held == BEHAVIOUR and self.command in IMAGING
        if held != self.subject and not goes_further and self.store.has_results:
            raise InputError(
                f"{out} holds results for {held}, which a run on {self.subject} would replace. "
                "Choose another output folder."
            )

    def describe(self, finished: bool) -> None:
        """Write the folder's description."""
        out = self.store.root
        if (out / DESCRIPTION).exists() and (held := Description.read(out)).format_version == 1:
            history.adopt(out, held, self.plan)
        description = Description.of(self.plan, out, self.subject, finished)
        Store(out).make(Description.key(), write_description, description)

    def mark_unfinished(self) -> None:
        """Say that the folder is changing, unless its description says so already."""
        out = self.store.root
        held = Description.read(out) if (out / DESCRIPTION).exists() else None
        if held is None or held.finished or held.input != self.subject or held.format_version == 1:
            self.describe(finished=False)
