"""From one table to party files and the federation.toml that runs them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w

from colonnade.splitting import sharding
from colonnade.splitting.cells import plain_cells
from colonnade.splitting.dealing import Method, Party, deal_columns, row_groups, varying_columns
from colonnade.splitting.document import federation_document
from colonnade.splitting.events import case_rows
from colonnade.splitting.identifiers import shuffled_ids, unused_id_name
from colonnade.splitting.labels import describe_survival, describe_target
from colonnade.splitting.linking import link_cells
from colonnade_common.config.table import TableSettings
from colonnade_common.data.event_reading import every_row
from colonnade_common.data.tables import read_whole, write_csv
from colonnade_common.data.tables.cells import quote
from colonnade_common.data.tables.formats import source_at
from colonnade_common.data.tables.formats.parquet import visible_files
from colonnade_common.data.tables.header import Header
from colonnade_common.errors import ConfigError
from colonnade_common.seeds import derive
from colonnade_common.storage.files import write_atomically
from colonnade_common.tasks import TaskName, task_named
from colonnade_server.labels.classes import LabelSettings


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
    time: str | None = None,
    when: str | None = None,
    as_of: str | None = None,
    clients: int = 2,
    settings: TableSettings | None = None,
    positive: str | None = None,
    task: TaskName | None = None,
    exposure: str | None = None,
    method: Method = "contiguous",
    seed: int = 0,
    open_job: bool = False,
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
    chosen = task_named(task or "survival") if task or time is not None else None
    if (time is not None) != (chosen is not None and chosen.measured == "time"):
        raise ConfigError("--task survival needs --time, and no other task takes it.")
    if exposure is not None and not (chosen and chosen.measured == "exposure"):
        raise ConfigError("--exposure needs a task of counts or costs, such as --task poisson.")
    if open_job and settings.duplicates == "keep":
        raise ConfigError("--duplicates keep needs a sealed job. Drop --open.")
    if when is None and as_of is not None:
        raise ConfigError("--as-of needs --when, the column of each row's own date.")
    if when is not None and (open_job or rows_by or not settings.id_names or settings.duplicates != "error"):
        raise ConfigError("--when needs --id, and cannot be used with --open, --rows-by or --duplicates.")
    if open_job and settings.link:
        raise ConfigError("--link needs a sealed job. Drop --open.")
    _refuse_existing([out / "federation.toml", out / "server.csv"])
    source = source_at(path, settings.format, None)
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
    option, column = ("--time", time) if exposure is None else ("--exposure", exposure)
    measured = named([] if column is None else [column], option)
    if measured and len(measured) + len(labels) > 2:
        raise ConfigError(f"This task takes one column for {option}, and one for --label.")
    # The events' date, and then the server's if that is another.
    dates = named([name for name in (when, as_of) if name is not None], "--when and --as-of")
    dropped = named(settings.exclude, "--drop")
    types = {named([name], "--type")[0]: kind for name, kind in settings.types.items()}
    _refuse_overlap(
        {"--label": labels, option: measured, "--id": keys, "--rows-by": dividers, "--when or --as-of": dates}
    )
    _refuse_overlap({"--label": labels, option: measured, "--drop": dropped})
    link = {role: named([name], "--link")[0] for role, name in settings.link.items()}
    _refuse_overlap({"--label": labels, option: measured, "--id": keys, "--link": list(link.values())})
    _refuse_overlap({"--quasi-identifiers": quasi_identifiers, "--sensitive": sensitive})

    settings = settings.model_copy(update={"id": keys or None, "exclude": dropped, "types": types, "link": link})
    reads = every_row(settings) if dates else settings
    table = read_whole(source, reads, text=[*dividers, *link.values()], labels=[*labels, *measured], dates=dates)
    reading = LabelSettings(chosen, settings.format, None)
    if time is not None:
        target = describe_survival(table, reading, event=labels[0], time=measured[0], positive=positive)
    else:
        target = describe_target(table, reading, positive=positive, class_codes=matlab, exposure=measured)
    notes, features = [*table.notes, *target.notes], [column for column in table.features if column.name not in dates]

    # Mixing in the file makes the order repeatable, yet unknown to anyone who has the seed and one party's file.
    with (max(sorted(visible_files(path)), key=os.path.getsize) if path.is_dir() else path).open("rb") as file:
        generator = np.random.default_rng(derive(seed, "rows", hashlib.file_digest(file, "sha256").hexdigest()))
    kind_of = dict.fromkeys(quasi_identifiers, sharding.QUASI_IDENTIFIER) | dict.fromkeys(sensitive, sharding.SENSITIVE)
    varying = varying_columns(table, kind_of, notes) if settings.duplicates == "keep" else []
    dealt = [column for column in features if column.name not in varying]
    own, *shards = deal_columns(dealt, target.cells.get_columns(), kind_of, clients, server_columns, method, seed)
    if max(map(len, shards)) - min(map(len, shards)) > 1:
        notes.append("The clients' shares are uneven, to keep quasi-identifiers apart from sensitive columns.")
    outcome = target.cells.to_dict() | ({} if target.measured is None else {target.measured.name: target.measured})
    cases = case_rows(table, dates[-1], [*outcome.values()], own) if dates else np.arange(len(table))
    parties = [Party("server", [*dates[-1:], *varying, *own], generator.permutation(cases))]
    # Without dates, a client has one row for each ID.
    firsts = (table.ids.is_first_distinct() | table.ids.is_null()).to_numpy() | bool(dates)
    groups = [(tag, rows[firsts[rows]]) for tag, rows in row_groups(table, dividers, notes)]
    for number, shard in enumerate(shards, 1):
        relay = f"shard{number}" if dividers else None
        parties += [
            Party(f"client{number}{tag}", [*dates[:1], *shard], generator.permutation(rows), relay)
            for tag, rows in groups
        ]

    cells = plain_cells(table) | outcome | table.id_columns.to_dict() | link_cells(table, link)
    if not keys:
        keys = [unused_id_name([*outcome, *(column.name for column in features), *link.values()])]
        cells[keys[0]] = shuffled_ids(len(table), generator)
    # CSV cannot say that codes are categories, as the table's own format could.
    coded = {source.names[position] for position in source.stored_as_categories} - set(types)
    types |= {own.name: "category" for own in features if own.name in coded and own.cast(str).str.contains(r"\d").any()}
    settings = settings.model_copy(update={"id": keys, "types": types})
    config = federation_document(parties, table.features, settings, target, seed=seed, open_job=open_job)
    if dates:
        config["server"] |= {"as_of": dates[-1]} | (
            {"duplicates": "keep"} if table.ids.gather(cases).is_duplicated().any() else {}
        )
        for client in config["clients"].values():
            client["when"] = dates[0]
        notes.append(
            f"Each client gives a person's latest row from before the month of {quote(dates[-1])}. For other periods "
            "or summaries, set `every` or `columns` under that client."
        )

    _refuse_existing([out / f"{party.name}.csv" for party in parties])
    try:
        for party in parties:
            if link and party is not parties[0]:
                own_ids = shuffled_ids(len(table), generator, f"{party.name}-")
                cells |= dict.fromkeys(keys, own_ids.gather(table.ids.rank("min") - 1) if dates else own_ids)
            names = [*keys, *link.values(), *(outcome if party is parties[0] else []), *party.columns]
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
