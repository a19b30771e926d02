"""Find a template: a folder here with a plan, a task simulator and the effects to plant."""

import importlib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from latentbold.core.errors import unknown

FOLDER = Path(__file__).parent
PLAN = "latentbold.toml"


@dataclass(frozen=True)
class Template:
    """A study that can be simulated, and whose plan fits a lab's own dataset."""

    name: str

    def __post_init__(self) -> None:
        names = sorted(path.parent.name for path in FOLDER.glob(f"*/{PLAN}"))
        if self.name not in names:
            raise unknown("template", self.name, names)

    def text(self, file: str) -> str:
        """Read one of the template's files."""
        return (FOLDER / self.name / file).read_text(encoding="utf-8")

    @property
    def simulation(self) -> dict[str, Any]:
        """What to plant, and the stand-ins for images that a real study's user supplies."""
        return tomllib.loads(self.text("simulation.toml"))

    @property
    def task(self) -> ModuleType:
        """The task simulator, with `simulate`, `screens`, `TR`, `VOLUMES` and `RUNS`."""
        return importlib.import_module(f"{__package__}.{self.name}.task")

    def signatures(self) -> ModuleType:
        """Import the study's own behavioural `signature` and `tests`."""
        self.require_signatures()
        return importlib.import_module(f"{__package__}.{self.name}.signatures")

    def require_signatures(self) -> None:
        """Refuse a template that has no behavioural tests of its own."""
        names = sorted(path.parent.name for path in FOLDER.glob("*/signatures.py"))
        if self.name not in names:
            raise unknown("template with behavioural tests named", self.name, names)
