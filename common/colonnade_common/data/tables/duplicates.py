"""Rows that share an ID."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables.cells import count, quote, quote_some, unify
from colonnade_common.data.tables.choice import Choice
from colonnade_common.data.tables.formats.source import Source
from colonnade_common.data.tables.long_tables import Divider, find_dividers


def surplus_rows(
    source: Source, ids: pl.Series, lines: Indices, settings: TableSettings, choice: Choice, labels: Sequence[str]
) -> Mask:
    """Return the rows that lose to another with the same ID."""
    rule, names = settings.duplicates, list(choice.keys)
    if rule == "keep":
        return np.zeros(len(ids), np.bool_)
    surplus = ~(ids.is_last_distinct() if rule == "last" else ids.is_first_distinct()) & ids.is_not_null()
    if not surplus.any():
        return surplus.to_numpy()
    # A table to score is read as the model's training table was.
    skipped = {*choice.keys.values(), *choice.across, *(choice.texts[name] for name in labels)}
    dividers = [] if choice.scoring else find_dividers(source, ids, skipped)
    dividers = [divider for divider in dividers if not (rule == "first" and divider.starts_earliest)]
    if rule == "error" or dividers:
        repeated = ids.filter(surplus)
        first, second = lines[np.flatnonzero((ids == repeated[0]).fill_null(False).to_numpy())[:2]]
        remedy = source.setting("duplicates", '"first"', "--duplicates first")
        advice = (
            f'Remove them. For copies or corrections, {remedy} (or "last"). For repeated measurements of one thing, '
            'use "aggregate".'
        )
        kept = ' If each row is a case of its own, such as one of a customer\'s loans, set duplicates = "keep".'
        raise source.fault(
            f"has {count(repeated.n_unique(), 'repeated value')} in the ID column{'s' * (len(names) > 1)} "
            f"{quote_some(names)} (first at {source.unit}s {first} and {second}). "
            + (_describe_long(source, names, dividers, settings) if dividers else advice)
            + kept * (source.section == SERVER)
        )
    return surplus.to_numpy()


def describe_kept(ids: pl.Series) -> list[str]:
    sizes = ids.drop_nulls().unique_counts().to_numpy()
    if sizes.max(initial=1) == 1:
        return []
    return [
        f"Kept all {count(int(sizes.sum()), 'row')} of {count(len(sizes), 'ID')}. One ID has up to {sizes.max():,}."
    ]


def _describe_long(source: Source, keys: list[str], dividers: list[Divider], settings: TableSettings) -> str:
    names = [source.names[divider.position] for divider in dividers]
    if dated := [name for name, divider in zip(names, dividers, strict=True) if divider.dated]:
        when = source.setting("when", quote(dated[0]), f"--when {quote(dated[0])}")
        own = (
            f"If each is a case at that date, {source.setting('as_of', quote(dated[0]), '')} and keep them all"
            if source.section == SERVER
            else f"To use only the events before each person's date, {when}"
        )
        key = source.setting("id", f"[{quote_some([*keys, dated[0]])}]", f"--id {quote(','.join([*keys, dated[0]]))}")
        advice = (
            f"They differ in {quote(dated[0])}, so they are events at different times, and one from after the outcome "
            f"would leak it. {own}. If every party has that time, {key} to match on it. "
            "If every row precedes the outcome"
        )
    else:
        advice = (
            f"They differ in {quote(names[0])}, which seems to name different measures or visits, and those would be "
            "mixed in one column. Export one row for each ID, with a column for each. If the rows do measure one thing"
        )
    across = [*settings.duplicates_across, *names]
    options = " ".join(f"--duplicates-across {quote(name)}" for name in across)
    confirm = source.setting("duplicates_across", f"[{quote_some(across, len(across))}]", options)
    return f"{advice}, {confirm} to confirm that{', with a rule for duplicates' * (settings.duplicates == 'error')}."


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
