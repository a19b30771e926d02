"""Compute derived columns from parsed arithmetic."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
import pandas as pd

from latentbold.core.errors import InputError, unknown
from latentbold.tables.columns import column, find_column, numbers, place
from latentbold.tables.selection import is_among
from latentbold.tables.syntax import names_in, parse

OPERATORS: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
# name: (number of arguments, function); those of the second table decide about n/a themselves.
ELEMENTWISE: dict[str, tuple[int, Callable[..., np.ndarray]]] = {
    "abs": (1, np.abs),
    "sign": (1, np.sign),
    "sqrt": (1, np.sqrt),
    "exp": (1, np.exp),
    "log": (1, np.log),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
}
COLUMNWISE: dict[str, tuple[int, Callable[..., np.ndarray]]] = {
    "mean": (1, lambda x: np.full(len(x), pd.Series(x).mean())),
    "sd": (1, lambda x: np.full(len(x), pd.Series(x).std())),
    "previous": (1, lambda x: pd.Series(x).shift().to_numpy()),
    "missing": (1, np.isnan),
    "only": (2, lambda test, x: np.where(np.nan_to_num(test), x, np.nan)),
    "where": (3, lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test, a, b))),
}


def evaluate(expression: str, table: pd.DataFrame) -> np.ndarray:
    """Compute an expression for each row. Truth is 1 or 0, and n/a in gives n/a out."""

    def apply(function: Callable[..., np.ndarray], *operands: np.ndarray) -> np.ndarray:
        absent = np.isnan(operands).any(axis=0)
        result = function(*operands).astype(float)
        undefined[~absent & ~np.isfinite(result)] = True
        return np.where(absent | ~np.isfinite(result), np.nan, result)

    def call(name: str, arguments: list[ast.expr]) -> np.ndarray:
        functions = ELEMENTWISE | COLUMNWISE
        if name not in functions:
            raise unknown("function", name, functions, f"In '{expression}'")
        count, function = functions[name]
        if len(arguments) != count:
            raise InputError(f"In '{expression}': {name}() takes {count} argument(s).")
        if name == "missing" and isinstance(arguments[0], ast.Name):
            return column(table, arguments[0].id).isna().to_numpy(dtype=float)
        before = undefined.copy()
        values = [walk(argument) for argument in arguments]
        if name in ELEMENTWISE:
            return apply(function, *values)
        result = function(*values).astype(float)
        if name == "where":  # the branch that is not taken may be undefined
            undefined[:] = before | (undefined & np.isnan(result))
        return result

    def walk(node: ast.expr) -> np.ndarray:
        match node:
            case ast.Name(id=name):
                return numbers(table, name)
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e100:
                return np.full(len(table), float(value))
            case ast.Compare(
                left=ast.Name(id=name),
                ops=[ast.Eq() | ast.NotEq() as test],
                comparators=[ast.Constant(value=str() as text)],
            ):
                cells = column(table, name)
                same = is_among(cells, text) == isinstance(test, ast.Eq)
                return np.where(cells.isna(), np.nan, same)
            case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in OPERATORS:
                return apply(OPERATORS[type(test)], walk(left), walk(right))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                return apply(OPERATORS[type(op)], walk(left), walk(right))
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in OPERATORS:
                return apply(OPERATORS[type(sign)], walk(operand))
            case ast.BoolOp(op=logic, values=values):
                return reduce(lambda a, b: apply(OPERATORS[type(logic)], a, b), map(walk, values))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return call(name, arguments)
        raise InputError(
            f"'{expression}' holds something other than columns, numbers, + - * / % **, single "
            f"comparisons, and, or, not, and the functions {', '.join(ELEMENTWISE | COLUMNWISE)}."
        )

    undefined = np.zeros(len(table), dtype=bool)
    with np.errstate(all="ignore"):
        values = walk(parse(expression))
    if undefined.any():
        raise InputError(
            f"{place(table, table.index[undefined.argmax()])}: '{expression}' is undefined here "
            "(a division by zero, or the log or root of too small a number). Cover that case "
            "with where(test, value, other)."
        )
    return values


def derive(events: pd.DataFrame, columns: Mapping[str, str]) -> pd.DataFrame:
    """Add, run by run, each derived column that the events lack and have the inputs for.

    Called again once latents have joined the events, it adds the columns made from them.
    """
    for name, expression in columns.items():
        ready = all(find_column(events, used) for used in names_in(expression))
        if ready and name not in events:
            values = np.empty(len(events))
            for rows in events.groupby("run", sort=False).indices.values():
                values[rows] = evaluate(expression, events.iloc[rows])
            events = events.assign(**{name: values})
    return events
