"""`colonnade evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile, Insecure, Local, Model, Wait
from colonnade.commands.server import STOPPED


def evaluate(
    file: ConfigFile,
    model: Model,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the report.")] = Path("evaluation"),
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also judge each group of any party's column, or each month.")
    ] = None,
    local: Local = False,
    assignments: Assignments = None,
    wait: Wait = 600,
    insecure: Insecure = False,
) -> None:
    """Judge a trained model on the labelled rows of `predict_data`. A file without addresses runs as with --local."""
    from colonnade.outcome import print_evaluation
    from colonnade.runs import Run, server_folder
    from colonnade_common.federation.loading import load_config, parse_assignments

    settings = parse_assignments(assignments or [])
    own = load_config(file, settings).server
    if local or not (own.address or own.listen):
        from colonnade.trial import Trial

        with Trial(verbose=True) as trial:
            trial.evaluate(file, model=model, out=out, by=by, settings=settings)
    else:
        from colonnade.parties import credentials_of, play, prepare_process

        prepare_process("server", insecure=insecure)
        from colonnade.report import write_report
        from colonnade_server.jobs import evaluate as job
        from colonnade_server.service import start_service

        async def role() -> None:
            config = load_config(file, settings)
            async with start_service(config, credentials_of(config, insecure=insecure)) as service:
                await job.evaluate(service, server_folder(model), out, by=by, wait=wait)
            write_report(out)

        play("server", role(), when_stopped=STOPPED)
    print_evaluation(Run(out))
