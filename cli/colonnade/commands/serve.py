"""`colonnade serve`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import Assignments, ConfigFile, Fallback, Model, Reasons


def serve(
    file: ConfigFile,
    model: Model,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where callers reach it.")] = "127.0.0.1:8400",
    token_file: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="The callers' bearer token, made if absent. By default serve.token beside FILE."
        ),
    ] = None,
    fallback: Fallback = False,
    reasons: Reasons = 0,
    deadline: Annotated[
        float, typer.Option(min=0.01, metavar="SECONDS", help="A partner that is silent this long counts as away.")
    ] = 2,
    tls_certificate: Annotated[Path | None, typer.Option(metavar="PEM", help="Serve HTTPS with this chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="PEM", help="The key of --tls-certificate.")] = None,
    assignments: Assignments = None,
    insecure: Annotated[
        bool,
        typer.Option("--insecure", help="Allow plain HTTP beyond loopback, and plain links if this party has no keys."),
    ] = False,
) -> None:
    """Score rows over HTTP until stopped. It follows DIR to a new model, and shares its port with other jobs."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # requests are small, and waking a pool would cost more

    from colonnade.parties import credentials_of, load_server_config, play, prepare_process
    from colonnade_common.federation.loading import load_config, parse_assignments

    settings = parse_assignments(assignments or [])
    # Plain HTTP behind a proxy is no reason to give up TLS among the parties.
    keyless = insecure and not load_config(file, settings).tls.certificate.exists()
    prepare_process("server", insecure=keyless)

    from colonnade.runs import server_folder
    from colonnade_server.jobs import serve as job
    from colonnade_server.online.endpoint import Endpoint
    from colonnade_server.service import start_service

    async def role() -> None:
        config = load_server_config(file, settings, scoring=True)
        async with start_service(config, credentials_of(config, insecure=keyless), lends=True) as service:
            await job.serve(
                service,
                Endpoint(listen, tls_certificate, tls_key, insecure),
                read_config=lambda: load_config(file, settings),
                locate_model=lambda: server_folder(model.resolve()),
                token_file=token_file or file.with_name("serve.token"),
                deadline=deadline,
                fallback=fallback,
                reasons=reasons,
            )

    play("server", role())
