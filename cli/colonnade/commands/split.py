"""`colonnade split`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from colonnade.commands.options import Open
from colonnade_common.tasks import TaskName


def _columns(name: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar="COL", help=text, rich_help_panel=panel, show_default=False)


def _reading(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading the table", show_default=False)


_DEALING = "Dealing the columns"


def split(
    table: Annotated[Path, typer.Argument(help="CSV, Parquet, xlsx, SPSS, Stata, SAS or MATLAB.", show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the party files and federation.toml.")],
    label: Annotated[list[str] | None, _columns("--label", "The column to predict; repeat it for multilabel.")] = None,
    time: Annotated[str | None, _columns("--time", "For survival: the time to the event that --label marks.")] = None,
    when: Annotated[
        str | None, _columns("--when", "Each row is a snapshot with this date. The clients hold them all.")
    ] = None,
    as_of: Annotated[
        str | None, _columns("--as-of", "With --when: the date of the prediction. By default each row's own.")
    ] = None,
    id_columns: Annotated[list[str] | None, _columns("--id", "The ID column. Without it, IDs are made up.")] = None,
    link: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=COL", help="A field to link people by, such as last_name=name. No ID is shared."),
    ] = None,
    clients: Annotated[int, typer.Option(min=1, metavar="N", help="How many clients share the columns.")] = 2,
    positive: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The positive one of two classes, by default the rarer; or the event."),
    ] = None,
    exposure: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For counts and costs: the column of each row's time at risk.")
    ] = None,
    task: Annotated[
        TaskName | None,
        typer.Option(help="The task, where the labels suggest another."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1, metavar="N", help="Seeds the shuffles and the job.")] = 0,
    open_job: Open = False,
    method: Annotated[
        Literal["contiguous", "random", "score"],
        typer.Option(help="In order, at random, or by information about the label.", rich_help_panel=_DEALING),
    ] = "contiguous",
    server_columns: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many columns the server keeps.", rich_help_panel=_DEALING)
    ] = 0,
    quasi_identifiers: Annotated[
        list[str] | None, _columns("--quasi-identifiers", "Columns that could identify a person.", _DEALING)
    ] = None,
    sensitive: Annotated[
        list[str] | None, _columns("--sensitive", "Columns to keep away from the quasi-identifiers.", _DEALING)
    ] = None,
    drop: Annotated[list[str] | None, _columns("--drop", "Columns that no party gets.", _DEALING)] = None,
    rows_by: Annotated[
        str | None, _columns("--rows-by", "Make each shard a relay group, with a client for each value.", _DEALING)
    ] = None,
    no_header: Annotated[bool, _reading("--no-header", None, "Call the columns column_1, column_2 and so on.")] = False,
    encoding: Annotated[str, _reading("--encoding", "NAME", "The encoding, if not UTF-8.")] = "utf-8",
    separator: Annotated[str | None, _reading("--separator", "CHAR", "The character between cells.")] = None,
    decimal: Annotated[Literal[".", ","] | None, _reading("--decimal", None, "The decimal mark.")] = None,
    skip_rows: Annotated[int | None, _reading("--skip-rows", "N", "How many lines stand above the table.")] = None,
    sheet: Annotated[str | None, _reading("--sheet", "NAME", "The sheet of a workbook.")] = None,
    date_format: Annotated[str | None, _reading("--date-format", "FORMAT", "Such as %d/%m/%Y.")] = None,
    detection_limits: Annotated[
        Literal["limit", "half"] | None, _reading("--detection-limits", None, "Read <0.5 as its limit, or as half.")
    ] = None,
    missing: Annotated[list[str] | None, _reading("--missing", "TEXT", "Another spelling of a missing value.")] = None,
    missing_in: Annotated[list[str] | None, _reading("--missing-in", "COL=TEXT", "The same, in one column.")] = None,
    not_missing: Annotated[list[str] | None, _reading("--not-missing", "TEXT", "A real value, such as NA.")] = None,
    types: Annotated[list[str] | None, _reading("--type", "COL=TYPE", "A type: number, category or date.")] = None,
    duplicates: Annotated[
        Literal["error", "first", "last", "aggregate", "keep"],
        _reading("--duplicates", None, "What to do when an ID repeats."),
    ] = "error",
    duplicates_across: Annotated[
        list[str] | None, _reading("--duplicates-across", "COL", "Confirms that for rows that differ in this column.")
    ] = None,
) -> None:
    """Deal one table out to a server and clients, for a trial.

    Options that take columns can be repeated, or given a list with commas.
    """
    from pydantic import ValidationError

    from colonnade.splitting import split_table
    from colonnade_common.config.table import TableSettings
    from colonnade_common.data.tables.cells import count, quote_some
    from colonnade_common.errors import ConfigError

    by_column: dict[str, list[str]] = {}
    for name, _, word in (entry.rpartition("=") for entry in missing_in or []):
        by_column.setdefault(name, []).append(word)
    if "" in by_column:
        raise ConfigError("--missing-in takes COL=TEXT, such as smoking=-1.")
    form = {
        "header": not no_header,
        "encoding": encoding,
        "separator": separator,
        "decimal": decimal,
        "skip_rows": skip_rows,
        "sheet": sheet,
        "date": date_format,
        "detection_limits": detection_limits,
        "missing": missing or [],
        "missing_in": by_column,
        "not_missing": not_missing or [],
    }
    declared = {name: kind for name, _, kind in (entry.rpartition("=") for entry in types or [])}
    if "" in declared or not set(declared.values()) <= {"number", "category", "date"}:
        raise ConfigError("--type takes COL=number, COL=category or COL=date.")
    roles = [entry.partition("=") for entries in link or [] for entry in re.split(r",(?=\w+=)", entries)]
    fields = {role: name for role, _, name in roles}
    if "" in fields.values() or len(fields) < len(roles):
        raise ConfigError("--link takes ROLE=COL, with each role once, such as first_name=given,birth_date=dob.")
    try:
        settings = TableSettings.model_validate(
            {
                "id": id_columns or None,
                "link": fields,
                "exclude": drop or [],
                "duplicates": duplicates,
                "duplicates_across": duplicates_across or [],
                "types": declared,
                "format": form,
            }
        )
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0 if fault["loc"][0] == "link" else -1]).replace("_", "-")
        raise ConfigError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}.") from None
    result = split_table(
        table,
        out,
        labels=label or [],
        time=time,
        when=when,
        as_of=as_of,
        clients=clients,
        settings=settings,
        positive=positive,
        task=task,
        exposure=exposure,
        method=method,
        seed=seed,
        open_job=open_job,
        server_columns=server_columns,
        quasi_identifiers=quasi_identifiers or [],
        sensitive=sensitive or [],
        rows_by=rows_by,
    )
    for note in result.notes:
        typer.echo(note)
    typer.echo(f"Wrote to {out}:")
    width = max(len(party.name) for party in result.parties) + len(".csv")
    for party in result.parties:
        held = ["the labels"] if party.name == "server" else []
        if party.columns:
            held.append(f"{count(len(party.columns), 'column')} ({quote_some(party.columns, 4)})")
        typer.echo(f"  {party.name + '.csv':{width}}  {count(len(party.rows), 'row')}, {' and '.join(held)}")
    typer.echo(f"  {result.config.name}")
    typer.echo(f"Next: {shlex.join(['colonnade', 'run', str(result.config), '--out', str(out / 'run')])}")
