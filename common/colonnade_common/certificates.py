"""Keys and certificates. A party's name and role are a DNS name in its certificate."""

import datetime
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes, PublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from colonnade_common.config.links import TlsSettings, plain_fingerprint
from colonnade_common.errors import ConfigError

USABLE_KEYS = "P-256, P-384, or RSA of 2,048 bits or more"
Purpose = Literal["serverAuth", "clientAuth"]

_PURPOSES = {"serverAuth": ExtendedKeyUsageOID.SERVER_AUTH, "clientAuth": ExtendedKeyUsageOID.CLIENT_AUTH}
_CLOCK_SKEW = datetime.timedelta(hours=1)


@dataclass(frozen=True, repr=False)
class Credentials:
    """What one party needs for mutual TLS, as PEM."""

    authority: bytes
    chain: bytes
    key: bytes
    revoked: Path | None = None

    @property
    def certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.chain)

    @property
    def public_chain(self) -> bytes:
        """What peers may see of `chain`, whose file may hold the private key too."""
        return b"".join(map(certificate_pem, x509.load_pem_x509_certificates(self.chain)))

    def has_revoked(self, certificate: x509.Certificate) -> bool:
        """The list is read anew, so that it acts on links that are up."""
        listed = read_revoked(self.revoked) if self.revoked else None
        return bool(listed and listed & {fingerprint_of(certificate), key_fingerprint_of(certificate)})

    @classmethod
    def load(cls, tls: TlsSettings) -> "Credentials":
        credentials = cls(
            _read(tls.authority, "authority"), _read(tls.certificate, "certificate"), _read(tls.key, "key"), tls.revoked
        )
        read_revoked(tls.revoked)
        _parse_certificate(credentials.authority, tls.authority)
        certificate = _parse_certificate(credentials.chain, tls.certificate)
        try:
            key = serialization.load_pem_private_key(credentials.key, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ConfigError(f"{tls.key} is not a PEM private key without a passphrase.") from None
        if key.public_key() != certificate.public_key():
            raise ConfigError(f"{tls.key} is not the key of {tls.certificate}. Set the matching pair under [tls].")
        if not is_usable(key.public_key()):
            raise ConfigError(
                f"{tls.key} holds a key ({_kind_of(key.public_key())}) that the links' TLS cannot use, or not safely. "
                f"It needs {USABLE_KEYS}. Move it away, and make another with `colonnade keys request`."
            )
        if certificate.not_valid_after_utc < datetime.datetime.now(datetime.UTC):
            raise ConfigError(
                f"{tls.certificate} expired on {certificate.not_valid_after_utc:%Y-%m-%d}. Request a new one."
            )
        return credentials


@dataclass(frozen=True, repr=False)
class Authority:
    """A federation's own certificate authority."""

    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def create(cls, *, days: int) -> "Authority":
        key = new_key()
        identifier = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        name = _subject(f"Colonnade authority {identifier.digest[:4].hex()}")
        certificate = (
            _builder(name, name, key.public_key(), days)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate, key)

    def sign(self, public_key: CertificatePublicKeyTypes, certificate_name: str, *, days: float) -> x509.Certificate:
        return (
            _builder(_subject(certificate_name), self.certificate.subject, public_key, days)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=False), critical=True)
            .add_extension(x509.ExtendedKeyUsage(_PURPOSES.values()), critical=False)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(certificate_name)]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), critical=False)
            .sign(self.key, hashes.SHA256())
        )

    def issue(self, certificate_name: str, *, days: float) -> Credentials:
        """Make a party's key here as well. That is for trials: a real site makes its own."""
        key = new_key()
        certificate = self.sign(key.public_key(), certificate_name, days=days)
        return Credentials(certificate_pem(self.certificate), certificate_pem(certificate), key_pem(key))


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def is_usable(key: PublicKeyTypes) -> bool:
    """gRPC's TLS signs with no other curve, and its handshake then fails as if the peer were at fault."""
    if isinstance(key, ec.EllipticCurvePublicKey):
        return key.curve.name in ("secp256r1", "secp384r1")
    return isinstance(key, rsa.RSAPublicKey) and key.key_size >= 2048


def key_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def certificate_pem(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.PEM)


def fingerprint_of(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def key_fingerprint_of(signed: x509.Certificate | x509.CertificateSigningRequest) -> str:
    """It is the same in a request, and in every certificate for that key."""
    key = signed.public_key().public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return hashlib.sha256(key).hexdigest()


def read_revoked(path: Path) -> set[str]:
    """A list that cannot be read is a fault, since it may name the peer."""
    try:
        lines = [line.partition("#")[0].strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
        return {plain_fingerprint(line) for line in lines if line}
    except FileNotFoundError:
        return set()
    except OSError as error:
        raise ConfigError(f"cannot read the list of revoked certificates, {path}: {error.strerror}.") from None
    except ValueError:
        raise ConfigError(f"{path} has a line that is no fingerprint of 64 hexadecimal digits. Correct it.") from None


def names_in(pem: bytes) -> frozenset[str]:
    """Return the DNS names of the first certificate in `pem`, in lower case."""
    try:
        names = x509.load_pem_x509_certificate(pem).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return frozenset()
    return frozenset(name.lower() for name in names.value.get_values_for_type(x509.DNSName))


def allows(certificate: x509.Certificate, purpose: Purpose) -> bool:
    with suppress(x509.ExtensionNotFound):  # then any purpose is allowed
        return _PURPOSES[purpose] in certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    return True


def _kind_of(key: PublicKeyTypes) -> str:
    if isinstance(key, ec.EllipticCurvePublicKey):
        return key.curve.name.replace("secp521r1", "P-521")
    if isinstance(key, rsa.RSAPublicKey):
        return f"RSA of {key.key_size:,} bits"
    return type(key).__name__.removesuffix("PublicKey")


def _read(path: Path, setting: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"cannot read {path}: {error.strerror}. Make keys with `colonnade keys` or `colonnade provision`, "
            f"or set {setting} under [tls]."
        ) from None


def _parse_certificate(pem: bytes, path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificates(pem)[0]
    except ValueError:
        raise ConfigError(f"{path} is not a PEM certificate.") from None


def _subject(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name[:64])])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: CertificatePublicKeyTypes, days: float
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    end = now + datetime.timedelta(days=days)
    return x509.CertificateBuilder(
        issuer, subject, key, x509.random_serial_number(), min(now, end) - _CLOCK_SKEW, end
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        encipher_only=False,
        decipher_only=False,
    )
