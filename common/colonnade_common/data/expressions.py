"""The value of an expression in each row of one party's table. A missing cell makes it missing, as in SQL."""

import ast
import datetime
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.expressions import constant_of, name_of, parse, written
from colonnade_common.config.links import SERVER
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.data.tables.spellings import MILLISECONDS_A_DAY
from colonnade_common.errors import ConfigError

Value = Floats | pl.Series  # numbers with NaN, or text with nulls
_LARGEST, _LISTED = 1e100, 60
_UNMADE = (
    "cannot make a term, condition or group from its columns: a level may be unknown or rare, a category used as a "
    "number, or the values too many. Its own log has the cause."
)
_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "I": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def column_of(name: str, party: str) -> str:
    return name if party == SERVER else name.removeprefix(f"{party}.")


def as_text(value: Value) -> pl.Series:
    if isinstance(value, pl.Series):
        return value
    return pl.Series(value + 0.0, nan_to_null=True).cast(pl.String).str.strip_suffix(".0")


def level_named(constant: float | str) -> str:
    return constant if isinstance(constant, str) else str(constant).removesuffix(".0")


def is_blank(value: Value) -> Mask:
    return value.is_null().to_numpy() if isinstance(value, pl.Series) else np.isnan(value)


@dataclass(frozen=True)
class Cells:
    """A party's columns, as expressions read them."""

    features: pl.DataFrame
    rows: int
    party: str
    least: int = 0  # a level that is named must have so many rows, or naming it would test for one person's cell
    ids: pl.Series | None = None  # with these, so many people

    def refuse(self, message: str) -> NoReturn:
        """The server passes a client's reason on to the other clients, so that names no column."""
        raise ConfigError(message, public=None if self.party == SERVER else _UNMADE)

    def meeting(self, clause: str) -> Mask:
        values = self.numbers(node := parse(clause))
        if not isinstance(node, ast.Compare | ast.BoolOp | ast.UnaryOp) and not set(values[values == values]) <= {0, 1}:
            self.refuse(f"{clause} is no condition. Compare it with a value, as in {clause} > 0.")
        return np.asarray(values == 1)

    def value(self, node: ast.expr) -> Value:
        if name := name_of(node):
            return self.column(column_of(name, self.party))
        with np.errstate(all="ignore"):
            values = self._computed(node)
            return np.where(np.abs(values) < _LARGEST, values, np.nan)

    def column(self, name: str) -> Value:
        if name not in self.features.columns:
            if not self.least:  # in scoring, a column that is left out is blank
                return np.full(self.rows, np.nan)
            has = quote_some(self.features.columns, _LISTED) or "none"
            hint = " A client's column is named as in lab.hdl." * (self.party == SERVER)
            self.refuse(f"{quote(name)} is not among the columns that {self.party} brings, which are {has}.{hint}")
        match type_of((column := self.features[name]).dtype):
            case "category":
                return column.cast(pl.String)
            case "date":
                return np.asarray(column.dt.epoch("ms").to_numpy() / MILLISECONDS_A_DAY)
        return column.cast(pl.Float64).to_numpy()

    def numbers(self, node: ast.expr) -> Floats:
        if isinstance(value := self.value(node), pl.Series):
            self.refuse(
                f'{written(node)} has categories, and is used as a number. Compare it with one, as in x == "yes".'
            )
        return value

    def sizes(self, words: pl.Series) -> list[tuple[str, int]]:
        """Return each level, and how many have it."""
        cells = pl.DataFrame({"level": words, "id": np.arange(len(words)) if self.ids is None else self.ids})
        return cells.drop_nulls("level").group_by("level").agg(pl.col("id").n_unique()).rows()

    def level(self, words: pl.Series, constant: float | str, node: ast.expr) -> str:
        """Return the level that `constant` names, whatever its case."""
        wanted = level_named(constant)
        if not self.least:
            return wanted
        if wanted in (common := sorted(level for level, count in self.sizes(words) if count >= self.least)):
            return wanted
        if len(alike := [level for level in common if level.lower() == wanted.lower()]) == 1:
            return str(alike[0])
        self.refuse(
            f"{written(node)} has no common level {quote(wanted)}. It has {quote_some(common, _LISTED) or 'none'}."
        )

    def _computed(self, node: ast.expr) -> Floats:
        # An operand may be in several comparisons. Working it out for each would take exponential time.
        compared = partial(self._compared, cache(self.numbers))
        match node:
            case _ if (constant := constant_of(node)) is not None:
                return np.full(self.rows, self._number(constant))
            case ast.BinOp():
                left, right = self.numbers(node.left), self.numbers(node.right)
                return _known(_OPERATORS[type(node.op)](left, right), left, right)
            case ast.UnaryOp():
                values = self.numbers(node.operand)
                return _known(values == 0, values) if isinstance(node.op, ast.Not) else -values
            case ast.BoolOp():
                return _joined([self.numbers(part) for part in node.values], every=isinstance(node.op, ast.And))
            case ast.Compare(
                ops=[ast.In() | ast.NotIn() as op], comparators=[ast.List(elts=items) | ast.Tuple(elts=items)]
            ):
                found = _joined([compared(node.left, ast.Eq(), item) for item in items], every=False)
                return found if isinstance(op, ast.In) else 1 - found
            case ast.Compare():
                return _joined(
                    list(map(compared, [node.left, *node.comparators], node.ops, node.comparators)), every=True
                )
            case ast.Call(func=ast.Name(id="missing"), args=[argument]):
                return is_blank(self.value(argument)).astype(np.float64)
            case ast.Call(func=ast.Name(id=name), args=[argument]):
                return _FUNCTIONS[name](self.numbers(argument))
        raise ValueError("This form has not been checked.")

    def _compared(
        self, numbers: Callable[[ast.expr], Floats], left: ast.expr, op: ast.cmpop, right: ast.expr
    ) -> Floats:
        for side, other in (left, right), (right, left):
            constant = constant_of(other)
            if constant is None or not name_of(side) or not isinstance(op, ast.Eq | ast.NotEq):
                continue
            if isinstance(words := self.value(side), pl.Series):
                same = words.str.to_lowercase() == self.level(words, constant, side).lower()
                return (same if isinstance(op, ast.Eq) else ~same).cast(pl.Float64).to_numpy()
            if not self.least and np.isnan(words).all():
                return words
        first, second = numbers(left), numbers(right)
        # A file of 32-bit numbers has 0.1 only nearly.
        if pl.Float32 in self.features.dtypes:
            first, second = (side.astype(np.float32).astype(np.float64) for side in (first, second))
        return _known(_OPERATORS[type(op)](first, second), first, second)

    def _number(self, constant: float | str) -> float:
        """Text stands for a truth value, or for a date in days."""
        if not isinstance(constant, str) or constant in ("true", "false"):
            return float(constant == "true" if isinstance(constant, str) else constant)
        try:
            return (datetime.date.fromisoformat(constant) - datetime.date(1970, 1, 1)).days
        except ValueError:
            self.refuse(
                f'{quote(constant)} is compared with numbers or dates. Give a number, or a date such as "2020-12-31".'
            )


def _known(result: Floats | Mask, *operands: Floats) -> Floats:
    return np.where(np.isnan(operands).any(axis=0), np.nan, result)


def _joined(parts: list[Floats], *, every: bool) -> Floats:
    """One false part decides `and`, and one true part `or`, whatever is missing."""
    values = np.array(parts)
    decided = ((values == 0) if every else (values != 0) & ~np.isnan(values)).any(axis=0)
    return np.where(decided, float(not every), _known(np.full(values.shape[1], float(every)), *parts))
