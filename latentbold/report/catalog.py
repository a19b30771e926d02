"""Find the report's sections."""

import importlib
import pkgutil
from types import ModuleType

from latentbold.report import sections


def sections_with(function: str, order: str = "ORDER") -> list[ModuleType]:
    """List the section modules that define this function, in their order."""
    names = (module.name for module in pkgutil.iter_modules(sections.__path__))
    modules = (importlib.import_module(f"{sections.__name__}.{name}") for name in names)
    found = (m for m in modules if hasattr(m, "TITLE") and hasattr(m, function))
    return sorted(found, key=lambda module: getattr(module, order, module.ORDER))
