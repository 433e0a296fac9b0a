"""`colonnade jobs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colonnade.commands.options import Authority, PlainHttp, TokenFile, Url
from colonnade_common.errors import ConfigError

if TYPE_CHECKING:
    from colonnade.standing.connection import Connection


def jobs(
    url: Url,
    job: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Wait for this job, and show its result.")] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Cancel JOB.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to keep JOB's summary and report.")] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the newest jobs to list.")] = 20,
    token_file: TokenFile = None,
    authority: Authority = None,
    insecure: PlainHttp = False,
) -> None:
    """List the sites and jobs of `colonnade serve --runs`, follow one job, or cancel it."""
    if job is None and (cancel or out):
        raise ConfigError("--cancel and --out need a JOB, after the URL.")
    with connection_to(url, token_file, authority, insecure) as federation:
        if job is None:
            _list(federation, limit)
        elif cancel:
            federation.cancel(job)
            print(f"Cancelled job {job[:8]}.")
        else:
            show_result(federation, job, out)


def connection_to(url: str, token_file: Path | None, authority: Path | None, insecure: bool) -> "Connection":
    from colonnade.standing.connection import connect

    token = token_file.read_text(encoding="utf-8-sig", errors="replace") if token_file else None
    return connect(url, token=token, authority=authority, insecure=insecure)


def show_result(federation: "Connection", job: str, out: Path | None) -> None:
    from colonnade.outcome import print_outcome

    run = federation.result(job, out=out)
    report = str(run.report) if out else f"{federation.url}/console/jobs/{job}/report"
    if "table_one" in run.summary:
        print(f"Table 1: {report}")
    else:
        print_outcome(run, report=report)


def _list(federation: "Connection", limit: int) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from colonnade_common.jobs.wording import printable

    console, sites = Console(markup=False, highlight=False, emoji=False), federation.sites().rows(named=True)
    console.print(
        printable(", ".join(f"{own['name']} is {'online' if own['online'] else 'offline'}" for own in sites) + ".")
    )
    table = Table(Column("Job", no_wrap=True), "What", "By", "Submitted (UTC)", "Status", "Detail", box=box.SIMPLE_HEAD)
    for own in federation.jobs(limit).rows(named=True):
        cells = own["id"][:8], own["model"] or own["kind"], own["by"] or "the operator", f"{own['submitted']:%F %R}"
        table.add_row(*map(printable, (*cells, own["status"], own["detail"])))
    console.print(table if table.rows else "No job has been submitted.")
