"""The helper's side of a sealed job. As the dealer of each program, it receives only plans, places and decisions."""

import math
from collections.abc import Mapping

from colonnade_common.link.link import Link
from colonnade_common.models.plan import MOST_AT_ONCE
from colonnade_common.programs.registry import NONSENSE, read_plan
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import RingOverflowError
from colonnade_common.shares.roles import Dealer
from colonnade_common.shares.rounds import Rounds
from colonnade_common.shares.transfer import Outbox
from colonnade_common.wire.online_pb2 import Lookup
from colonnade_common.wire.session_pb2 import CloseSession
from colonnade_common.wire.shares_pb2 import Program, Together
from colonnade_helper.alignment import Directory, Matched


async def deal(server: Link, streams: Mapping[str, Masks], rows: Directory | Matched, *, cluster: str | None) -> None:
    """Deal for the server's programs until it closes the session.

    Each data party's stream goes on from one program to the next, so no plan gets one mask dealt twice.
    """
    directory, matched = (rows, Matched()) if isinstance(rows, Directory) else (None, rows)
    due, outbox, rounds = (Program, Together, CloseSession, *[Lookup] * bool(directory)), Outbox(server), Rounds()

    async def deal_for(message: Program | None) -> None:
        if message is None:
            await outbox.send()  # the server needs it before it comes to this program
            message = await server.receive(Program, seconds=math.inf)
        plan = read_plan(message, server)
        if len(plan.parties) < 2 or not set(plan.parties) <= set(streams):
            raise server.violation("a plan for other parties than those of its session")
        # A server that showed a client another plan gets nothing that fits that client's masks.
        masks = {party: streams[party].bound_to(plan.model_dump_json()) for party in plan.parties}
        engine = Dealer(Disclosures(plan.openings), masks=masks, outbox=outbox, rounds=rounds)
        places = await matched.receive_places(plan, server)
        try:
            await plan.run(engine, {}, cluster=cluster, places=places)
        except RingOverflowError:
            # The dealer runs ahead. With what it has dealt, the data parties reach the fault and report it as theirs.
            await engine.finish()
            await server.drain()
            raise
        except NONSENSE:
            raise server.violation("a plan that cannot be carried out") from None

    while not isinstance(message := await server.receive_any(*due, seconds=math.inf), CloseSession):
        if directory and isinstance(message, Lookup):
            await server.send(directory.look_up(message, server))
        elif isinstance(message, Program):
            await deal_for(message)
        elif message.fits > MOST_AT_ONCE:
            raise server.violation(f"more than {MOST_AT_ONCE} programs at once")
        else:
            await rounds.share(deal_for(None) for _ in range(message.fits))
