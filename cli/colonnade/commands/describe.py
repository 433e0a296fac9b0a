"""`colonnade describe`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile, Insecure, Local, Wait
from colonnade.commands.server import STOPPED


def describe(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write table1.html and table1.csv.")],
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Divide by this column of any party, such as lab.statin.")
    ] = None,
    local: Local = False,
    assignments: Assignments = None,
    wait: Wait = 600,
    insecure: Insecure = False,
) -> None:
    """Write Table 1 of the shared cohort, overall and by group. A file without addresses runs as with --local."""
    from colonnade.runs import server_folder
    from colonnade_common.federation.loading import load_config, parse_assignments
    from colonnade_common.storage.folders import TABLE_ONE, TABLE_ONE_CSV

    settings = parse_assignments(assignments or []) | ({"job.by": by} if by else {})
    own = load_config(file, settings).server
    if local or not (own.address or own.listen):
        from colonnade.trial import Trial

        with Trial(verbose=True) as trial:
            trial.describe(file, out=out, settings=settings)
    else:
        from colonnade.parties import credentials_of, load_server_config, play, prepare_process

        prepare_process("server", insecure=insecure)

        from colonnade.report import write_report
        from colonnade_server.jobs import statistic
        from colonnade_server.service import start_service

        async def role() -> None:
            config = load_server_config(file, settings, scoring=False)
            async with start_service(config, credentials_of(config, insecure=insecure)) as service:
                await statistic.compute(service, "describe", out, wait=wait)
            write_report(out)

        play("server", role(), when_stopped=STOPPED)
    print(f"Wrote {server_folder(out) / TABLE_ONE} and {TABLE_ONE_CSV}.")
