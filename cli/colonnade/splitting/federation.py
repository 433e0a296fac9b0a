"""From one table to party files and the federation.toml that runs them."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import tomli_w

from colonnade.splitting import sharding
from colonnade.splitting.cells import plain_cells
from colonnade.splitting.identifiers import identifies_rows, shuffled_ids
from colonnade.splitting.information import levels
from colonnade.splitting.labels import describe_target
from colonnade_common.arrays import Indices
from colonnade_common.config.table import TableSettings
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.files import write_atomically
from colonnade_common.seeds import derive
from colonnade_common.tables import Table, read_whole, write_csv
from colonnade_common.tables.cells import count, quote, quote_some
from colonnade_common.tables.formats import open_source
from colonnade_common.tables.header import Header

Method = Literal["contiguous", "random", "score"]

_MOST_RELAY_MEMBERS = 20
_SCORED_ROWS = 20_000


@dataclass(frozen=True)
class Party:
    name: str
    columns: list[str]  # without IDs and labels
    rows: Indices
    relay: str | None = None


@dataclass(frozen=True)
class Split:
    config: Path
    parties: list[Party]  # the server first
    notes: list[str]


def split_table(
    path: Path,
    out: Path,
    *,
    labels: Sequence[str] = (),
    clients: int = 2,
    settings: TableSettings | None = None,
    positive: str | None = None,
    task: str | None = None,
    method: Method = "contiguous",
    seed: int = 0,
    server_columns: int = 0,
    quasi_identifiers: Sequence[str] = (),
    sensitive: Sequence[str] = (),
    rows_by: str | None = None,
) -> Split:
    """Write server.csv, a file for each client, and federation.toml in `out`, never over an existing file.

    `settings` names the ID column, the columns to drop (`exclude`) and the file's format.
    """
    settings = settings or TableSettings()
    matlab = path.suffix.lower() == ".mat"
    if not labels and not matlab:
        raise ConfigError("Name the column to predict with --label.")
    _refuse_existing([out / "federation.toml", out / "server.csv"])
    source = open_source(path, settings.format, None)
    header = Header(source)

    def named(names: Sequence[str], option: str) -> list[str]:
        # A name that holds a comma wins over a list of names.
        names = [part for name in names for part in ([name] if header.matches(name) else name.split(","))]
        return list(
            dict.fromkeys(source.names[at] for at in header.find(names, f" for {option}", ConfigError).values())
        )

    labels, keys = named(labels or ["Y"], "--label"), named(settings.id_names, "--id")
    quasi_identifiers, sensitive = named(quasi_identifiers, "--quasi-identifiers"), named(sensitive, "--sensitive")
    dividers = named([] if rows_by is None else [rows_by], "--rows-by")
    dropped = named(settings.exclude, "--drop")
    types = {named([name], "--type")[0]: kind for name, kind in settings.types.items()}
    _refuse_overlap({"--label": labels, "--id": keys, "--rows-by": dividers})
    _refuse_overlap({"--label": labels, "--drop": dropped})
    _refuse_overlap({"--quasi-identifiers": quasi_identifiers, "--sensitive": sensitive})

    settings = settings.model_copy(update={"id": keys or None, "exclude": dropped, "types": types})
    table = read_whole(path, settings, text=[*labels, *dividers])
    label_cells = pl.DataFrame([table.text[name] for name in labels])
    target = describe_target(label_cells, task=task, positive=positive, class_codes=matlab)
    notes = [*table.notes, *filter(None, [target.note])]
    features = []
    for column in table.features:
        if column.name not in types and identifies_rows(column, first=column.name == source.names[0] and not matlab):
            notes.append(
                f"Left out the column {quote(column.name)}, which looks like a row number or an ID. "
                f"If it is a feature, {source.type_setting(column.name, _type_of(column))}."
            )
        else:
            features.append(column)

    # Mixing in the file makes the order repeatable, yet unknown to anyone who has the seed and one party's file.
    with path.open("rb") as file:
        generator = np.random.default_rng(derive(seed, "rows", hashlib.file_digest(file, "sha256").hexdigest()))
    kind_of = dict.fromkeys(quasi_identifiers, sharding.QUASI_IDENTIFIER) | dict.fromkeys(sensitive, sharding.SENSITIVE)
    own, *shards = _deal(
        features, [table.text[name] for name in labels], kind_of, clients, server_columns, method, seed
    )
    if max(map(len, shards)) - min(map(len, shards)) > 1:
        notes.append("The clients' shares are uneven, to keep quasi-identifiers apart from sensitive columns.")
    parties = [Party("server", own, generator.permutation(len(table)))]
    groups = _row_groups(table, dividers, notes)
    for number, shard in enumerate(shards, 1):
        relay = f"shard{number}" if dividers else None
        parties += [Party(f"client{number}{tag}", shard, generator.permutation(rows), relay) for tag, rows in groups]

    cells = plain_cells(table) | table.id_columns.to_dict()
    if not keys:
        used = {name.casefold() for name in (*labels, *(column.name for column in features))}
        keys = [
            next(name for name in ("row_" * repeats + "id" for repeats in range(len(used) + 1)) if name not in used)
        ]
        cells[keys[0]] = shuffled_ids(len(table), generator).alias(keys[0])
    typed = {column.name: column for column in features}
    sections = {party.name: _section(party, keys, typed, settings) for party in parties}
    server = sections.pop("server") | _given(label=_one_or_many(labels), positive=target.positive)
    config = {"job": _given(model="splitnn", task=target.task, seed=seed), "server": server, "clients": sections}

    _refuse_existing([out / f"{party.name}.csv" for party in parties])
    try:
        for party in parties:
            names = [*keys, *(labels if party is parties[0] else []), *party.columns]
            write_csv(pl.DataFrame({name: cells[name] for name in names})[party.rows], out / f"{party.name}.csv")
        write_atomically(out / "federation.toml", tomli_w.dumps(config).encode())
    except OSError as error:
        raise ConfigError(f"Cannot write to {out} ({error.strerror}). Choose another --out.") from None
    return Split(out / "federation.toml", parties, notes)


def _refuse_existing(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.exists():
            raise ConfigError(f"{path} exists, and split never writes over a file. Choose another --out, or move it.")


def _refuse_overlap(columns_by_option: dict[str, Sequence[str]]) -> None:
    seen: dict[str, str] = {}
    for option, names in columns_by_option.items():
        for name in names:
            if seen.setdefault(name, option) != option:
                raise ConfigError(f"The column {quote(name)} is given to both {seen[name]} and {option}. Choose one.")


def _deal(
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


def _label_levels(labels: list[pl.Series]) -> Indices:
    """Return the class of each row: a bin of a numeric label, or the combination of several labels."""
    if len(labels) > 1:
        return levels(pl.select(pl.concat_str([label.fill_null("") for label in labels], separator="|")).to_series())
    numbers = labels[0].cast(pl.Float64, strict=False)
    return levels(numbers if numbers.null_count() == labels[0].null_count() else labels[0])


def _row_groups(table: Table, dividers: Sequence[str], notes: list[str]) -> list[tuple[str, Indices]]:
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


def _section(party: Party, keys: list[str], typed: dict[str, pl.Series], settings: TableSettings) -> dict[str, Any]:
    def needs_type(column: pl.Series) -> bool:
        # A relay member sees only some rows, from which it might infer other columns than its peers do.
        return bool(party.relay) and not (column.dtype.is_float() and column.gather(party.rows).count())

    types = {name: _type_of(typed[name]) for name in party.columns if name in settings.types or needs_type(typed[name])}
    return _given(
        data=f"{party.name}.csv",
        id=_one_or_many(keys),
        relay=party.relay,
        types=types or None,
        format={"not_missing": settings.format.not_missing} if settings.format.not_missing else None,
    )


def _type_of(column: pl.Series) -> str:
    return "number" if column.dtype.is_float() else "date" if column.dtype == pl.Datetime else "category"


def _one_or_many(names: Sequence[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else list(names)


def _given(**values: object) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
