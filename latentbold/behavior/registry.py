"""Find a model by its name, among ours or in a user's file."""

import functools
import importlib
import pkgutil
import sys
from pathlib import Path
from types import ModuleType

from latentbold.behavior import models
from latentbold.behavior.modeling.definition import Model
from latentbold.behavior.modeling.diagnosis import in_file
from latentbold.core.errors import InputError, unknown


@functools.cache
def builtin_models() -> dict[str, Model]:
    """Return the built-in models by name."""
    found: dict[str, Model] = {}
    for entry in pkgutil.iter_modules(models.__path__):
        module = importlib.import_module(f"{models.__name__}.{entry.name}")
        found |= {m.name: m for m in vars(module).values() if isinstance(m, Model)}
    return dict(sorted(found.items()))


def find_model(name: str | Model, folder: Path | str = ".") -> Model:
    """Return a built-in model, or with ``"my_models.py:name"`` one from a file, which is run.

    Parameters
    ----------
    name
        The model's name.
    folder
        What a relative path is relative to.
    """
    if isinstance(name, Model):
        return name
    file, colon, member = name.rpartition(":")
    if not colon and name in builtin_models():
        return builtin_models()[name]
    if not colon and name.endswith(".py"):
        raise InputError(f"Name the model in the file as well: {name}:my_model.")
    if not colon:
        raise unknown("model", name, builtin_models(), "the built-in models")
    path = Path(folder, file).absolute()
    if not path.is_file():
        raise InputError(f"The model file {path} does not exist.")
    members = _run(path)
    found = {key: value for key, value in members.items() if isinstance(value, Model)}
    if member in found:
        return found[member]
    if member in members:
        raise InputError(f"{path}: {member} is not a model. Put @model(...) above its definition.")
    raise unknown("model", member, found, str(path))


def _run(path: Path) -> dict[str, object]:
    """Run a file afresh, with its neighbours importable, and leave no bytecode beside it."""
    module = ModuleType(f"latentbold_model_{path.stem}")
    module.__file__ = str(path)
    before, quiet = set(sys.modules), sys.dont_write_bytecode
    sys.modules[module.__name__] = module
    sys.path.append(str(path.parent))
    sys.dont_write_bytecode = True
    try:
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except InputError:
        raise
    except Exception as error:
        raise in_file(error, str(path)) from error
    finally:
        sys.dont_write_bytecode = quiet
        sys.path.pop()
        for name in set(sys.modules) - before:  # so that an edited neighbour is read again
            if Path(getattr(sys.modules[name], "__file__", None) or "").parent == path.parent:
                del sys.modules[name]
    return vars(module)
