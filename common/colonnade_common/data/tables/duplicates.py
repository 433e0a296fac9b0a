"""Rows that share an ID."""

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices, Mask
from colonnade_common.data.tables.cells import count, quote, quote_some, unify
from colonnade_common.data.tables.formats.source import Source


def surplus_rows(source: Source, ids: pl.Series, names: list[str], lines: Indices, duplicates: str) -> Mask:
    """Return the rows that lose to another with the same ID."""
    winners = ids.is_last_distinct() if duplicates == "last" else ids.is_first_distinct()
    surplus = ~winners & ids.is_not_null()
    if duplicates == "error" and surplus.any():
        repeated = ids.filter(surplus)
        first, second = lines[np.flatnonzero((ids == repeated[0]).fill_null(False).to_numpy())[:2]]
        remedy = source.setting("duplicates", '"first"', "--duplicates first")
        raise source.fault(
            f"has {count(repeated.n_unique(), 'repeated value')} in the ID column{'s' * (len(names) > 1)} "
            f"{quote_some(names)} (first at {source.unit}s {first} and {second}). Remove them, or {remedy} "
            '(or "last", or "aggregate" to combine them).'
        )
    return surplus.to_numpy()


def aggregate(ids: pl.Series, features: pl.DataFrame) -> pl.DataFrame:
    """Give every row its ID's mean number, latest date and commonest category, whatever the order of the rows."""

    def combined(position: int, kind: pl.DataType) -> pl.Expr:
        cells = pl.col(str(position))
        if kind.is_float():
            return cells.sort().mean().cast(kind)
        return cells.max() if kind == pl.Datetime else cells.cast(pl.String).drop_nulls().mode().min().cast(kind)

    return _by_id(ids, features, [combined(*column) for column in enumerate(features.dtypes)])


def agreed(source: Source, ids: pl.Series, lines: Indices, cells: pl.DataFrame) -> pl.DataFrame:
    """Give every row its ID's one value. Labels and the like cannot be averaged, so two values are refused."""
    result = _by_id(ids, cells, [pl.col(str(position)).drop_nulls().first() for position in range(cells.width)])
    for own, first in zip(cells, result, strict=True):
        differing = (unify(own) != unify(first) if own.dtype == pl.String else own != first).arg_true()
        if len(differing):
            row = differing[0]
            raise source.fault(
                f"has {quote(str(own[row]))} at {source.unit} {lines[row]} in the column {quote(own.name)}, and "
                f"{quote(str(first[row]))} in an earlier row of that ID. Only features can be combined, so give each "
                "ID one value there."
            )
    return result


def _by_id(ids: pl.Series, frame: pl.DataFrame, summaries: list[pl.Expr]) -> pl.DataFrame:
    if not frame.width:
        return frame
    # A row without an ID is a group of its own. Columns go by position, since a name could pass for a pattern.
    ranks = ids.rank("dense").cast(pl.Int64).fill_null(-1).to_numpy()
    _, groups = np.unique(np.where(ranks < 0, -1 - np.arange(len(ids)), ranks), return_inverse=True)
    numbered = pl.DataFrame({"group": groups, **{str(position): column for position, column in enumerate(frame)}})
    result = numbered.group_by("group").agg(summaries).sort("group").drop("group")[groups]
    return pl.DataFrame(dict(zip(frame.columns, result, strict=True)))
