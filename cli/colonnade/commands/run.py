"""`colonnade run`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile


def run(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each party writes its own folder.")],
    assignments: Assignments = None,
    latency: Annotated[
        float, typer.Option(min=0, max=10_000, metavar="MS", help="Add this round-trip time to every link.")
    ] = 0,
    bandwidth: Annotated[
        float | None, typer.Option(min=0.01, metavar="MBIT", help="Limit every link to this many Mbit/s each way.")
    ] = None,
) -> None:
    """Run every party as a local process, over mutual TLS."""
    from colonnade.outcome import print_outcome
    from colonnade.trial import Trial
    from colonnade_common.config.loading import parse_assignments

    with Trial(verbose=True) as trial:
        finished = trial.run(
            file, out=out, settings=parse_assignments(assignments or []), latency=latency, bandwidth=bandwidth
        )
    print_outcome(finished)
