"""Translate the transformations of a BIDS Stats Model into the expressions of derived columns."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from latentbold.core.errors import InputError
from latentbold.tables.syntax import parse, quote

Levels = Mapping[str, Sequence[str]]
"""A table's columns, each with its distinct values."""


def unsupported(what: str, remedy: str = "Remove it, or state the model as a plan.") -> InputError:
    """Build the error for a part of a model that has no faithful translation."""
    return InputError(f"{what} is not supported. {remedy}")


@dataclass(frozen=True)
class Variable:
    """A value for each row. Where `rows` is given, other rows are not this variable's: they count
    as 0 in a design and are left out of its mean and SD."""

    value: str
    rows: str | None = None
    level: tuple[str, str] | None = None
    hrf: str | None = None

    @property
    def everywhere(self) -> str:
        """The expression for all rows."""
        if self.rows is None:
            return self.value
        return self.rows if self.value == "1" else f"where({self.rows}, {self.value}, 0)"

    @property
    def own(self) -> str:
        """The expression that is n/a on other rows."""
        return f"only({self.rows}, {self.value})" if self.rows else self.value


class Variables:
    """The variables of one node, as its instructions make and change them."""

    def __init__(self, levels: Levels, transformations: Mapping[str, Any] | None) -> None:
        self.levels = levels
        self.defined: dict[str, Variable] = {}
        self._factors = ["trial_type"]
        transformer = (transformations or {}).get("Transformer", "pybids-transforms-v1")
        if transformer != "pybids-transforms-v1":
            raise unsupported(f"The transformer '{transformer}'")
        for instruction in (transformations or {}).get("Instructions", []):
            self.apply(instruction)

    def __getitem__(self, name: str) -> Variable:
        if name in self.defined:
            return self.defined[name]
        for factor in [*self._factors, *self.levels] if name not in self.levels else []:
            for mark in (".", "=="):
                if name.startswith(factor + mark):
                    return indicator(factor, name.removeprefix(factor + mark))
        if "==" in name:
            return indicator(*map(str.strip, name.split("==", 1)))
        return Variable(quote(name))

    def expand(self, names: Any) -> list[str]:
        """Replace each pattern by the variables that match it; one that matches none stays."""
        known = [f"{f}.{level}" for f in self._factors for level in self.levels.get(f, [])]
        known += self.defined
        found = []
        for name in map(str, names if isinstance(names, list) else [names]):
            wild = "*" in name or "?" in name
            found += [other for other in known if wild and fnmatchcase(other, name)] or [name]
        return list(dict.fromkeys(found))

    def apply(self, instruction: Mapping[str, Any]) -> None:
        """Carry out one instruction."""
        kind = str(instruction["Name"]).lower()
        options = {key.lower(): value for key, value in instruction.items()}
        inputs = self.expand(options["input"])
        given = options.get("output", inputs)
        outputs = given if isinstance(given, list) else [given]
        if kind not in INSTRUCTIONS:
            raise unsupported(f"The instruction '{instruction['Name']}'")
        function, allowed = INSTRUCTIONS[kind]
        for key in instruction:
            if key.lower() not in ("name", "input", "output", "description", *allowed):
                raise unsupported(f"The option '{key}' of '{instruction['Name']}'")
        variables = [self[name] for name in inputs]
        if kind not in ("copy", "rename") and any(variable.hrf for variable in variables):
            raise unsupported(f"'{instruction['Name']}' after 'Convolve'")
        if kind == "factor":
            self._factors += inputs
            return
        groups = [variables] if kind in COMBINING else [[variable] for variable in variables]
        if len(outputs) != len(groups):
            raise InputError(f"'{instruction['Name']}' needs {len(groups)} name(s) in Output.")
        for name, group in zip(outputs, groups, strict=True):
            self.defined[name] = function(group, options)
            parse(self.defined[name].everywhere)  # stops expressions that double at every step


def indicator(column: str, level: str) -> Variable:
    """Return the variable that is 1 where a column has this value."""
    mark = '"' if "'" in level else "'"
    return Variable("1", f"({quote(column)} == {mark}{level}{mark})", (column, level))


def product(group: Sequence[Variable], options: object = None) -> Variable:
    """Multiply variables; the result belongs to the rows that they share."""
    value = " * ".join(f"({each.value})" for each in group if each.value != "1") or "1"
    return Variable(value, " and ".join(each.rows for each in group if each.rows) or None)


def _scale(group: list[Variable], options: dict[str, Any]) -> Variable:
    (variable,) = group
    rescale = options.get("rescale", options["name"].lower() == "scale")
    if variable.value == "1":  # an indicator is centred over all rows
        variable = Variable(variable.everywhere)
    value = variable.value
    if options.get("demean", True):
        value = f"({value}) - mean({variable.own})"
    return Variable(f"({value}) / sd({variable.own})" if rescale else value, variable.rows)


def _threshold(group: list[Variable], options: dict[str, Any]) -> Variable:
    (variable,) = group
    value, limit = f"({variable.value})", float(options.get("threshold", 0))
    if not options.get("signed", True):
        value, limit = f"abs{value}", abs(limit)
    test = f"({value} {'>=' if options.get('above', True) else '<='} {limit!r})"
    if options.get("binarize"):
        return product([Variable("1", variable.rows), Variable("1", test)])
    return Variable(f"{value} * {test}", variable.rows)


def _sum(group: list[Variable], options: dict[str, Any]) -> Variable:
    weights = options.get("weights") or [1] * len(group)
    terms = zip(weights, (f"({each.everywhere})" for each in group), strict=True)
    return Variable(" + ".join(f"{float(w)!r} * where(missing{x}, 0, {x})" for w, x in terms))


def _logic(group: list[Variable], options: dict[str, Any]) -> Variable:
    word = options["name"].lower()
    tests = [f"where(missing({each.everywhere}), 0, ({each.everywhere}) != 0)" for each in group]
    return Variable("1", f"(not {tests[0]})" if word == "not" else f"({f' {word} '.join(tests)})")


def _filter(group: list[Variable], options: dict[str, Any]) -> Variable:
    query = re.sub(r"&&?", " and ", re.sub(r"\|\|?", " or ", options["query"]))
    return product([*group, Variable("1", f"({query})")])


def _convolve(group: list[Variable], options: dict[str, Any]) -> Variable:
    hrf = str(options.get("model", "spm")).lower()
    if hrf.split(" + ")[0] not in ("spm", "glover"):
        raise unsupported(f"The HRF model '{options['model']}' of 'Convolve'")
    if options.get("derivative"):
        hrf += " + derivative + dispersion" if options.get("dispersion") else " + derivative"
    elif options.get("dispersion"):
        raise unsupported("'Dispersion' without 'Derivative' in 'Convolve'")
    return replace(group[0], hrf=hrf)


def _same(group: list[Variable], options: dict[str, Any]) -> Variable:
    return group[0]


Instruction = Callable[[list[Variable], dict[str, Any]], Variable]
INSTRUCTIONS: dict[str, tuple[Instruction, tuple[str, ...]]] = {
    "factor": (_same, ()),
    "copy": (_same, ()),
    "rename": (_same, ()),
    "demean": (_scale, ()),
    "scale": (_scale, ("demean", "rescale")),
    "threshold": (_threshold, ("threshold", "binarize", "above", "signed")),
    "filter": (_filter, ("query", "by")),
    "not": (_logic, ()),
    "and": (_logic, ()),
    "or": (_logic, ()),
    "product": (product, ()),
    "sum": (_sum, ("weights",)),
    "convolve": (_convolve, ("model", "derivative", "dispersion")),
}
COMBINING = ("and", "or", "product", "sum")
