"""Addresses, names, certificates and timeouts. Each party's own file decides these for it."""

import ipaddress
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from colonnade_common.config.base import FilePath, Settings
from colonnade_common.errors import ConfigError

SERVER, HELPER = "server", "helper"
MAX_CLIENTS = 64


def is_party_name(name: str) -> bool:
    # Names become folder names and labels of a DNS name.
    return re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name) is not None


def is_person_name(name: str) -> bool:
    return re.fullmatch(r"\w([\w .@'+-]{0,58}[\w.])?", name) is not None


def default_certificate_name(party: str) -> str:
    if party in (SERVER, HELPER):
        return f"{party}.colonnade"
    return f"{party.lower().replace('_', '-').rstrip('-')}.client.colonnade"


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _check_address(address: str) -> str:
    if not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:.]+\]):\d{1,5}", address) or not 0 < host_and_port(address)[1] < 65536:
        raise ValueError('write HOST:PORT, such as "127.0.0.1:7400"')
    return address


def parse_address(address: str, *, option: str) -> tuple[str, int]:
    try:
        return host_and_port(_check_address(address))
    except ValueError:
        raise ConfigError(f"{option} takes HOST:PORT, such as 127.0.0.1:8400, not {address!r}.") from None


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def is_private_cluster(address: str) -> bool:
    scheme, _, rest = address.partition("://")
    return scheme == "tls" or is_loopback(host_and_port(rest)[0])


def _check_cluster(address: str) -> str:
    scheme, _, rest = address.partition("://")
    if scheme not in ("tls", "tcp"):
        raise ValueError('write tls://HOST:PORT, such as "tls://scheduler:8786"')
    _check_address(rest)
    if not is_private_cluster(address):
        raise ValueError("beyond loopback a cluster needs tls://, since its workers get this site's columns")
    return address


def plain_fingerprint(text: str) -> str:
    """Return a SHA-256 fingerprint as 64 lower-case digits. OpenSSL and browsers print it with colons or spaces."""
    digits = re.sub(r"[:\s]", "", text).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", digits):
        raise ValueError("write the 64 hexadecimal digits that `colonnade check` prints at the helper")
    return digits


Address = Annotated[str, AfterValidator(_check_address)]
ClusterAddress = Annotated[str, AfterValidator(_check_cluster)]
Fingerprint = Annotated[str, AfterValidator(plain_fingerprint)]


class TlsSettings(Settings):
    authority: FilePath = Field(
        Path("keys/authority.pem"), validate_default=True, description="The certificates of the authorities to trust."
    )
    certificate: FilePath = Field(
        Path("keys/certificate.pem"),
        validate_default=True,
        description="This party's certificate, followed by any intermediate ones.",
    )
    key: FilePath = Field(Path("keys/key.pem"), validate_default=True, description="This party's private key.")
    revoked: FilePath = Field(
        Path("keys/revoked.txt"),
        validate_default=True,
        description="The fingerprints of the certificates and keys to refuse, if this file exists.",
    )


class LinkSettings(Settings):
    keepalive_seconds: float = Field(10, ge=0.1, le=3600, description="How often a quiet link is pinged.")
    silence_seconds: float = Field(
        20, ge=0.1, le=3600, description="A link counts as dropped when a ping goes unanswered this long."
    )
    rejoin_seconds: float = Field(
        120, ge=0, description="How long a job waits for a party whose link dropped, before it names it and fails."
    )
    reply_seconds: float = Field(
        3600, gt=0, description="How long to wait for a connected peer's next message. It must cover local pretraining."
    )
    redial_seconds: float = Field(2, gt=0, description="The longest pause between two attempts to dial.")
    transcripts: FilePath | None = Field(
        None, description="A folder in which to record every message that this party receives, for an audit."
    )
    transcript_megabytes: float | None = Field(
        None, gt=0, description="Record only this much of the masked values from each peer. They can run to gigabytes."
    )
