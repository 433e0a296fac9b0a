"""Which columns and rows each party gets."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from colonnade.splitting import sharding
from colonnade.splitting.information import levels
from colonnade_common.arrays import Indices
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.seeds import derive

Method = Literal["contiguous", "random", "score"]

_MOST_RELAY_MEMBERS = 20
_SCORED_ROWS = 20_000


@dataclass(frozen=True)
class Party:
    name: str
    columns: list[str]  # without IDs and labels
    rows: Indices
    relay: str | None = None


def deal_columns(
    features: list[pl.Series],
    labels: list[pl.Series],
    kind_of: dict[str, int],
    clients: int,
    server_columns: int,
    method: Method,
    seed: int,
) -> list[list[str]]:
    """Return the server's columns, then each shard's, all in the table's order."""
    if clients < 1 or len(features) < clients + server_columns:
        raise ConfigError(
            f"The table has {count(len(features), 'usable column')}, too few for {count(clients, 'client')}"
            + (
                f" and {server_columns} at the server. Lower --clients or --server-columns."
                if server_columns
                else ". Lower --clients."
            )
        )
    generator = np.random.default_rng(derive(seed, "columns"))
    kinds = np.array([kind_of.get(column.name, sharding.ORDINARY) for column in features])
    if clients == 1 and {sharding.QUASI_IDENTIFIER, sharding.SENSITIVE} <= set(kinds):
        raise ConfigError("One client cannot keep quasi-identifiers apart from sensitive columns. Raise --clients.")
    order = generator.permutation(len(features)) if method == "random" else np.arange(len(features))
    own = order[kinds[order] == sharding.ORDINARY][:server_columns]
    if len(own) < server_columns:
        raise ConfigError(
            f"The server takes no quasi-identifier or sensitive column, so {len(own)} at most. Lower --server-columns."
        )
    rest = order[~np.isin(order, own)]
    if method == "score":
        target = _label_levels(labels)
        rows = generator.permutation(np.flatnonzero(labels[0].is_not_null().to_numpy()))[:_SCORED_ROWS]
        codes = np.array([levels(features[index])[rows] for index in rest], np.uint8)
        shards = sharding.deal_by_score(codes, target[rows], kinds[rest], clients)
    else:
        shards = sharding.deal_in_order(range(len(rest)), kinds[rest], clients)
    return [[features[index].name for index in sorted(part)] for part in (own, *(rest[shard] for shard in shards))]


def varying_columns(table: Table, guarded: Collection[str], notes: list[str]) -> list[str]:
    """Return the columns in which the rows of one ID differ, which only the server can hold."""
    rows = pl.DataFrame({"id": table.ids}).with_row_index("row").drop_nulls()
    own, first = rows["row"], rows.select(pl.col("row").first().over("id")).to_series()
    names = [column.name for column in table.features if column.gather(own).ne_missing(column.gather(first)).any()]
    if refused := [name for name in names if name in guarded]:
        raise ConfigError(
            f"One ID's rows differ in {quote_some(refused)}, which only the server could hold, and it takes no "
            "quasi-identifier or sensitive column. Leave that out with --drop."
        )
    if names:
        notes.append(f"The server keeps {quote_some(names)}, in which the rows of one ID differ.")
    return names


def _label_levels(labels: list[pl.Series]) -> Indices:
    """Return the class of each row: a bin of a numeric label, or the combination of several labels."""
    if len(labels) > 1:
        return levels(pl.select(pl.concat_str([label.fill_null("") for label in labels], separator="|")).to_series())
    numbers = labels[0].cast(pl.Float64, strict=False)
    return levels(numbers if numbers.null_count() == labels[0].null_count() else labels[0])


def row_groups(table: Table, dividers: Sequence[str], notes: list[str]) -> list[tuple[str, Indices]]:
    """Return the ending of each relay member's name, and its rows."""
    if not dividers:
        return [("", np.arange(len(table)))]
    column = table.text[dividers[0]]
    values = sorted(column.drop_nulls().unique())
    if len(dividers) > 1 or not 2 <= len(values) <= _MOST_RELAY_MEMBERS:
        raise DataError(
            f"--rows-by needs one column with 2 to {_MOST_RELAY_MEMBERS} values, and {quote_some(dividers)} "
            f"has {len(values):,}. Choose another."
        )
    if column.null_count():
        notes.append(f"No client holds the {count(column.null_count(), 'row')} with no {quote(column.name)}.")
    letters = (unicodedata.normalize("NFKD", value).encode("ascii", "ignore").decode().lower() for value in values)
    tags = [re.sub("[^a-z0-9]+", "-", value)[:24].strip("-") for value in letters]
    if not all(tags) or len(set(tags)) < len(tags):
        tags = [f"part{number + 1}" for number in range(len(values))]
        notes.append(f"The clients' parts are, in order: {quote_some(values, _MOST_RELAY_MEMBERS)}.")
    return [(f"-{tag}", (column == value).arg_true().to_numpy()) for tag, value in zip(tags, values, strict=True)]
