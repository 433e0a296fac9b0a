"""The command line. Each command is the function of the same name in `colonnade.commands`."""

import os
import sys
from importlib import import_module, metadata
from typing import Annotated

import typer

from colonnade.commands import keys
from colonnade_common.errors import ColonnadeError, explained

_COMMANDS = {
    "Trials on one machine": ("demo", "split", "run", "compare", "leakage", "provision"),
    "Real sites": (
        "server",
        "client",
        "helper",
        "describe",
        "predict",
        "evaluate",
        "serve",
        "models",
        "report",
        "check",
    ),
    "Studies": ("studies", "approve", "audit", "forget"),
    "A standing federation": ("users", "submit", "jobs"),
}

app = typer.Typer(
    help="Train one model on columns that different organisations hold, without pooling them.",
    no_args_is_help=True,
    add_completion=False,
    # A decorated traceback would print variables, and so cells.
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for panel, names in _COMMANDS.items():
    for name in names:
        app.command(rich_help_panel=panel)(getattr(import_module(f"colonnade.commands.{name}"), name))
app.add_typer(keys.app, name="keys", rich_help_panel="Real sites")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"colonnade {metadata.version('colonnade')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Otherwise gRPC logs each failed handshake in its own words, beside Colonnade's.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    try:
        app(prog_name="colonnade")
    except (ColonnadeError, OSError) as error:
        failure = explained(error)
        print(failure, file=sys.stderr)
        sys.exit(failure.exit_status)
