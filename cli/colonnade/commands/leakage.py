"""`colonnade leakage`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile


def leakage(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the run and leakage.json.")],
    assignments: Assignments = None,
) -> None:
    """Run a local trial, attack what each party received, and show what it gives away."""
    from rich.console import Console

    from colonnade.leakage import RESULT, measure
    from colonnade.leakage.display import print_leakage
    from colonnade.trial import Trial
    from colonnade_common.federation.loading import parse_assignments

    console = Console()
    with Trial(verbose=True) as trial:
        result = measure(trial, file, out=out, settings=parse_assignments(assignments or []), verbose=True)
    print_leakage(result, console)
    console.print(f"\nFigures: {out / RESULT}", markup=False, highlight=False, soft_wrap=True)
