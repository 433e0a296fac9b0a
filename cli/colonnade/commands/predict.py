"""`colonnade predict`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Adverse, Assignments, ConfigFile, Fallback, Insecure, Local, Model, Reasons
from colonnade.commands.server import STOPPED


def predict(
    file: ConfigFile,
    model: Model,
    out: Annotated[Path, typer.Option(metavar="CSV", help="Where to write the predictions.")],
    local: Local = False,
    assignments: Assignments = None,
    fallback: Fallback = False,
    reasons: Reasons = 0,
    adverse: Adverse = False,
    wait: Annotated[
        float | None,
        typer.Option(
            min=0, metavar="SECONDS", help="How long to wait for the other parties: 600, or 30 with --fallback."
        ),
    ] = None,
    insecure: Insecure = False,
) -> None:
    """Score the rows of `predict_data` with a trained model."""
    from colonnade_common.federation.loading import parse_assignments

    settings = parse_assignments(assignments or [])
    if local:
        from colonnade.trial import Trial

        with Trial(verbose=True) as trial:
            trial.predict(
                file, model=model, out=out, settings=settings, fallback=fallback, reasons=reasons, adverse=adverse
            )
    else:
        from colonnade.parties import credentials_of, load_server_config, play, prepare_process

        prepare_process("server", insecure=insecure)

        from colonnade.runs import server_folder
        from colonnade_server.jobs import score
        from colonnade_server.service import start_service

        async def role() -> None:
            config = load_server_config(file, settings, scoring=True)
            async with start_service(config, credentials_of(config, insecure=insecure)) as service:
                await score.predict(
                    service, server_folder(model), out, wait=wait, fallback=fallback, reasons=reasons, adverse=adverse
                )

        play("server", role(), when_stopped=STOPPED)
    print(f"Wrote {out}.")
