"""`colonnade serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Adverse, Assignments, ConfigFile, Fallback, Reasons, TlsCertificate, TlsKey
from colonnade_common.errors import ConfigError


def serve(
    file: ConfigFile,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Score with the model in this folder, and follow it to a new one."),
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Take jobs from analysts, and keep them and the users here.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where callers reach it.")] = "127.0.0.1:8400",
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH",
            help="A bearer token that can only score, made if absent. By default serve.token beside FILE.",
        ),
    ] = None,
    fallback: Fallback = False,
    reasons: Reasons = 0,
    adverse: Adverse = False,
    deadline: Annotated[
        float, typer.Option(min=0.01, metavar="SECONDS", help="A partner that is silent this long counts as away.")
    ] = 2,
    tls_certificate: TlsCertificate = None,
    tls_key: TlsKey = None,
    assignments: Assignments = None,
    insecure: Annotated[
        bool,
        typer.Option("--insecure", help="Allow plain HTTP beyond loopback, and plain links if this party has no keys."),
    ] = False,
) -> None:
    """Run the server until stopped: score rows over HTTP, run the jobs that are submitted, or both."""
    if not (model or runs):
        raise ConfigError("give --runs DIR to take jobs, --model DIR to score, or both.")
    if not model and (fallback or reasons or token_file):
        raise ConfigError("--fallback, --reasons and --token-file are for scoring. Add --model.")
    environment = dict(os.environ)
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # requests are small, and waking a pool would cost more

    from colonnade.parties import credentials_of, load_server_config, play, prepare_process
    from colonnade_common.federation.loading import load_config, parse_assignments

    settings = parse_assignments(assignments or [])
    # Plain HTTP behind a proxy is no reason to give up TLS among the parties.
    keyless = insecure and not load_config(file, settings).tls.certificate.exists()
    prepare_process("server", insecure=keyless)

    from colonnade.console.server import console
    from colonnade.runs import server_folder
    from colonnade.standing.orders import launcher
    from colonnade_common.web.endpoint import Endpoint
    from colonnade_server.jobs import serve as job
    from colonnade_server.service import start_service

    async def role() -> None:
        config = load_server_config(file, settings, scoring=not runs)
        scoring, tokens = None, token_file or file.with_name("serve.token")
        if model:
            scoring = job.Scoring(lambda: server_folder(model.resolve()), tokens, deadline, fallback, reasons, adverse)
        async with start_service(config, credentials_of(config, insecure=keyless), lasting=True) as service:
            await job.serve(
                service,
                Endpoint(listen, tls_certificate, tls_key, insecure),
                load=lambda asked: load_config(file, {**settings, **asked}),
                scoring=scoring,
                runs=runs,
                launch=launcher(file, assignments or [], keyless=keyless, environment=environment, yields=bool(model)),
                console=console,
            )

    play("server", role())
