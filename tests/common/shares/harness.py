"""Every party of a program in one process, over real links whose streams are queues."""

import asyncio
import secrets
from dataclasses import dataclass

import numpy as np

from colonnade_common.config.links import LinkSettings
from colonnade_common.link.link import Link, gather
from colonnade_common.link.traffic import Meter
from colonnade_common.shares.disclosure import EVERYONE, Disclosures, Opening
from colonnade_common.shares.grid import Unrounded
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import WIDE, signed
from colonnade_common.shares.roles import Client, Dealer, Plain, Server
from colonnade_common.shares.transfer import Corrections, Outbox
from colonnade_common.shares.values import Bits, Shared

ANYTHING = Opening("anything", EVERYONE, "anything", Unrounded())


class Pipe:
    def __init__(self, incoming, outgoing):
        self.incoming, self.outgoing = incoming, outgoing

    async def read(self):
        return await self.incoming.get()

    async def write(self, message):
        await self.outgoing.put(message)


def link_pair(first, second, link_settings):
    there, back = asyncio.Queue(4), asyncio.Queue(4)

    async def hang_up():
        pass

    return tuple(
        Link(pipe, local=local, peer=peer, meter=Meter(None), link_settings=link_settings, hang_up=hang_up)
        for pipe, local, peer in [(Pipe(back, there), first, second), (Pipe(there, back), second, first)]
    )


def names(count):
    return ["server", *(f"c{number}" for number in range(1, count))]


@dataclass
class Outcome:
    results: dict  # by party, the helper included
    seeds: dict
    rounds: int
    sent: int
    dealt: int


def run(program, parties, *, declared=(ANYTHING,), scratch=None, transcripts=None):
    """Run `program(engine)` at each of `parties`, and at the helper."""

    async def main():
        link_settings = LinkSettings(reply_seconds=60, transcripts=transcripts)
        seeds = {party: secrets.token_bytes(32) for party in parties}
        ends = {peer: link_pair("server", peer, link_settings) for peer in ["helper", *parties[1:]]}
        clients = {name: ends[name][0] for name in parties[1:]}
        engines = {
            "server": Server(
                Disclosures(declared),
                masks=Masks(seeds["server"]),
                clients=clients,
                dealt=Corrections(ends["helper"][0]),
                scratch=scratch,
            ),
            **{
                name: Client(
                    name,
                    parties,
                    Disclosures(declared),
                    masks=Masks(seeds[name]),
                    server=ends[name][1],
                    scratch=scratch,
                )
                for name in clients
            },
            "helper": Dealer(
                Disclosures(declared),
                masks={party: Masks(seeds[party]) for party in parties},
                outbox=Outbox(ends["helper"][1]),
            ),
        }

        async def play(engine):
            result = await program(engine)
            await engine.finish()
            return result

        results = dict(zip(engines, await gather(map(play, engines.values())), strict=True))
        sent = sum(link.meter.incoming.payload_bytes + link.meter.outgoing.payload_bytes for link in clients.values())
        rounds = max(link.meter.rounds for link in clients.values())
        return Outcome(results, seeds, rounds, sent, ends["helper"][0].meter.incoming.payload_bytes)

    return asyncio.run(main())


def plain(program, parties=("server",), *, declared=(ANYTHING,)):
    return asyncio.run(program(Plain(parties, Disclosures(declared))))


def whole(shares):
    """Return the integers that the data parties' `shares` of one value stand for."""
    words = np.array([share.share for share in shares])
    if isinstance(shares[0], Bits):
        return np.bitwise_xor.reduce(words)
    return signed(words.sum(0, words.dtype))


def computed(program, count):
    """Return the integers of the value that `program` returns, once they are seen to equal the plain role's."""
    parties = names(count)
    results, oracle = run(program, parties).results, plain(program, parties)
    found = whole([results[party] for party in parties])
    np.testing.assert_array_equal(found, whole([oracle]))
    assert all(getattr(results[party], "bound", 0) == getattr(oracle, "bound", 0) for party in results)
    return found


def scattered(engine, words, *, bits=0, bound=None, ring=WIDE):
    """Share the integers `words` among all parties, with shares that every party can work out for the test."""
    words = np.asarray(words, np.int64)
    shares = np.random.default_rng(1).integers(0, 2**64, (len(engine.parties), *words.shape), np.uint64)
    shares[0] = words.view(np.uint64) - shares[1:].sum(0, np.uint64)
    own = shares[[engine.holds(party) for party in engine.parties]].sum(0, np.uint64)
    largest = float(np.nextafter(float(np.abs(words).max()), np.inf)) if bound is None else bound * 2.0**bits
    return Shared(engine, own.astype(ring), bits, largest / 2.0**bits)


def scattered_bits(engine, bits):
    return Bits(engine, (scattered(engine, bits).share & 1).astype(np.uint8))


def real(engine, values, bits, bound=None):
    return scattered(engine, np.rint(np.ldexp(values, bits)), bits=bits, bound=bound)
