"""`colonnade models`."""

import datetime
from pathlib import Path
from typing import Annotated

import typer


def models(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A client's --out folder, or one that holds the server's runs.")
    ],
    retire: Annotated[
        str | None, typer.Option(metavar="JOB", help="Score no more with this model. The start of its job is enough.")
    ] = None,
) -> None:
    """List the parts of models that a party keeps, or retire one."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from colonnade_common.errors import ConfigError
    from colonnade_common.models import parts as storage
    from colonnade_common.storage.ledger import LEDGER, Ledger

    if not (parts := list(storage.find_parts(folder))):
        raise ConfigError(f"there is no model under {folder}. Name the --out folder of a client, or of a training job.")
    if retire is not None:
        chosen = [(place, part) for place, part in parts if retire and part["job"].startswith(retire)]
        if len(jobs := {part["job"] for _, part in chosen}) != 1:
            raise ConfigError(
                f"{len(jobs)} of the models under {folder} have a job that starts with {retire!r}. Name one."
            )
        for place, part in (found for found in chosen if not storage.is_retired(found[0])):
            storage.retire(place)
            if ledger := next((at / LEDGER for at in (place, place.parent.parent) if (at / LEDGER).exists()), None):
                Ledger(ledger).append("retired", job=part["job"])
    table = Table(
        "Job", "Party", "Model", "Saved (UTC)", "State", Column("Folder", overflow="fold"), box=box.SIMPLE_HEAD
    )
    for place, part in parts:
        saved = datetime.datetime.fromtimestamp(storage.manifest_of(place).stat().st_mtime, datetime.UTC)
        state = "retired" if storage.is_retired(place) else "usable"
        table.add_row(
            part["job"][:8], part["party"], part["model"], f"{saved:%F %R}", state, str(place.relative_to(folder))
        )
    Console(markup=False, highlight=False).print(table)
