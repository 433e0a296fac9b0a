"""`colonnade client`."""

import gc
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import ConfigFile, Insecure, Metrics, TlsCertificate, TlsKey


def client(
    file: ConfigFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where this site keeps its ledger and its part of each job.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Which client this is, if the file has several.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Serve one job, and exit with its status.")] = False,
    console: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve a page on which officers decide, such as on 127.0.0.1:8401."),
    ] = None,
    tls_certificate: TlsCertificate = None,
    tls_key: TlsKey = None,
    plain_console: Annotated[
        bool,
        typer.Option("--plain-console", help="Allow the console in plain HTTP beyond loopback, as behind a proxy."),
    ] = False,
    metrics: Metrics = None,
    insecure: Insecure = False,
) -> None:
    """Run a client until stopped, serving job after job."""
    from colonnade.parties import credentials_of, play, prepare_process
    from colonnade_common.errors import ConfigError
    from colonnade_common.federation.loading import load_config

    names = list(load_config(file).clients)
    name = names[0] if name is None and len(names) == 1 else name
    if not names:
        raise ConfigError(f"{file.name} describes no client. Add a table such as [clients.lab].")
    if name is None or name not in names:
        raise ConfigError(f"{file.name} describes the clients {', '.join(names)}. Choose one of them with --name.")
    if not console and (tls_certificate or tls_key or plain_console):
        raise ConfigError("--tls-certificate, --tls-key and --plain-console are for the console. Add --console.")
    prepare_process(name, insecure=insecure)

    from colonnade.report import write_report
    from colonnade_client.service import expose_metrics, serve, serve_once
    from colonnade_client.site.site import Site
    from colonnade_common.storage.files import close_to_others
    from colonnade_common.storage.ledger import LEDGER, Ledger
    from colonnade_common.storage.locks import locked_folder

    site = Site(
        name=name,
        read_config=lambda: load_config(file),
        read_credentials=lambda config: credentials_of(config, insecure=insecure),
        job_folder=lambda job: out / "jobs" / job,
        ledger=Ledger(out / LEDGER),
        write_report=write_report,
        file=file,
    )

    async def role() -> None:
        with locked_folder(out, rival="another client"):
            for kept in "jobs", LEDGER:  # the first release left them open
                close_to_others(out / kept)
            if metrics:
                expose_metrics(site, metrics)
            async with AsyncExitStack() as stack:
                if console:
                    from colonnade.console.site import showing_console
                    from colonnade_common.web.endpoint import Endpoint

                    options = {"option": "--console", "waiver": "--plain-console"}
                    endpoint = Endpoint(console, tls_certificate, tls_key, plain_console, **options)
                    await stack.enter_async_context(showing_console(site.name, out, endpoint))
                await (serve_once(site) if once else serve(site))

    gc.freeze()  # the collection after each job need not walk through the modules
    play(name, role())
