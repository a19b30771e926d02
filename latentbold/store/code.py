"""Hash the code that a computation can reach, so that an upgrade redoes only what it changed.

From a function, each name that it mentions is followed to its definition in this package, and so on
from there. Annotations count, which brings in the classes of its arguments. Comments, docstrings
and layout play no part. The source is only parsed, so nothing slow is imported.
"""

import ast
import copy
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from latentbold.core.files import write_atomic

PACKAGE = Path(__file__).parents[1]
LIBRARIES = ("nilearn", "numba", "numpy", "scipy")
"""The libraries whose versions can change our numbers."""
_ALL = "*"  # stands for every definition of a module
_LOOSE = ""  # stands for a module's statements that define no name
# What `ast.dump` writes for a name that is read or bound, an attribute, and a quoted type.
_READ = re.compile(r"Name\('(\w+)', Load")
_BOUND = re.compile(r"(?:arg\(|Name\((?='\w+', Store))'(\w+)'")
_ATTRIBUTE = re.compile(r"\), '(\w+)', Load")
_QUOTED = re.compile(r"Constant\('([\w.\[\] |,]+)'")
_NOT_FOLLOWED = {"Analysis", "Plan", "Store"}  # they pick a step's inputs, and those are hashed


class Definition(NamedTuple):
    """A name at the top level of a module."""

    module: str
    name: str


@cache
def software() -> str:
    """Hash the whole package as it stands, and the versions of `LIBRARIES`."""
    paths = [p for p in PACKAGE.rglob("*.*") if p.suffix in (".py", ".html", ".css", ".js")]
    parts = [path.read_bytes() for path in sorted(paths)]
    parts += [version(name).encode() for name in LIBRARIES]
    return xxhash.xxh3_128_hexdigest(b"\0".join(parts))


def code_of(function: Callable[..., Any]) -> str:
    """Hash all that a function can reach, with the versions of the libraries that this uses."""
    return _remembered(definition_of(function))


def definition_of(function: Callable[..., Any]) -> Definition:
    """Find the top-level definition that holds a function."""
    while isinstance(function, partial):
        function = function.func
    return Definition(function.__module__, function.__qualname__.partition(".")[0])


def reachable(start: Definition) -> set[Definition]:
    """List a definition and all that it leads to, the names taken from libraries included."""
    found, waiting = set(), [start]
    while waiting:
        definition = waiting.pop()
        if definition not in found and definition.name not in _NOT_FOLLOWED:
            found.add(definition)
            waiting += _module(definition.module).leads_from(definition.name)
    return found


@cache
def _remembered(start: Definition) -> str:
    """Parsing takes longer than a small analysis, so the user's cache keeps each hash."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(home, "latentbold", f"{software()}-{sys.implementation.cache_tag}", ".".join(start))
    with suppress(OSError):
        return path.read_text()
    found = _digest(start)
    with suppress(OSError):
        if software.__wrapped__() == software():  # or it was upgraded under this process
            write_atomic(path, found)
    return found


def _digest(start: Definition) -> str:
    found = reachable(start)
    texts = sorted(filter(None, ("".join(_module(m).pieces(name)) for m, name in found)))
    used = {module.partition(".")[0] for module, _ in found}
    texts += [f"{name} {version(name)}" for name in LIBRARIES if name in used]
    return xxhash.xxh3_128_hexdigest("\n".join(texts).encode())


def _source(module: str) -> Path | None:
    """Find the file of one of our modules."""
    top, *parts = module.split(".")
    place = PACKAGE.joinpath(*parts)
    paths = [place / "__init__.py", place.with_suffix(".py")] if top == PACKAGE.name else []
    return next((path for path in paths if path.is_file()), None)


class _Module:
    """A module's top-level definitions, and what its imported names stand for."""

    def __init__(self, name: str) -> None:
        self.name, self._path = name, _source(name)
        self._statements: defaultdict[str, list[ast.stmt]] = defaultdict(list)
        self._imports: defaultdict[str, list[Definition]] = defaultdict(list)
        self._pieces: dict[str, list[str]] = {}
        self._leads: dict[str, list[Definition]] = {}
        tree = ast.parse(self._path.read_bytes() if self._path else "")
        self._strip(tree)
        for statement in tree.body:
            self._statements[_defined(statement)].append(statement)
            self._note_exports(statement)

    def pieces(self, name: str) -> list[str]:
        """Spell out a definition's syntax, with each member of a class by itself."""
        if name not in self._pieces:
            nodes = [node for each in self._statements.get(name, []) for node in _members(each)]
            self._pieces[name] = [ast.dump(node, annotate_fields=False) for node in nodes]
        return self._pieces[name]

    def leads_from(self, name: str) -> list[Definition]:
        """List the definitions that one of this module's names leads to directly."""
        if name not in self._leads:
            self._leads[name] = list(self._follow(name)) if self._path else []
        return self._leads[name]

    def _follow(self, name: str) -> Iterator[Definition]:
        yield Definition(self.name, _LOOSE)
        if name == _ALL:
            yield from (Definition(self.name, each) for each in self._statements)
        yield from self._imports.get(name, [])
        words, attributes = set(), set()
        for piece in self.pieces(name):
            words |= set(_READ.findall(piece)) - set(_BOUND.findall(piece))
            words |= set(re.findall(r"\b[A-Z]\w+", " ".join(_QUOTED.findall(piece))))
            attributes |= set(_ATTRIBUTE.findall(piece))
        for word in filter(self.has, words):
            yield Definition(self.name, word)
            for module, member in self._imports.get(word, []):
                inner = _module(f"{module}.{member}")  # the name may be that of a module
                yield from (Definition(inner.name, each) for each in filter(inner.has, attributes))
        if "import_module" in words and self._path:  # it may import any module beside it
            for path in self._path.parent.rglob("*.py"):
                parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
                yield Definition(".".join(parts).removesuffix(".__init__"), _ALL)

    def has(self, name: str) -> bool:
        """Tell whether the module defines or imports a name."""
        return name in self._statements or name in self._imports

    def _strip(self, node: ast.AST) -> None:
        """Take the docstrings and imports out of a statement, and remember the imports."""
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            kept = []
            for each in getattr(node, field, []):
                if isinstance(each, ast.ImportFrom):
                    for alias in each.names:
                        found = Definition(each.module or "", alias.name)
                        self._imports[alias.asname or alias.name].append(found)
                elif isinstance(each, ast.Import):
                    for alias in each.names:
                        package, _, member = alias.name.rpartition(".")
                        bound = alias.asname or alias.name.partition(".")[0]
                        self._imports[bound].append(Definition(package or member, member))
                elif not (isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)):
                    self._strip(each)
                    kept.append(each)
            if hasattr(node, field):
                setattr(node, field, kept)

    def _note_exports(self, statement: ast.stmt) -> None:
        """Read a package's lazy exports as the imports that they stand for."""
        match statement:
            case ast.Assign(value=ast.Call(func=ast.Name("exports"), args=[_, listed])):
                self._statements[_LOOSE].remove(statement)
                for module, names in ast.literal_eval(listed).items():
                    for name in names.split():
                        self._imports[name].append(
                            Definition(resolve_name(module, self.name), name)
                        )


_module = cache(_Module)


def _defined(statement: ast.stmt) -> str:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return _LOOSE


def _members(statement: ast.stmt) -> list[ast.stmt]:
    if not isinstance(statement, ast.ClassDef):
        return [statement]
    header = copy.copy(statement)
    header.body = []
    return [header, *statement.body]
