"""What the engine opens, refuses and sends."""

import asyncio

import numpy as np
import pytest
from scipy.stats import chisquare

from colonnade_common.config.links import LinkSettings
from colonnade_common.errors import PeerError
from colonnade_common.link.transcript import replay
from colonnade_common.numeric.comparisons import negative, rounded, truncate
from colonnade_common.numeric.functions import sigmoid_and_softplus
from colonnade_common.numeric.products import masked, multiply
from colonnade_common.shares import roles, transfer
from colonnade_common.shares.disclosure import Disclosures, Opening, UndeclaredOpeningError
from colonnade_common.shares.grid import Unrounded
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import WIDE, RingOverflowError
from colonnade_common.shares.roles import Dealer, Server
from colonnade_common.wire.shares_pb2 import Dealt, Decision, Masked
from common.shares.harness import ANYTHING, computed, link_pair, names, plain, run, scattered

OWN = Opening("own", "owner", "its own", Unrounded())


@pytest.mark.parametrize("parties", [2, 3, 5])
def test_a_value_is_opened_to_its_recipient_alone(parties, tmp_path):
    x = np.arange(-500, 500)

    async def program(engine):
        return await engine.open(scattered(engine, x, bits=2), to="c1", what=OWN)

    results = run(program, names(parties), declared=[OWN], transcripts=tmp_path).results
    assert results.pop("c1").tolist() == (x / 4).tolist()
    assert all(result is None for result in results.values())
    # The server sees every message, and the sum of all of them is still padded.
    seen = [
        np.frombuffer(m.data, WIDE) for c in names(parties)[1:] for m in replay(tmp_path, receiver="server", sender=c)
    ]
    [own] = [np.frombuffer(m.data, WIDE) for m in replay(tmp_path, receiver="c1", sender="server")]
    total = own + sum(seen) if parties == 2 else own
    assert np.abs(total.view(np.int64).astype(float)).min() > 2**40


@pytest.mark.parametrize(
    ("to", "what"),
    [
        ("server", ANYTHING),
        ("everyone", OWN),
        ("c1", Opening("loss", "server", "", Unrounded())),
        ("server", Opening("x", "client", "", Unrounded())),
    ],
)
def test_what_the_spec_does_not_declare_is_not_opened(to, what):
    declared = [] if what == ANYTHING else [what]
    with pytest.raises(UndeclaredOpeningError):
        run(lambda engine: engine.open(scattered(engine, [1]), to=to, what=what), names(2), declared=declared)


def test_openings_are_counted():
    disclosures = Disclosures([OWN])
    engine = roles.Plain(["server"], disclosures)
    for _ in range(2):
        asyncio.run(engine.open(engine.zeros((3, 2)), to="server", what=OWN))
    assert disclosures.summary() == [{"to": "server", "what": "own", "values": 12, "bits": 768}]


@pytest.mark.parametrize(
    "use", [lambda x: truncate(x, -1), negative, lambda x: x.engine.open(x, to="everyone", what=ANYTHING)]
)
def test_a_value_that_could_overflow_is_refused_whatever_it_holds(use):
    async def program(engine):
        x = scattered(engine, [1], bound=2.0**31)
        return await use(await multiply(x, x))

    with pytest.raises(RingOverflowError, match="could need 63 bits"):
        run(program, names(2))


@pytest.mark.parametrize("value", [2.5, np.nan, np.inf])
def test_an_input_beyond_its_bound_is_refused(value):
    async def program(engine):
        engine.input("server", lambda: value, (1,), bits=8, bound=2)

    with pytest.raises(RingOverflowError, match="beyond its bound"):
        plain(program)


def test_the_plain_role_tests_every_claimed_bound():
    async def program(engine):
        scattered(engine, [5]).within(4, because="it is false")

    with pytest.raises(RingOverflowError, match="passed its bound"):
        plain(program)


def test_independent_operations_share_their_rounds():
    async def program(engine, count):
        return await engine.each(
            sigmoid_and_softplus(scattered(engine, [n], bits=20, bound=9), 20) for n in range(count)
        )

    assert run(lambda e: program(e, 1), names(3)).rounds == run(lambda e: program(e, 7), names(3)).rounds


def test_a_fault_in_one_branch_is_raised_as_it_is_once_the_others_have_cleaned_up():
    cleaned = []

    async def waiting(engine):
        try:
            await engine.until(lambda: False)
        finally:
            await asyncio.sleep(0.001)
            cleaned.append(True)

    async def failing():
        raise PeerError("gone")

    with pytest.raises(PeerError, match="gone"):
        plain(lambda engine: engine.together(engine.each([waiting(engine)]), waiting(engine), failing()))
    assert cleaned == [True, True]


def test_sixty_four_clients():
    x = np.arange(-40, 40) * 1001
    found = computed(lambda engine: rounded(scattered(engine, x, bits=5), 0), 65)
    assert (found == (x + 16) >> 5).all()


@pytest.mark.parametrize("parties", [2, 3])
def test_an_array_beyond_what_a_link_takes_unread_is_streamed(parties):
    x = np.arange(5_000_000)
    assert (computed(lambda e: multiply(scattered(e, x), scattered(e, [3])), parties) == 3 * x).all()


def test_every_message_is_fresh_and_uniform_even_for_zeros(tmp_path):
    async def program(engine):
        zeros = engine.input("c1", lambda: 0, (4096,), bits=20, bound=99)
        await engine.open((await sigmoid_and_softplus(zeros, 20))[0], to="c2", what=ANYTHING)

    seen = []
    for attempt in "ab":
        run(program, names(3), transcripts=tmp_path / attempt)
        for receiver, sender in ("server", "c1"), ("c1", "server"), ("server", "helper"):
            seen += [message.data for message in replay(tmp_path / attempt, receiver=receiver, sender=sender)]
    long = [data for data in seen if len(data) >= 2048]
    assert len(set(long)) == len(long) > 30
    assert min(chisquare(np.bincount(np.frombuffer(data, np.uint8), minlength=256)).pvalue for data in long) > 1e-9


def against(messages, program, *, peer):
    """Run the server's side, or the helper's, against a peer that has sent `messages`."""

    async def main():
        (helper, at_helper), (client, at_client) = (link_pair("server", p, LinkSettings()) for p in ("helper", "c1"))
        for message in messages:
            link = {"helper": at_helper, "c1": at_client, "server": helper}[peer]
            await (
                link.send(message) if isinstance(message, Decision) else link.send_block(type(message), message.data)
            )
        disclosures, masks = Disclosures([ANYTHING]), Masks(bytes(32))
        if peer == "server":
            engine = Dealer(
                disclosures, masks={"server": masks, "c1": Masks(bytes(32))}, outbox=transfer.Outbox(at_helper)
            )
        else:
            engine = Server(
                disclosures, masks=masks, clients={"c1": client}, dealt=transfer.Corrections(helper), scratch=None
            )
        await program(engine)
        await engine.finish()

    asyncio.run(main())


async def mask_two(engine):
    await masked(engine.zeros((2,)))


async def deal_two(engine):
    await engine.deal(None, (2,), roles.Form(WIDE, 8))


async def decide(engine):
    await engine.publish(engine.constant_bits(np.ones(1)), what=ANYTHING)


@pytest.mark.parametrize(
    ("peer", "messages", "program", "fault"),
    [
        ("c1", [Masked(data=bytes(15))], mask_two, "wrong length"),
        ("c1", [Masked(data=bytes(17))], mask_two, "wrong length"),
        ("c1", [Dealt(data=bytes(16))], mask_two, "where Masked was due"),
        ("helper", [Dealt()], deal_two, "wrong length"),
        ("helper", [Dealt(data=bytes(transfer.BLOCK_BYTES + 1))], deal_two, "wrong length"),
        ("helper", [Dealt(data=bytes(17))], deal_two, "more dealt values"),
        ("server", [Decision(numbers=[2])], decide, "no possible result"),
        ("server", [Decision(numbers=[1, 1])], decide, "no possible result"),
        ("server", [], lambda engine: masked(engine.zeros((1,)).broadcast(1 << 28)), "over 1 GiB"),
    ],
)
def test_what_a_peer_should_not_send_is_refused(peer, messages, program, fault):
    with pytest.raises(PeerError, match=f"^{peer} broke the protocol.*{fault}"):
        against(messages, program, peer=peer)


def test_masks_are_aes_in_counter_mode_from_any_offset():
    # NIST SP 800-38A has no zero counter, so this is the AESAVS known answer for a zero key and a zero block.
    stream = Masks(bytes(32)).words((9000,), WIDE).tobytes()
    assert stream[:16].hex() == "dc95c078a2408989ad48a21492842087"
    assert Masks(bytes(32), offset=70_004).words((3,), WIDE).tobytes() == stream[70_004:70_028]
