"""A member's side of a relay group, whose members hand their state to one another through the server.

The server only forwards. It cannot read a parcel, forge one, deliver one twice, or add a member that the site has not
named. That rests on the authority: whoever can issue a certificate in a member's name can stand in for that member.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hashes, hpke, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from safetensors import SafetensorError

from colonnade_common.certificates import USABLE_KEYS, Credentials, is_usable
from colonnade_common.config.links import is_party_name
from colonnade_common.errors import PeerError, PolicyError
from colonnade_common.link.link import Link
from colonnade_common.storage.state import State, from_bytes, to_bytes
from colonnade_common.trust import UntrustedError, certified
from colonnade_common.wire.relay_pb2 import HandOver, Parcel, RelayKey, RelayKeys

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PSS = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH)

_Signer = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_Verifier = ec.EllipticCurvePublicKey | rsa.RSAPublicKey


@dataclass
class _Member:
    verifier: _Verifier
    public_key: X25519PublicKey
    last_serial: int = 0


class Relay:
    """Lasts for one attempt at one job, as does the key that opens this member's parcels."""

    def __init__(self, link: Link, *, name: str, job: str, credentials: Credentials) -> None:
        self.members: list[str] = []  # in the server's order; the first fits the column steps
        self._link, self._name, self._job = link, name, job
        self._signer = _signer_of(credentials)
        self._private_key = X25519PrivateKey.generate()
        self._others: dict[str, _Member] = {}
        self._serial = 0

    @classmethod
    async def join(
        cls, link: Link, *, name: str, job: str, credentials: Credentials, members: Mapping[str, str]
    ) -> "Relay":
        """Exchange keys with the group. `members` maps each client that the site allows to its certificate's name."""
        relay = cls(link, name=name, job=job, credentials=credentials)
        own = RelayKey(
            name=name,
            certificate_chain=credentials.public_chain,
            public_key=relay._private_key.public_key().public_bytes_raw(),
        )
        own.signature = _sign(relay._signer, relay._key_statement(own))
        await link.send(own)

        keys = list((await link.receive(RelayKeys)).keys)
        relay.members = [key.name for key in keys]
        if own not in keys or len(set(relay.members)) < len(keys) or not all(map(is_party_name, relay.members)):
            raise link.violation("a relay group that does not list each member once, with its own key")
        for key in keys:
            if key.name == name:
                continue
            if key.name not in members:
                raise PolicyError(
                    f"refuses to share its encoder with {key.name}. "
                    f'To allow that, add "{key.name}" to relay_with under [clients.{name}.policy] at {name}.'
                )
            relay._admit(key, _certified_key(key, members[key.name], credentials))
        return relay

    def seal(self, recipient: str, state: State) -> Parcel:
        """Return `state` encrypted for `recipient` alone."""
        if recipient not in self._others:
            raise self._link.violation("an order to hand over to a client outside the relay group")
        self._serial += 1
        public_key = self._others[recipient].public_key
        address = self._address(self._name, recipient, public_key, self._serial)
        try:
            ciphertext = _SUITE.encrypt(to_bytes(state), public_key, info=address)
        except ValueError:
            raise self._link.violation(f"a relay key for {recipient} that cannot be used") from None
        signature = _sign(self._signer, address + hashlib.sha256(ciphertext).digest())
        return Parcel(sender=self._name, serial=self._serial, ciphertext=ciphertext, signature=signature)

    def unseal(self, parcel: Parcel) -> State:
        """Return the state that another member sealed for this one."""
        sender = self._others.get(parcel.sender)
        if sender is None:
            raise self._link.violation("a parcel from outside the relay group")
        address = self._address(parcel.sender, self._name, self._private_key.public_key(), parcel.serial)
        ciphertext = parcel.ciphertext
        if not _verifies(sender.verifier, parcel.signature, address + hashlib.sha256(ciphertext).digest()):
            raise self._link.violation(f"a parcel that {parcel.sender} did not sign for this member and this job")
        if parcel.serial <= sender.last_serial:
            raise self._link.violation(f"a parcel from {parcel.sender} a second time, or out of order")
        sender.last_serial = parcel.serial
        try:
            return from_bytes(_SUITE.decrypt(ciphertext, self._private_key, info=address))
        except (InvalidTag, SafetensorError, KeyError, ValueError):
            raise self._link.violation(f"a parcel from {parcel.sender} that cannot be read") from None

    @property
    def is_first(self) -> bool:
        return self.members[0] == self._name

    async def from_first(self, state: State) -> State:
        """Return the first member's `state`, which it hands to each of the others."""
        if not self.is_first:
            return self.unseal(await self._link.receive(Parcel))
        for _ in self.members[1:]:
            await self._link.send(self.seal((await self._link.receive(HandOver)).recipient, state))
        return state

    def _admit(self, key: RelayKey, verifier: _Verifier) -> None:
        if len(key.public_key) != 32 or not _verifies(verifier, key.signature, self._key_statement(key)):
            raise self._link.violation(f"a relay key that {key.name} did not sign for this job")
        self._others[key.name] = _Member(verifier, X25519PublicKey.from_public_bytes(key.public_key))

    # The certificate's key also signs TLS handshakes. These labels keep each use of it apart from the others.
    def _key_statement(self, key: RelayKey) -> bytes:
        return json.dumps(["colonnade relay key", self._job, key.name, key.public_key.hex()]).encode()

    def _address(self, sender: str, recipient: str, recipient_key: X25519PublicKey, serial: int) -> bytes:
        key = recipient_key.public_bytes_raw().hex()
        return json.dumps(["colonnade relay parcel", self._job, sender, recipient, key, serial]).encode()


def _certified_key(key: RelayKey, certificate_name: str, own: Credentials) -> _Verifier:
    """Return the public key in a member's certificate, if the authority issued that for `certificate_name`."""
    refusal = f"refuses {key.name} as a member of its relay group: its certificate"
    try:
        certificate = certified(
            key.certificate_chain, name=certificate_name, purpose="clientAuth", authority=own.authority
        )
    except UntrustedError as fault:
        raise PeerError(f"{refusal} {fault}. Check it, and certificate_name under [clients.{key.name}].") from None
    if own.has_revoked(certificate):
        raise PeerError(f"{refusal} is revoked.")
    if not isinstance(public_key := certificate.public_key(), _Verifier) or not is_usable(public_key):
        raise PeerError(f"{refusal} holds a weak or unusual key. It needs {USABLE_KEYS}.")
    return public_key


def _signer_of(credentials: Credentials) -> _Signer:
    key = serialization.load_pem_private_key(credentials.key, password=None)
    assert isinstance(key, _Signer)  # or the credentials would not have loaded
    return key


def _sign(key: _Signer, statement: bytes) -> bytes:
    if isinstance(key, rsa.RSAPrivateKey):
        return key.sign(statement, _PSS, hashes.SHA256())
    return key.sign(statement, ec.ECDSA(hashes.SHA256()))


def _verifies(key: _Verifier, signature: bytes, statement: bytes) -> bool:
    try:
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(signature, statement, _PSS, hashes.SHA256())
        else:
            key.verify(signature, statement, ec.ECDSA(hashes.SHA256()))
    except InvalidSignature:
        return False
    return True
