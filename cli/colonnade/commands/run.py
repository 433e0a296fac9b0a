"""`colonnade run`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile, Tries


def run(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each party writes its own folder.")],
    assignments: Assignments = None,
    tries: Tries = None,
    latency: Annotated[
        float, typer.Option(min=0, max=10_000, metavar="MS", help="Add this round-trip time to every link.")
    ] = 0,
    bandwidth: Annotated[
        float | None, typer.Option(min=0.01, metavar="MBIT", help="Limit every link to this many Mbit/s each way.")
    ] = None,
) -> None:
    """Run every party as a local process, over mutual TLS."""
    from colonnade import tuning
    from colonnade.outcome import print_outcome
    from colonnade.trial import Trial
    from colonnade_common.federation.loading import parse_assignments

    settings = parse_assignments(assignments or [])
    options = tuning.candidates(file, settings, tries or [], out)
    with Trial(verbose=True) as trial:
        job = partial(trial.run, file, latency=latency, bandwidth=bandwidth)
        for candidate in tuning.pending(options):
            job(out=candidate.folder, settings=candidate.settings)
        finished = job(out=out, settings={**settings, **tuning.best(options)})
    print_outcome(finished)
