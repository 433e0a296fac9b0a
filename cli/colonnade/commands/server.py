"""`colonnade server`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile, Insecure, Tries, Wait

STOPPED = 143  # as a shell reports SIGTERM


def server(
    file: ConfigFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the model, the summary and the report.")],
    assignments: Assignments = None,
    tries: Tries = None,
    wait: Wait = 600,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the interrupted job in DIR.")] = False,
    insecure: Insecure = False,
) -> None:
    """Run one training job as the server."""
    from colonnade.parties import credentials_of, load_server_config, play, prepare_process

    prepare_process("server", insecure=insecure)

    from colonnade import tuning
    from colonnade.outcome import print_outcome
    from colonnade.report import write_report
    from colonnade.runs import load_run
    from colonnade_common.federation.loading import load_config, parse_assignments
    from colonnade_common.storage.folders import is_finished
    from colonnade_server.jobs.train import train
    from colonnade_server.service import start_service

    async def role() -> None:
        config = load_server_config(file, settings := parse_assignments(assignments or []), scoring=False)
        options = tuning.candidates(file, settings, tries or [], out)
        async with start_service(config, credentials_of(config, insecure=insecure)) as service:

            async def job(folder: Path, given: Mapping[str, object]) -> None:
                await train(
                    service, folder, home=file.parent, config=load_config(file, given), wait=wait, resume=resume
                )
                write_report(folder)

            for candidate in tuning.pending(options):
                if not (resume and is_finished(candidate.folder)):
                    await job(candidate.folder, candidate.settings)
            await job(out, {**settings, **tuning.best(options)})

    play("server", role(), when_stopped=STOPPED)
    print_outcome(load_run(out))
