"""The expressions in terms and conditions. Python's parser reads them, and only the forms listed here are let through.

Nothing is ever run as code: `data.expressions` walks the tree.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import AfterValidator, Field

MAX_CHARACTERS, MAX_SPLINE_COLUMNS, _MAX_DEPTH = 1000, 30, 40
FUNCTIONS = "I", "log", "log2", "log10", "log1p", "sqrt", "exp", "abs", "missing"
_OPERATORS = ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow
_RELATIONS = ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE
_QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`""")


def with_calls(code: str) -> str:
    """Write each `name in backticks` as patsy's Q("name")."""
    return _QUOTED.sub(lambda found: found[1] or f"Q({found[2]!r})", code)


def with_backticks(code: str) -> str:
    return re.sub(r"\bQ\('([^'`\\]+)'\)", r"`\1`", code)


def parse(code: str) -> ast.expr:
    try:
        node = ast.parse(with_calls(code).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(
            f"{code} cannot be read. Compare with ==, put text in quotes, and a name with spaces in `backticks`"
        ) from None
    parts: list[ast.AST] = [node]
    for _ in range(_MAX_DEPTH + 2):  # a name has a node below it
        if not (parts := [child for part in parts for child in ast.iter_child_nodes(part)]):
            return node
    raise ValueError(f"an expression is nested more than {_MAX_DEPTH} deep")


def written(node: ast.expr) -> str:
    return with_backticks(ast.unparse(node))


def name_of(node: ast.expr) -> str | None:
    """Return the column that `node` names, if it does."""
    match node:
        case ast.Name(id=name) | ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
        case ast.Attribute(value=owner, attr=name) if start := name_of(owner):
            return f"{start}.{name}"
    return None


def constant_of(node: ast.expr) -> float | str | None:
    match node:
        case ast.Constant(value=bool(value)):
            return str(value).lower()
        case ast.Constant(value=str(value)):
            return value
        case ast.Constant(value=int(value) | float(value)) if abs(value) < 1e300:
            return float(value)
        case ast.UnaryOp(op=ast.USub(), operand=inner) if isinstance(size := constant_of(inner), float):
            return -size
    return None


def columns_in(node: ast.expr) -> Iterator[str]:
    """Yield the names in an expression, and refuse any form that is not allowed."""
    if name := name_of(node):
        yield name
    elif constant_of(node) is None:
        for part in _parts(node):
            yield from columns_in(part)


def _parts(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.BinOp() if isinstance(node.op, _OPERATORS):
            return [node.left, node.right]
        case ast.UnaryOp(op=ast.USub() | ast.Not()):
            return [node.operand]
        case ast.BoolOp():
            return node.values
        case ast.Compare(ops=[ast.In() | ast.NotIn()], comparators=[ast.List(elts=items) | ast.Tuple(elts=items)]) if (
            items and None not in map(constant_of, items)
        ):
            return [node.left]
        case ast.Compare() if all(isinstance(op, _RELATIONS) for op in node.ops):
            return [node.left, *node.comparators]
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            return [argument]
    raise ValueError(
        f"{written(node)} is not allowed. Use columns, numbers, text in quotes, + - * / **, comparisons, in, and, or, "
        f"not, and the functions {', '.join(FUNCTIONS)}"
    )


@dataclass(frozen=True)
class Form:
    """One factor of a term: an expression, as it stands, as a category `C(x)`, or as a spline `bs(x, df=4)`."""

    inner: ast.expr
    category: bool = False
    reference: float | str | None = None
    degree: int = 0  # of a spline
    columns: int = 0
    knots: tuple[float, ...] | None = None

    @classmethod
    def of(cls, code: str) -> Self:
        match node := parse(code):
            case ast.Call(func=ast.Name(id="C"), args=[inner, *rest]):
                form = cls(inner, category=True, reference=_reference([*rest, *node.keywords]))
            case ast.Call(func=ast.Name(id="bs"), args=[inner]):
                form = cls._spline(inner, {keyword.arg: keyword.value for keyword in node.keywords})
            case _:
                form = cls(node)
        if not list(columns_in(form.inner)):
            raise ValueError(f"{code} names no column")
        return form

    @classmethod
    def _spline(cls, inner: ast.expr, options: dict[str | None, ast.expr]) -> Self:
        degree, size, listed = (options.pop(key, None) for key in ("degree", "df", "knots"))
        power = constant_of(degree) if degree else 3.0
        knots = [constant_of(knot) for knot in listed.elts] if isinstance(listed, ast.List | ast.Tuple) else None
        numbers = sorted({knot for knot in knots or () if isinstance(knot, float)})
        if (
            power in (1, 2, 3)
            and not options
            and (size is None) != (listed is None)
            and len(numbers) == len(knots or ())
        ):
            columns = constant_of(size) if size else int(power) + len(numbers)
            if (
                isinstance(columns, float | int)
                and columns in range(int(power), MAX_SPLINE_COLUMNS + 1)
                and (size or knots)
            ):
                return cls(inner, degree=int(power), columns=int(columns), knots=tuple(numbers) if knots else None)
        raise ValueError(
            f"a spline is bs(x, df=4), with df from its degree to {MAX_SPLINE_COLUMNS}, or bs(x, knots=[50, 70]). "
            "It may also have a degree of 1, 2 or 3"
        )


def _reference(options: list[ast.expr | ast.keyword]) -> float | str | None:
    match options:
        case []:
            return None
        case [ast.keyword(arg="reference", value=level)] | [ast.Constant() as level] if constant_of(level) is not None:
            return constant_of(level)
        case [ast.Call(func=ast.Name(id="Treatment")) as call]:
            return _reference([*call.args, *call.keywords])
    raise ValueError('a category is C(x), or C(x, reference="level")')


def _is_expression(code: str) -> str:
    if not list(columns_in(parse(code))):
        raise ValueError(f"{code} names no column")
    return code


def _is_factor(code: str) -> str:
    Form.of(code)
    return code


Expression = Annotated[str, Field(max_length=MAX_CHARACTERS), AfterValidator(_is_expression)]
FactorCode = Annotated[str, Field(max_length=MAX_CHARACTERS), AfterValidator(_is_factor)]
