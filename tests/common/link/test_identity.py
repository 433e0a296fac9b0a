import asyncio
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import hashes
from grpc_health.v1 import health_pb2, health_pb2_grpc

from colonnade_common.certificates import Authority, Credentials
from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import ConfigError, LinkLostError, PeerError
from colonnade_common.link.transport import IDENTIFY, SERVICE
from colonnade_common.wire.link_pb2 import Abort, Hello
from institutions import FORMS, Institution


def stranger(wire, certificate_name):
    """Keys from another authority, at a party that trusts ours."""
    return replace(Authority.create(days=1).issue(certificate_name, days=1), authority=wire.keys("lab").authority)


def fingerprint(credentials):
    return credentials.certificate.fingerprint(hashes.SHA256()).hex(":").upper()


CALLERS = {
    "another authority": (lambda wire: {"credentials": stranger(wire, "lab.client.colonnade")}, "TLS handshake"),
    "expired": (lambda wire: {"credentials": wire.keys("lab", days=-1)}, "TLS handshake"),
    "no certificate": (lambda wire: {"credentials": Credentials(wire.keys("lab").authority, None, None)}, "handshake"),
    "plaintext": (lambda wire: {"credentials": None}, "leave out --insecure"),
    "another's name": (lambda wire: {"name": "bank"}, "claims to be bank"),
    "the server's role": (lambda wire: {"name": "server"}, "claims to be server"),
    "an impossible name": (lambda wire: {"name": "../lab"}, "a name that no party can have"),
}


@pytest.mark.parametrize("case", CALLERS)
async def test_a_listener_refuses_a_caller_and_admits_the_next(wire, case):
    changes, complaint = CALLERS[case]
    await wire.listen()
    with pytest.raises(PeerError, match=complaint):
        await wire.dialler(**changes(wire)).dial()
    assert wire.admitted.empty()
    assert (await wire.pair())[1].peer == "lab"


LISTENERS = {
    "another authority": (lambda wire: stranger(wire, "helper.colonnade"), "not from the authority"),
    "expired": (lambda wire: wire.keys("helper", days=-1), "has expired"),
    "a client in the role": (lambda wire: wire.keys("bank"), "not for helper.colonnade"),
    "plaintext": (lambda wire: None, "check that it uses TLS"),
}


@pytest.mark.parametrize("case", LISTENERS)
async def test_a_dialler_refuses_a_listener_and_says_why(wire, case):
    credentials, complaint = LISTENERS[case]
    await wire.listen(credentials=credentials(wire))
    with pytest.raises(PeerError, match=f"cannot reach helper at {wire.address}: .*{complaint}"):
        await wire.dialler().dial()
    assert wire.admitted.empty()


async def test_another_protocol_version_is_refused(wire):
    await wire.listen()
    answer = await (await wire.raw(protocol_version=99)).read()
    assert "version 99" in Abort.FromString(answer.body).reason


async def test_a_second_listener_cannot_share_a_port(wire):
    await wire.listen()
    with pytest.raises(ConfigError, match="the port is taken"):
        await wire.listen()


async def test_a_dialler_waits_for_a_listener_that_starts_later(wire):
    dialling = asyncio.create_task(wire.dialler().keep_dialling(seconds=None))
    with pytest.raises(PeerError, match=r"nothing listens there\. Gave up after 0\.1 s"):
        await wire.dialler().keep_dialling(seconds=0.1)
    await wire.listen()
    wire.stack.push_async_callback((await dialling).close)
    await (await wire.admitted.get()).close()


async def test_a_dial_that_gets_no_answer_ends_after_the_silence_limit(wire):
    held = []
    mute = await asyncio.start_server(lambda _, writer: held.append(writer), *wire.address.split(":"))
    async with mute:
        with pytest.raises(LinkLostError, match="there is no answer"):
            await asyncio.wait_for(wire.dialler(link_settings=LinkSettings(silence_seconds=0.3)).dial(), 15)
        for writer in held:
            writer.close()


async def test_the_standard_health_service_answers(wire):
    await wire.listen()
    health = health_pb2_grpc.HealthStub(await wire.channel())
    for service in "", SERVICE:
        answer = await health.Check(health_pb2.HealthCheckRequest(service=service))
        assert answer.status == answer.SERVING


async def test_the_pinned_helper_is_accepted(wire):
    await wire.listen(credentials=(genuine := wire.keys("helper")))
    lab, helper = await wire.pair(fingerprint=fingerprint(genuine))
    await lab.send(Hello(name="pinned"))
    assert (await helper.receive(Hello)).name == "pinned"
    assert all(flow.socket_bytes for flow in lab.flows())


async def test_a_pin_refuses_another_helper_from_the_same_authority(wire):
    await wire.listen()
    with pytest.raises(PeerError, match="not the one pinned"):
        await wire.dialler(fingerprint=fingerprint(wire.keys("helper"))).keep_dialling(seconds=None)
    assert wire.admitted.empty()


async def test_a_pin_refuses_a_helper_that_shows_the_pinned_certificate_without_its_key(wire):
    genuine = wire.keys("helper")

    class Boastful(Credentials):
        public_chain = genuine.chain

    await wire.listen(credentials=Boastful(**vars(wire.keys("helper"))))
    dialler = wire.dialler(fingerprint=fingerprint(genuine))
    assert await dialler.identify() == genuine.certificate
    with pytest.raises(PeerError, match="not the pinned one"):
        await dialler.dial()
    assert wire.admitted.empty()


def test_a_pin_is_not_dropped_silently_without_tls(wire):
    with pytest.raises(ConfigError, match="without TLS"):
        wire.dialler(credentials=None, fingerprint="ab" * 32)


NAME = "helper.example.test"
INEXACT = {"a wildcard": "subjectAltName=DNS:*.example.test", "a common name": "basicConstraints=CA:false"}


@pytest.mark.parametrize("form", FORMS)
async def test_an_institutions_certificates_open_a_link(wire, tmp_path, form):
    office = Institution(tmp_path, **FORMS[form])
    await wire.listen(credentials=office.issue(NAME))
    await wire.pair(certificate_name=NAME, credentials=office.issue("lab.client.colonnade"))


@pytest.mark.parametrize("form", INEXACT)
@pytest.mark.parametrize(
    ("claim", "complaint"),
    [("its own", "a wildcard or a common name does not count"), ("the genuine", "not the one it named")],
)
async def test_only_the_exact_name_proves_a_listeners_role(wire, tmp_path, form, claim, complaint):
    office = Institution(tmp_path)
    inexact = office.issue(NAME, INEXACT[form])

    class Claiming(Credentials):
        public_chain = (inexact if claim == "its own" else office.issue(NAME)).chain

    await wire.listen(credentials=Claiming(**vars(inexact)))
    with pytest.raises(PeerError, match=complaint):
        await wire.dialler(certificate_name=NAME, credentials=office.issue("lab.client.colonnade")).dial()
    assert wire.admitted.empty()


async def test_a_listener_cannot_name_a_certificate_of_its_own_making(wire):
    class Claiming(Credentials):
        public_chain = stranger(wire, "helper.colonnade").chain

    await wire.listen(credentials=Claiming(**vars(wire.keys("helper"))))
    with pytest.raises(PeerError, match="not from the authority"):
        await wire.dialler().identify()


async def test_a_key_in_the_certificates_file_stays_at_the_listener(wire):
    keys = wire.keys("helper")
    await wire.listen(credentials=replace(keys, chain=keys.chain + keys.key))
    answer = await (await wire.channel()).unary_unary(f"/{SERVICE}/{IDENTIFY}")(b"")
    assert keys.chain in answer and b"PRIVATE" not in answer
