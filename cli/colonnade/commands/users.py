"""`colonnade users`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.operator import require_owner
from colonnade_common.errors import ConfigError


class _Role(StrEnum):
    ANALYST = "analyst"
    SCORER = "scorer"
    OFFICER = "officer"


def users(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The --runs folder of `serve`, or the --out folder of a client.")
    ],
    add: Annotated[str | None, typer.Option(metavar="NAME", help="Add a person, and print their token once.")] = None,
    role: Annotated[
        _Role | None,
        typer.Option(help="An analyst submits jobs, and a scorer gets scores. An officer oversees, and approves."),
    ] = None,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End a person's token and their logins.")] = None,
) -> None:
    """List the people who may use a party's console and HTTP interface, add one, or revoke one."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from colonnade_common.web.people import People

    if (add is None) != (role is None):
        raise ConfigError("--add and --role go together, as in --add NAME --role analyst.")
    people = People(folder)
    if add is not None or revoke is not None:
        require_owner(folder)
    if revoke is not None:
        people.revoke(revoke)
        print(
            f"The token of {revoke} works no more. Their jobs go on, unless an officer cancels them.", file=sys.stderr
        )
    if add is not None and role:
        token = people.add(add, role.value)
        print(f"This is the token of {add}. It is not kept, and cannot be shown again.", file=sys.stderr)
        print(token)
    if add is None and revoke is None:
        table = Table("Name", "Role", "Added", "Revoked", box=box.SIMPLE_HEAD)
        for person in people.all():
            table.add_row(person.name, person.role, str(person.added), str(person.revoked or "–"))
        Console(markup=False, highlight=False).print(table if people.all() else f"{folder} has no users.")
