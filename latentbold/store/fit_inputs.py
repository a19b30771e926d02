"""What a fit is made from, in a form that can be hashed without reading the trials."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from latentbold.behavior.data.coding import Coding
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import Trials
from latentbold.behavior.settings import Method
from latentbold.core.errors import for_each
from latentbold.dataset.sources import EventSource

if TYPE_CHECKING:
    from latentbold.behavior.data.sample import Sample


@dataclass(frozen=True)
class FitInputs:
    """All that a fit is made from. `derived` has the derived columns that it reads."""

    setup: Setup
    method: Method
    groups: dict[str, str] | None
    seed: int
    derived: dict[str, str]
    events: dict[str, EventSource]
    _read: dict[str, Trials] = field(default_factory=dict, compare=False)

    def of(self, participants: list[str]) -> "FitInputs":
        """The inputs of only these participants."""
        return replace(self, events={name: self.events[name] for name in participants})

    def trials(self) -> dict[str, Trials]:
        """Read the trials, and report every participant's problem at once."""
        unread = [name for name in self.events if name not in self._read]
        read = for_each(lambda name: Trials(self.events[name].read(), self.setup), unread)
        self._read.update(zip(unread, read, strict=True))
        return {name: self._read[name] for name in self.events}

    def sample(self, coding: Coding) -> "Sample":
        """Encode the trials for the compiled model."""
        from latentbold.behavior.data.sample import Sample

        return Sample(self.trials(), self.setup, coding)
