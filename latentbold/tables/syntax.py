"""Parse the arithmetic that plans hold. Nothing here or downstream is evaluated as code."""

import ast
import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping

from latentbold.core import limits
from latentbold.core.errors import InputError, unknown

TOKEN = re.compile(
    r"""(?P<text>'[^']*'|"[^"]*")|`(?P<quoted>[^`]+)`"""
    r"|(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w.]))|(?P<word>\w[\w.]*)"
)


def parse(expression: str) -> ast.expr:
    """Parse an expression whose names may hold dots, or anything if written in backticks."""
    if len(expression) > limits.EXPRESSION_CHARACTERS:
        raise InputError(
            f"'{expression[:40]}…' is over the limit of {limits.EXPRESSION_CHARACTERS} characters."
        )
    spellings: dict[str, str] = {}

    def stand_in(token: re.Match[str]) -> str:
        if token["text"] or token["number"] or token["word"] in ("and", "or", "not"):
            return token[0]
        key = f"name{len(spellings)}"
        spellings[key] = token["quoted"] or token["word"]
        return f" {key} "

    plain = " ".join(TOKEN.sub(stand_in, expression.replace("−", "-")).splitlines()).strip()
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(plain.replace("#", "?"), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f"'{expression}' cannot be read as arithmetic. Check its brackets and operators, and "
            "put names with spaces or signs in backticks, like `no-go`."
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(limits.EXPRESSION_DEPTH):
        for node in level:
            if isinstance(node, ast.Name):
                node.id = spellings.get(node.id, node.id)
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise InputError(f"'{expression[:40]}…' is over the limit of {limits.EXPRESSION_DEPTH} steps.")


def names_in(expression: str) -> list[str]:
    """List the columns or regressors that an expression mentions."""
    nodes = list(ast.walk(parse(expression)))
    functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    found = (n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in functions)
    return list(dict.fromkeys(found))


def quote(name: str) -> str:
    """Spell a name so that `parse` reads it as one."""
    plain = re.fullmatch(r"[A-Za-z_][\w.]*", name) and name not in ("and", "or", "not")
    return name if plain else f"`{name}`"


def weights(expression: str, names: Collection[str], kind: str = "regressor") -> dict[str, float]:
    """Turn a contrast such as ``(a + b) / 2 - c`` into a weight for each name that it uses."""
    if expression in names:
        return {expression: 1.0}
    not_linear = InputError(
        f"'{expression}' is not a weighted sum of {kind}s, such as (a + b) / 2 - c. "
        "Put a name that looks like a number or holds a sign in backticks."
    )

    def scaled(terms: dict[str, float] | float, factor: float) -> dict[str, float] | float:
        if isinstance(terms, float):
            return terms * factor
        return {name: weight * factor for name, weight in terms.items()}

    def combine(op: ast.operator, a: dict | float, b: dict | float) -> dict[str, float] | float:
        if isinstance(op, ast.Sub):
            op, b = ast.Add(), scaled(b, -1.0)
        match op, a, b:
            case ast.Add(), dict(), dict():
                return {name: a.get(name, 0.0) + b.get(name, 0.0) for name in a | b}
            case ast.Add(), float(), float():
                return a + b
            case ast.Mult(), _, float():
                return scaled(a, b)
            case ast.Mult(), float(), _:
                return scaled(b, a)
            case ast.Div(), _, float() if b:
                return scaled(a, 1 / b)
        raise not_linear

    def walk(node: ast.expr) -> dict[str, float] | float:
        match node:
            case ast.Name(id=name) if name in names:
                return {name: 1.0}
            case ast.Name(id=name):
                raise unknown(kind, name, names, f"In '{expression}'")
            case ast.Constant(value=int() | float() as value) if abs(value) < 1e100:
                return float(value)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
                return scaled(walk(operand), -1.0 if isinstance(op, ast.USub) else 1.0)
            case ast.BinOp(left=left, op=op, right=right):
                return combine(op, walk(left), walk(right))
        raise not_linear

    terms = walk(parse(expression))
    if isinstance(terms, float) or not all(map(math.isfinite, terms.values())):
        raise not_linear
    if not any(terms.values()):
        raise InputError(f"The weights of '{expression}' are all zero, so it tests nothing.")
    return {name: weight for name, weight in terms.items() if weight}


def fold(name: str) -> str:
    """Spell a column's name for comparison: "Trial Type" is trial_type."""
    return name.casefold().replace(" ", "_")


def derived_from(names: Iterable[str], derived: Mapping[str, str]) -> dict[str, str]:
    """Pick, in order, the derived columns that these names mean, and those they are made of."""
    wanted = set(map(fold, names))
    for name, expression in reversed(list(derived.items())):
        if fold(name) in wanted:
            wanted.update(map(fold, names_in(expression)))
    return {name: expression for name, expression in derived.items() if fold(name) in wanted}
