"""The members' side of a relay, over real links, with the test in the server's place."""

import asyncio
import socket
from contextlib import AsyncExitStack
from dataclasses import replace

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa, x25519

from colonnade_client.relay import Relay
from colonnade_common.certificates import Authority, Credentials, certificate_pem, key_pem
from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import PeerError, PolicyError
from colonnade_common.link.dialler import Dialler
from colonnade_common.link.listener import listen
from colonnade_common.wire.relay_pb2 import Parcel, RelayKey, RelayKeys
from institutions import FORMS, Institution

AUTHORITY = Authority.create(days=1)
NAMES = {name: f"{name}.client.colonnade" for name in "abc"}
CREDENTIALS = {name: AUTHORITY.issue(NAMES[name], days=1) for name in NAMES}
STATE = {"weights": np.random.default_rng(0).normal(size=(40, 5)).astype(np.float32), "steps": [{"name": "glucose"}]}


def group(*, credentials=None, jobs=None, allowed=NAMES, edit=lambda keys: keys):
    """Return what joining gave each of a, b and c: a Relay or an error. `edit` changes the keys in transit."""
    network = LinkSettings(reply_seconds=20)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    async def main():
        accepted = asyncio.Queue()

        async def admit(caller):
            accepted.put_nowait(await caller.welcome(""))

        async with AsyncExitStack() as stack:
            await stack.enter_async_context(
                listen(address, name="server", credentials=None, link_settings=network, admit=admit)
            )
            links, joining = [], []
            for name, own in (CREDENTIALS | (credentials or {})).items():
                link = await Dialler(
                    name=name,
                    peer="server",
                    address=address,
                    certificate_name="",
                    credentials=None,
                    link_settings=network,
                ).dial()
                links.append(await accepted.get())
                stack.push_async_callback(link.close)
                stack.push_async_callback(links[-1].close)
                job = (jobs or {}).get(name, "job")
                joining.append(
                    asyncio.create_task(Relay.join(link, name=name, job=job, credentials=own, members=allowed))
                )
            keys = RelayKeys(keys=edit([await link.receive(RelayKey) for link in links]))
            for link in links:
                await link.send(keys)
            return await asyncio.gather(*joining, return_exceptions=True)

    return asyncio.run(main())


def changed(message, **fields):
    return type(message)(**{field.name: value for field, value in message.ListFields()} | fields)


def test_state_goes_round_members_with_elliptic_curve_and_rsa_keys():
    key = rsa.generate_private_key(65537, 2048)
    chain = certificate_pem(AUTHORITY.sign(key.public_key(), NAMES["b"], days=1))
    with_rsa = Credentials(CREDENTIALS["b"].authority, chain, key_pem(key))
    a, b, c = group(credentials={"b": with_rsa}, edit=lambda keys: keys[::-1])
    assert a.members == b.members == c.members == ["c", "b", "a"]
    state = STATE
    for _ in range(2):
        state = a.unseal(c.seal("a", c.unseal(b.seal("c", b.unseal(a.seal("b", state))))))
    np.testing.assert_equal(state, STATE)


def test_a_parcel_shows_nothing_of_its_state_and_never_repeats():
    a, _, _ = group()
    first, second = (a.seal("b", STATE).SerializeToString() for _ in range(2))
    assert b"glucose" not in first
    assert not any(row.tobytes() in first for row in STATE["weights"])
    assert first[100:116] not in second


def test_a_parcel_opens_once_unchanged_and_for_its_recipient_alone():
    a, b, c = group()
    _, b_in_a_later_attempt, _ = group()
    older, parcel = a.seal("b", STATE), a.seal("b", STATE)
    flipped = bytes([parcel.ciphertext[0] ^ 1]) + parcel.ciphertext[1:]
    for member, bad in [
        (c, parcel),
        (a, parcel),
        (b_in_a_later_attempt, parcel),
        (b, changed(parcel, ciphertext=flipped)),
        (b, changed(parcel, sender="c")),
        (b, changed(parcel, serial=9)),
        (b, changed(parcel, signature=b"")),
        (b, Parcel()),
    ]:
        with pytest.raises(PeerError, match="server broke the protocol: it sent a parcel"):
            member.unseal(bad)
    np.testing.assert_equal(b.unseal(parcel), STATE)
    for replayed in (parcel, older):
        with pytest.raises(PeerError, match="a second time, or out of order"):
            b.unseal(replayed)


@pytest.mark.parametrize("recipient", ["server", "a"])
def test_a_member_seals_for_the_other_members_only(recipient):
    with pytest.raises(PeerError, match="outside the relay group"):
        group()[0].seal(recipient, STATE)


def test_a_site_refuses_a_member_that_its_policy_does_not_name():
    refusal, _, c = group(allowed={name: NAMES[name] for name in "ab"})
    assert isinstance(refusal, PolicyError)
    assert 'add "c" to relay_with under [clients.a.policy]' in refusal.public
    assert isinstance(c, Relay)


OTHER_KEY = x25519.X25519PrivateKey.generate().public_key().public_bytes_raw()
STRANGER = replace(Authority.create(days=1).issue(NAMES["c"], days=1), authority=CREDENTIALS["c"].authority)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"credentials": {"c": STRANGER}}, "is not from the authority"),
        ({"credentials": {"c": AUTHORITY.issue(NAMES["c"], days=-1)}}, "has expired"),
        ({"credentials": {"c": AUTHORITY.issue("server.colonnade", days=1)}}, "is not for c.client.colonnade"),
        ({"jobs": {"c": "another"}}, "c did not sign for this job"),
        ({"edit": lambda keys: [*keys[:2], changed(keys[2], public_key=OTHER_KEY)]}, "c did not sign"),
        ({"edit": lambda keys: [*keys[:2], changed(keys[2], certificate_chain=b"x")]}, "malformed"),
        ({"edit": lambda keys: keys[1:]}, "each member once"),
        ({"edit": lambda keys: [*keys, keys[1]]}, "each member once"),
    ],
)
def test_a_key_counts_only_under_its_members_certificate_and_for_this_job(fault, message):
    refusal = group(**fault)[0]
    assert isinstance(refusal, PeerError)
    assert message in refusal.public


@pytest.mark.parametrize("form", FORMS)
def test_a_group_accepts_the_certificates_that_tls_accepts(tmp_path, form):
    office = Institution(tmp_path, **FORMS[form])
    a, b, _ = group(credentials={member: office.issue(name) for member, name in NAMES.items()})
    np.testing.assert_equal(b.unseal(a.seal("b", STATE)), STATE)


@pytest.mark.parametrize(
    ("authority", "leaf", "message"),
    [
        ({"intermediate": "basicConstraints=CA:false"}, {}, "invalid CA certificate"),
        ({"root": "basicConstraints=CA:true\nnameConstraints=permitted;DNS:example.test"}, {}, "permitted subtree"),
        ({"intermediate": "basicConstraints=CA:true\nextendedKeyUsage=serverAuth"}, {}, "key usage clientAuth"),
        ({}, {"extensions": f"subjectAltName=DNS:{NAMES['c']}\nextendedKeyUsage=serverAuth"}, "key usage clientAuth"),
        ({}, {"extensions": "subjectAltName=DNS:*.client.colonnade"}, "is not for c.client.colonnade"),
        ({"key": "rsa:2048"}, {"options": "-md5"}, "MD5"),
    ],
)
def test_a_group_refuses_the_certificates_that_a_listener_refuses(tmp_path, authority, leaf, message):
    theirs = Institution(tmp_path, **authority).issue(NAMES["c"], **leaf)
    trusting = replace(CREDENTIALS["a"], authority=CREDENTIALS["a"].authority + theirs.authority)
    refusal = group(credentials={"a": trusting, "c": theirs})[0]
    assert isinstance(refusal, PeerError) and message in refusal.public


def test_a_key_in_the_certificates_file_stays_at_its_member():
    sent, own = [], CREDENTIALS["a"]
    group(credentials={"a": replace(own, chain=own.chain + own.key)}, edit=lambda keys: sent.extend(keys) or keys)
    assert sent[0].certificate_chain == own.chain
