"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Argument(metavar="FILE", help="A federation.toml.", show_default=False)]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Change one setting, such as splitnn.epochs=20.", show_default=False
    ),
]
Tries = Annotated[
    list[str] | None,
    typer.Option(
        "--try",
        metavar="KEY=A,B,C",
        help="Compare these values by validation rows or by folds, and train the best. Repeat it for a grid.",
        show_default=False,
    ),
]
Local = Annotated[bool, typer.Option("--local", help="Launch every party here, as `run` does.")]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="No TLS: anyone on the network can read the traffic and pose as any party.")
]
Wait = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for the other parties to join and to approve.")
]
Open = Annotated[
    bool,
    typer.Option("--open", help="Write an open job, the papers' protocol, which gives away labels and columns."),
]
Fallback = Annotated[
    bool,
    typer.Option(
        "--fallback", help="Score with the server's own model where a client lacks a row, or a party is away."
    ),
]
Reasons = Annotated[
    int, typer.Option(min=0, max=10, metavar="N", help="Name the N columns that raised or lowered each score most.")
]
Adverse = Annotated[bool, typer.Option("--adverse", help="Give only the reasons that raised the score.")]
Model = Annotated[Path, typer.Option(metavar="DIR", help="The --out folder of the training job.")]
PartyFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="A client's --out folder, or the folder of the server's file.")
]
Metrics = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="Serve metrics for Prometheus here, in plain HTTP and with no token."),
]
TlsCertificate = Annotated[Path | None, typer.Option(metavar="PEM", help="Serve HTTPS with this chain.")]
TlsKey = Annotated[Path | None, typer.Option(metavar="PEM", help="The key of --tls-certificate.")]
Url = Annotated[str, typer.Argument(metavar="URL", help="Where `colonnade serve --runs` listens.")]
TokenFile = Annotated[
    Path | None, typer.Option(metavar="PATH", help="A file with your token. By default it is in COLONNADE_TOKEN.")
]
Authority = Annotated[
    Path | None, typer.Option(metavar="PEM", help="The authority behind the server's HTTPS, if no public one.")
]
PlainHttp = Annotated[bool, typer.Option("--insecure", help="Allow plain HTTP beyond loopback.")]
