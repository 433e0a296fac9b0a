"""`colonnade submit`."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.jobs import connection_to, show_result
from colonnade.commands.options import Assignments, Authority, PlainHttp, TokenFile, Url
from colonnade_common.errors import ConfigError


def submit(
    url: Url,
    assignments: Assignments = None,
    describe: Annotated[bool, typer.Option("--describe", help="Make Table 1, in place of training.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to keep the summary and the report.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the job's ID, and do not wait.")] = False,
    token_file: TokenFile = None,
    authority: Authority = None,
    insecure: PlainHttp = False,
) -> None:
    """Submit a job to `colonnade serve --runs`, and wait for its result."""
    from colonnade_common.federation.loading import parse_assignments
    from colonnade_common.storage.folders import claim

    if detach and out:
        raise ConfigError(
            "--detach leaves no result for --out. Fetch it later with `colonnade jobs URL JOB --out DIR`."
        )
    with connection_to(url, token_file, authority, insecure) as federation:
        if out:
            claim(out)
        with warnings.catch_warnings(record=True) as notes:
            job = federation.submit("describe" if describe else "train", parse_assignments(assignments or []))
        for note in notes:
            print(note.message, file=sys.stderr)
        if detach:
            print(job)
        else:
            show_result(federation, job, out)
