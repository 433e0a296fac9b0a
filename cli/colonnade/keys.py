"""Keys for real sites. A private key stays where it is made; only requests and certificates travel."""

import datetime
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

from colonnade_common.certificates import (
    USABLE_KEYS,
    Authority,
    certificate_pem,
    is_usable,
    key_fingerprint_of,
    key_pem,
    new_key,
    read_revoked,
)
from colonnade_common.config.links import default_certificate_name, is_party_name, plain_fingerprint
from colonnade_common.errors import ConfigError, quote
from colonnade_common.storage.files import write_atomically

AUTHORITY, AUTHORITY_KEY = "authority.pem", "authority-key.pem"
CERTIFICATE, KEY, REQUEST = "certificate.pem", "key.pem", "request.pem"

T = TypeVar("T")


def create_authority(folder: Path, *, days: int) -> x509.Certificate:
    for path in folder / AUTHORITY_KEY, folder / AUTHORITY:
        if path.exists():
            raise ConfigError(f"{path} exists, and certificates may depend on it. Choose another folder with --out.")
    authority = Authority.create(days=days)
    _write(folder / AUTHORITY_KEY, key_pem(authority.key), private=True)
    _write(folder / AUTHORITY, certificate_pem(authority.certificate))
    return authority.certificate


def write_request(folder: Path, certificate_name: str) -> x509.CertificateSigningRequest:
    """Ask for a certificate. A key that is in `folder` is kept, so the party can go on until the answer comes."""
    if not (folder / KEY).exists():
        _write(folder / KEY, key_pem(new_key()), private=True)
    request = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, certificate_name[:64])]))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(certificate_name)]), critical=False)
        .sign(_load_key(folder / KEY), hashes.SHA256())
    )
    _write(folder / REQUEST, request.public_bytes(serialization.Encoding.PEM))
    return request


def read_request(path: Path, certificate_name: str) -> x509.CertificateSigningRequest:
    """Return a request that asks for `certificate_name` and nothing else, and was made by its key's holder."""
    request = _load(path, x509.load_pem_x509_csr, "a certificate request. Use the file from `colonnade keys request`")
    if not request.is_signature_valid:
        raise ConfigError(f"{path} was changed after it was made. Ask its site to send it again.")
    if not is_usable(request.public_key()):
        raise ConfigError(f"{path} has a weak or unusual key. Ask for {USABLE_KEYS}.")
    asked = [
        name.lower()
        for extension in request.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value.get_values_for_type(x509.DNSName)
    ]
    if asked != [certificate_name.lower()]:
        raise ConfigError(
            f"{path} asks for {asked!r}, not for {certificate_name}. Check --name, and who sent the request."
        )
    return request


def sign_request(
    request: x509.CertificateSigningRequest, certificate_name: str, *, authority: Path, out: Path, days: int
) -> x509.Certificate:
    """Write what the site needs into `out`: its certificate, and the authority's."""
    signer = _load_authority(authority)
    end = signer.certificate.not_valid_after_utc
    days_left = (end - datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=1)) / datetime.timedelta(days=1)
    if days_left <= 0:
        raise ConfigError(f"the authority expired on {end:%Y-%m-%d}. Make a new one with `colonnade keys init`.")
    if (out / CERTIFICATE).exists():
        present = _load(out / CERTIFICATE, x509.load_pem_x509_certificate, "a certificate")
        if present.public_key() != request.public_key():
            raise ConfigError(f"{out / CERTIFICATE} belongs to another key. Choose another folder with --out.")
    if (out / AUTHORITY).exists() and (out / AUTHORITY).read_bytes() != certificate_pem(signer.certificate):
        raise ConfigError(f"{out / AUTHORITY} holds another authority. Choose another folder with --out.")
    certificate = signer.sign(request.public_key(), certificate_name, days=min(days, days_left))
    _write(out / CERTIFICATE, certificate_pem(certificate))
    _write(out / AUTHORITY, certificate_pem(signer.certificate))
    return certificate


def certificate_name_for(party: str, given: str | None) -> str:
    if not is_party_name(party):
        raise ConfigError(f'"{party}" cannot name a party. Use up to 40 letters, digits, - and _, a letter first.')
    if given is not None and not (given and given.isascii() and given.replace(".", "").replace("-", "").isalnum()):
        raise ConfigError(f'"{given}" is not a DNS name. Use letters, digits, hyphens and dots.')
    return given or default_certificate_name(party)


def revoke(named: str, path: Path) -> str:
    """Add a fingerprint to the list in `path`, and return it. A certificate's file stands for its key's."""
    try:
        fingerprint = plain_fingerprint(named)
    except ValueError:
        if not os.path.isfile(named):
            raise ConfigError(
                f"{quote(named)} is neither a fingerprint of 64 hexadecimal digits nor a certificate's file."
            ) from None
        fingerprint = key_fingerprint_of(_load(Path(named), x509.load_pem_x509_certificate, "a certificate"))
    if fingerprint not in read_revoked(path):
        before = path.read_text(encoding="utf-8-sig").splitlines() if path.exists() else []
        lines = [*before, f"{fingerprint}  # {datetime.datetime.now(datetime.UTC):%Y-%m-%d}", ""]
        write_atomically(path, "\n".join(lines).encode(), private=False)
    return fingerprint


def _load_authority(folder: Path) -> Authority:
    if not (folder / AUTHORITY_KEY).exists():
        raise ConfigError(
            f"{folder} has no {AUTHORITY_KEY}. Name the folder of `colonnade keys init` with --authority."
        )
    certificate = _load(folder / AUTHORITY, x509.load_pem_x509_certificate, "a certificate")
    key = _load_key(folder / AUTHORITY_KEY)
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise ConfigError(f"{folder / AUTHORITY_KEY} is not the key of {folder / AUTHORITY}. Restore the pair.")
    return Authority(certificate, key)


def _load_key(path: Path) -> ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey:
    what = f"a private key without a passphrase, of {USABLE_KEYS}"
    key = _load(path, lambda pem: serialization.load_pem_private_key(pem, password=None), what)
    if not isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey) or not is_usable(key.public_key()):
        raise ConfigError(f"{path} is not {what}.")
    return key


def _load(path: Path, parse: Callable[[bytes], T], what: str) -> T:
    try:
        return parse(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ConfigError(f"{path} is not {what}.") from None


def _write(path: Path, pem: bytes, *, private: bool = False) -> None:
    try:
        write_atomically(path, pem, private=private)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}. Choose another folder with --out.") from None
