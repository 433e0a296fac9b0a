"""IDs: the text by which parties recognise the same row."""

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices, Mask
from colonnade_common.data.tables.cells import count, quote, quote_some, unify
from colonnade_common.data.tables.formats.source import Source


def join_key(source: Source, parts: pl.DataFrame, lines: Indices) -> pl.Series:
    """Return one ID a row, null where any part is missing."""
    for part in parts:
        damaged = part.str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d+$").arg_true()
        if len(damaged):
            raise source.fault(
                f"has the ID {quote(part[damaged[0]])} at {source.unit} {lines[damaged[0]]}. A spreadsheet has rounded "
                f"a long number, so it can match the wrong row. Export the column {quote(part.name)} again as text."
            )
    columns = [unify(part) for part in parts]
    if len(columns) == 1:
        return columns[0].alias("id")
    escaped = [column.str.replace_all(r"[\\|]", r"\$0") for column in columns]
    return pl.select(id=pl.concat_str(escaped, separator="|")).to_series()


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
            f"{quote_some(names)} (first at {source.unit}s {first} and {second}). Remove them, or {remedy}."
        )
    return surplus.to_numpy()


def describe_ids(ids: pl.Series) -> str:
    """Describe the IDs' shape, so that two owners can see why none match without showing each other an ID."""
    present = ids.drop_nulls()
    if present.is_empty():
        return "they are all blank"
    shapes = (
        present.str.replace_all(r"\p{Lu}", "A").str.replace_all(r"[\p{L}--\p{Lu}]", "a").str.replace_all(r"\d", "9")
    )
    usual = shapes.alias("shape").value_counts().sort("count", "shape", descending=[True, False])["shape"]
    more = ", among others" if len(usual) > 3 else ""
    zeros = ", some with leading zeros" if present.str.contains(r"^0\d").any() else ""
    return f"they look like {' or '.join(map(quote, usual[:3]))}{more}{zeros} ({count(len(present), 'ID')})"
