"""The helper's side of a sealed job. As the dealer of each program, it receives only plans, places and decisions."""

import math
from collections.abc import Mapping

from colonnade_common.link.link import Link
from colonnade_common.programs.registry import NONSENSE, read_plan
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.masks import Masks
from colonnade_common.shares.ring import RingOverflowError
from colonnade_common.shares.roles import Dealer
from colonnade_common.wire.online_pb2 import Lookup
from colonnade_common.wire.session_pb2 import CloseSession
from colonnade_common.wire.shares_pb2 import Program
from colonnade_helper.alignment import Directory, Matched


async def deal(server: Link, streams: Mapping[str, Masks], rows: Directory | Matched, *, cluster: str | None) -> None:
    """Deal for the server's programs until it closes the session.

    Each data party's stream goes on from one program to the next, so no plan gets one mask dealt twice.
    """
    directory, matched = (rows, Matched()) if isinstance(rows, Directory) else (None, rows)
    due = Program, CloseSession, *[Lookup] * bool(directory)
    while not isinstance(message := await server.receive_any(*due, seconds=math.inf), CloseSession):
        if directory and isinstance(message, Lookup):
            await server.send(directory.look_up(message, server))
            continue
        plan = read_plan(message, server)
        if len(plan.parties) < 2 or not set(plan.parties) <= set(streams):
            raise server.violation("a plan for other parties than those of its session")
        # A server that showed a client another plan gets nothing that fits that client's masks.
        masks = {party: streams[party].bound_to(plan.model_dump_json()) for party in plan.parties}
        engine = Dealer(Disclosures(plan.openings), masks=masks, server=server)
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
