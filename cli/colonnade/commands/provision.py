"""`colonnade provision`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile


def provision(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to make a folder for each party.")],
    assignments: Assignments = None,
    ask: Annotated[
        bool, typer.Option("--ask", help="Keep the default policies, so that each site must approve the study.")
    ] = False,
) -> None:
    """Make a folder for each party of a trial, with its keys, its tables and its own federation.toml."""
    from colonnade.trial.provision import provision_folders
    from colonnade_common.federation.loading import load_config, parse_assignments

    commands = provision_folders(load_config(file, parse_assignments(assignments or [])), out, ask=ask)
    print("Give each party its folder, and start them in any order:\n")
    print("\n".join(f"  {command}" for command in commands))
    print("\nThis machine made every key, so use these for trials only. Real sites use `colonnade keys`.")
