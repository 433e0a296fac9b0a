import asyncio
import os
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import DataError, LinkLostError, PeerError, PolicyError
from colonnade_common.link import link as link_module
from colonnade_common.link import sockets
from colonnade_common.link.link import FRAME_BYTES, MESSAGE_BYTES, gather
from colonnade_common.link.tensors import pack, unpack
from colonnade_common.link.transcript import replay
from colonnade_common.wire.link_pb2 import Abort, Frame, Hello, Tensor, Welcome
from colonnade_common.wire.shares_pb2 import Dealt


def frame(**fields):
    return Frame(**fields).SerializeToString()


async def test_no_block_follows_one_that_failed_to_leave(wire, monkeypatch):
    await wire.listen()
    lab, helper = await wire.pair()
    write = lab._stream.write

    async def lose_the_second(data):
        if data.endswith(b"second"):
            raise asyncio.InvalidStateError
        await write(data)

    monkeypatch.setattr(lab, "_stream", SimpleNamespace(write=lose_the_second))
    await lab.send_block(Dealt, b"first")
    await lab.drain()
    await lab.send_block(Dealt, b"second")
    with pytest.raises(LinkLostError):
        await lab.send_block(Dealt, b"third")
    await lab.close()
    assert await helper.receive_block(Dealt) == b"first"
    with pytest.raises(LinkLostError):
        await helper.receive_block(Dealt)


async def test_messages_arrive_whole_and_in_order_whatever_their_size(wire):
    await wire.listen()
    lab, helper = await wire.pair()
    # The field's tag and length take four bytes, so these straddle one frame exactly.
    sizes = [0, 1, FRAME_BYTES - 5, FRAME_BYTES - 4, FRAME_BYTES - 3, 9 * FRAME_BYTES]
    sent = [Tensor(data=os.urandom(size)) for size in sizes]
    for sender, receiver in (lab, helper), (helper, lab):
        await gather(sender.send(message) for message in sent)
        assert [await receiver.receive(Tensor) for _ in sent] == sent


async def test_both_sides_can_send_a_large_message_at_once(wire):
    await wire.listen()
    ends = await wire.pair()
    message = Tensor(data=os.urandom(40 << 20))
    await gather(end.send(message) for end in ends)
    assert await gather(end.receive(Tensor) for end in ends) == [message, message]


async def test_a_receiver_that_lags_holds_the_sender_back(wire, monkeypatch):
    monkeypatch.setattr(link_module, "_BACKLOG_BYTES", FRAME_BYTES)
    await wire.listen()
    lab, helper = await wire.pair()
    message, count = Tensor(data=bytes(FRAME_BYTES)), 120
    sending = asyncio.gather(*(lab.send(message) for _ in range(count)))
    await asyncio.wait([sending], timeout=0.5)
    assert not sending.done()
    for _ in range(count):
        await helper.receive(Tensor)
    await sending


async def test_payload_and_socket_bytes_agree_at_both_ends(wire):
    await wire.listen()
    lab, helper = await wire.pair()
    for end in lab, helper:
        end.meter.enter("train")
    message = Tensor(data=os.urandom(3_000_000))
    await lab.send(message)
    await helper.receive(Tensor)
    for end in lab, helper:
        (flow,) = [flow for flow in end.flows() if (flow.sender, flow.phase) == ("lab", "train")]
        assert (flow.payload_bytes, flow.messages) == (message.ByteSize(), 1)
        assert flow.payload_bytes < flow.socket_bytes < 1.01 * flow.payload_bytes


async def test_a_transcript_replays_what_was_received(wire, tmp_path):
    await wire.listen(link_settings=LinkSettings(transcripts=tmp_path))
    lab, helper = await wire.pair()
    message = pack(np.arange(300_000))
    await lab.send(message)
    await helper.receive(Tensor)
    assert list(replay(tmp_path, receiver="helper", sender="lab")) == [message]


BAD_FRAMES = {
    "a malformed Frame": [b"\xff\xff\xff"],
    "a malformed Tensor": [frame(kind="Tensor", body=b"\xff\xff\xff")],
    "'Welcome' where Tensor was due": [frame(kind="Welcome")],
    "without a proper name": [frame(kind="x" * 100_000)],
    "256 MiB a message": [frame(kind="Tensor", body=b"x", remaining=MESSAGE_BYTES)],
    "1 MiB a frame": [frame(kind="Tensor", body=bytes(FRAME_BYTES + 1))],
    "do not add up": [frame(kind="Tensor", body=b"x", remaining=5), frame(body=b"too long")],
    "frames that do not": [frame(kind="Tensor", body=b"x", remaining=5), frame(kind="Tensor", body=b"12345")],
}


@pytest.mark.parametrize("complaint", BAD_FRAMES)
async def test_a_bad_message_is_refused_and_both_ends_hear_who_sent_it(wire, complaint):
    await wire.listen()
    call = await wire.raw()
    helper = await wire.admitted.get()
    for data in BAD_FRAMES[complaint]:
        await call.write(data)
    with pytest.raises(PeerError, match=f"^lab broke the protocol: .*{complaint}") as refusal:
        await helper.receive(Tensor)
    await helper.close(refusal.value)
    welcome, abort = [await call.read(), await call.read()]
    assert (welcome.kind, Abort.FromString(abort.body).reason) == ("Welcome", str(refusal.value))
    lab, helper = await wire.pair()
    await lab.send(Tensor(data=b"next"))
    assert (await helper.receive(Tensor)).data == b"next"


@pytest.mark.parametrize("sender", ["lab", "helper"])
async def test_a_frame_beyond_grpcs_usual_limit_is_refused_in_its_senders_name(wire, sender):
    await wire.listen()
    ends = await wire.pair()
    offender, receiver = ends if sender == "lab" else reversed(ends)
    await offender._stream.write(frame(kind="Tensor", body=bytes(5 << 20)))
    with pytest.raises(PeerError, match=f"^{sender} broke the protocol: .*1 MiB a frame"):
        await receiver.receive(Tensor)


async def test_a_message_over_the_limit_is_not_sent(wire, monkeypatch):
    monkeypatch.setattr(link_module, "MESSAGE_BYTES", 2 << 20)
    await wire.listen()
    lab, helper = await wire.pair()
    with pytest.raises(PeerError, match="limit of 2 MiB"):
        await lab.send(Tensor(data=bytes(2 << 20)))
    await lab.send(Welcome())
    await helper.receive(Welcome)


async def test_a_bad_array_is_refused_in_its_senders_name(wire):
    await wire.listen()
    lab, helper = await wire.pair()
    cases = [
        ("not finite", pack(np.array([[0, np.nan]], np.float32))),
        ("not finite", pack(np.array([[0, -np.inf]], np.float32))),
        ("wrong type", pack(np.zeros((1, 2)))),
        ("wrong type", Tensor(shape=[1, 2], data=bytes(8))),
        (r"shape \(1, 3\) where \(any, 2\)", pack(np.zeros((1, 3), np.float32))),
        ("does not match its shape", Tensor(type=Tensor.TYPE_FLOAT32, shape=[2**63, 2], data=bytes(8))),
    ]
    for complaint, tensor in cases:
        await lab.send(tensor)
        with pytest.raises(PeerError, match=f"^lab broke the protocol: .*{complaint}"):
            helper.array(await helper.receive(Tensor), np.float32, (None, 2))


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.data(), st.sampled_from(["f2", "f4", "f8", "u1", "u2", "i4", "i8", "u8", "bool"]))
def test_every_array_survives_the_wire_in_any_memory_order(data, dtype):
    finite = {"allow_nan": False, "allow_infinity": False} if dtype[0] == "f" else None
    array = data.draw(arrays(dtype, array_shapes(min_side=0, max_dims=3), elements=finite)).T
    np.testing.assert_array_equal(unpack(Tensor.FromString(pack(array).SerializeToString())), array, strict=True)


@pytest.mark.parametrize(
    ("error", "kind", "heard"),
    [
        (DataError('the column "hiv" holds "positive"'), PeerError, "cannot use its data; its own log has the cause."),
        (KeyError("hiv"), PeerError, "failed; its own log has the cause."),
        (PolicyError("refuses\x1b[2J\n trees."), PolicyError, "refuses[2J trees."),
        (asyncio.CancelledError(), LinkLostError, "was told to stop."),
    ],
)
async def test_a_peer_hears_only_the_public_and_printable_part_of_a_failure(wire, error, kind, heard):
    await wire.listen()
    lab, helper = await wire.pair()
    await lab.send(Hello(name="last words"))
    closing = asyncio.create_task(lab.close(error))
    assert (await helper.receive(Hello)).name == "last words"
    with pytest.raises(kind) as failure:
        await helper.receive(Hello)
    assert (type(failure.value), str(failure.value)) == (kind, f"lab: {heard}")
    await helper.close()
    await closing


@pytest.mark.parametrize("size", [10, 9 * FRAME_BYTES])
@pytest.mark.parametrize("stopped", ["lab", "helper"])
async def test_a_party_that_is_stopped_within_a_write_still_says_why(wire, stopped, size):
    await wire.listen()
    for turns in range(1, 8):
        lab, helper = await wire.pair()
        sender, receiver = (lab, helper) if stopped == "lab" else (helper, lab)

        async def talk(link=sender):
            try:
                while True:
                    await link.send(Tensor(data=bytes(size)))
            except asyncio.CancelledError as stop:
                await link.close(stop)

        talking = asyncio.create_task(talk())
        for _ in range(turns):
            await asyncio.sleep(0)
        talking.cancel()
        assert str(await receiver.ended()) == f"{stopped}: was told to stop."
        await receiver.close()
        await talking


@pytest.mark.parametrize("stuck", ["lab", "helper"])
async def test_a_sender_gives_up_on_a_peer_that_stops_reading(wire, monkeypatch, stuck):
    monkeypatch.setattr(link_module, "_BACKLOG_BYTES", 1)
    monkeypatch.setattr(link_module, "_FAREWELL_SECONDS", 0.1)
    wire.link_settings = LinkSettings(reply_seconds=1)
    await wire.listen()
    lab, helper = await wire.pair()
    sender = helper if stuck == "lab" else lab
    with pytest.raises(PeerError, match=f"{stuck} did not answer within 1 s") as failure:
        while True:
            await sender.send(Tensor(data=bytes(FRAME_BYTES)))
    await sender.close(failure.value)


async def test_a_party_that_leaves_frees_a_peer_that_has_run_ahead(wire, monkeypatch):
    monkeypatch.setattr(link_module, "_BACKLOG_BYTES", 1)
    monkeypatch.setattr("colonnade_common.link.dialler._HANG_UP_SECONDS", 3600)
    await wire.listen()
    lab, helper = await wire.pair()

    async def deal():
        with pytest.raises(PolicyError, match="has withdrawn"):
            while True:
                await helper.send_block(Dealt, bytes(FRAME_BYTES))
        await helper.close()

    dealing = asyncio.create_task(deal())
    await asyncio.sleep(0.5)
    await gather([lab.close(PolicyError("has withdrawn.")), dealing])


async def test_a_connected_peer_that_never_answers_is_named(wire):
    await wire.listen(link_settings=LinkSettings(reply_seconds=0.2))
    _, helper = await wire.pair()
    with pytest.raises(PeerError, match=r"lab did not answer within 0\.2 s"):
        await helper.receive(Tensor)


async def test_a_listener_does_not_keep_the_connection_of_a_closed_link(wire):
    await wire.listen(link_settings=LinkSettings(silence_seconds=2))
    before = sockets.local_ends()
    ends = await wire.pair()
    assert sockets.local_ends() - before
    await gather(end.close() for end in ends)
    while sockets.local_ends() - before:
        await asyncio.sleep(0.01)
