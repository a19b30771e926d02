"""The settings that refer to a table: a selection of its rows, and arithmetic on its columns."""

from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator

from latentbold.core.errors import unknown
from latentbold.tables.syntax import parse


def _parsed(expression: str) -> str:
    parse(expression)
    return expression


def _check_where(where: dict[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> bool:
        values = value if isinstance(value, list | tuple) else [value]
        return all(isinstance(item, str | Real) for item in values)

    tests = {
        "min": lambda value: isinstance(value, Real) and not isinstance(value, bool),
        "max": lambda value: isinstance(value, Real) and not isinstance(value, bool),
        "missing": lambda value: isinstance(value, bool),
        "not": plain,
    }
    for name, rule in where.items():
        for key in rule if isinstance(rule, dict) else ():
            if key not in tests:
                raise unknown("key", key, tests, f"for column '{name}'")
        if not (
            all(tests[k](v) for k, v in rule.items()) if isinstance(rule, dict) else plain(rule)
        ):
            raise ValueError(
                f"column '{name}' needs a value, a list of values, or a table such as "
                "{ min = 1, max = 4 }, { missing = true } or { not = [0] }"
            )
    return where


Expression = Annotated[str, AfterValidator(_parsed)]
Where = Annotated[dict[str, Any], AfterValidator(_check_where)]
