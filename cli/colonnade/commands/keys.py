"""`colonnade keys`."""

from pathlib import Path
from typing import Annotated

import typer

from colonnade.commands.options import ConfigFile

app = typer.Typer(help="Make keys for real sites. A private key never leaves its machine.", no_args_is_help=True)

_NAME_HELP = '"server", "helper", or the name of a client.'
_Days = Annotated[int, typer.Option(min=1, max=36500, metavar="N", help="How long the certificate is valid.")]
_CertificateName = Annotated[
    str | None,
    typer.Option(metavar="DNS", help="The party's certificate_name, if the config sets one.", show_default=False),
]


@app.command()
def init(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to keep the authority.")] = Path("authority"),
    days: _Days = 3650,
) -> None:
    """Create the federation's certificate authority. Do this once, on one machine."""
    from colonnade import keys
    from colonnade_common.certificates import fingerprint_of

    certificate = keys.create_authority(out, days=days)
    typer.echo(f"Created an authority in {out}, valid until {certificate.not_valid_after_utc:%Y-%m-%d}.")
    typer.echo(f"Authority fingerprint: {fingerprint_of(certificate)}")
    typer.echo(f"Keep {out / keys.AUTHORITY_KEY} secret: whoever has it can pose as any party.")
    typer.echo("Next: each party runs `colonnade keys request NAME` on its own machine.")


@app.command()
def request(
    name: Annotated[str, typer.Argument(help=_NAME_HELP, show_default=False)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where this party keeps its keys.")] = Path("keys"),
    certificate_name: _CertificateName = None,
) -> None:
    """Make this party's key, unless it has one, and a request for its certificate."""
    from colonnade import keys
    from colonnade_common.certificates import key_fingerprint_of

    wanted = keys.certificate_name_for(name, certificate_name)
    verb = "Kept" if (out / keys.KEY).exists() else "Made"
    made = keys.write_request(out, wanted)
    typer.echo(f"{verb} the private key {out / keys.KEY}. It stays on this machine.")
    typer.echo(f"Key fingerprint: {key_fingerprint_of(made)}")
    typer.echo(f"Next: send {out / keys.REQUEST}, which asks for {wanted}, to whoever keeps the authority.")


@app.command()
def sign(
    request: Annotated[Path, typer.Argument(help="The request that a party sent.", show_default=False)],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help=f"Who sent it: {_NAME_HELP}")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the two files to send back.")],
    authority: Annotated[Path, typer.Option(metavar="DIR", help="The folder of `keys init`.")] = Path("authority"),
    days: _Days = 365,
    certificate_name: _CertificateName = None,
) -> None:
    """Answer a request with a certificate, if it asks for the role of the party that sent it."""
    from colonnade import keys
    from colonnade_common.certificates import fingerprint_of, key_fingerprint_of

    wanted = keys.certificate_name_for(name, certificate_name)
    received = keys.read_request(request, wanted)
    certificate = keys.sign_request(received, wanted, authority=authority, out=out, days=days)
    typer.echo(f"Signed {wanted}, valid until {certificate.not_valid_after_utc:%Y-%m-%d}.")
    typer.echo(f"Key fingerprint: {key_fingerprint_of(received)}")
    typer.echo(f"Certificate fingerprint: {fingerprint_of(certificate)}")
    typer.echo(
        f"Next: confirm the key fingerprint with {name}. Then send it {out / keys.CERTIFICATE} and "
        f"{out / keys.AUTHORITY}, to put beside its key."
    )


@app.command()
def revoke(
    file: ConfigFile,
    fingerprint: Annotated[
        str, typer.Argument(help="Of a key or a certificate, as `keys sign` prints them; or the certificate's file.")
    ],
) -> None:
    """Refuse a key or a certificate at this party, and cut its links within a second."""
    from colonnade import keys
    from colonnade_common.federation.loading import load_config

    path = load_config(file).tls.revoked
    typer.echo(f"Revoked {keys.revoke(fingerprint, path)} in {path}.")
    typer.echo("Next: do the same at each party that it talks to. Its owner can come back with a new key.")
