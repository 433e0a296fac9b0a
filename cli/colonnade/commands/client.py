"""`colonnade client`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import ConfigFile, Insecure


def client(
    file: ConfigFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where this site keeps its ledger and its part of each job.")
    ],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Which client this is, if the file has several.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Serve one job, and exit with its status.")] = False,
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
    prepare_process(name, insecure=insecure)

    from colonnade.report import write_report
    from colonnade_client.service import serve, serve_once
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
            await (serve_once(site) if once else serve(site))

    play(name, role())
