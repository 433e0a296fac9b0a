"""Starting a program on shares at every party, and running the server's part of it."""

from collections.abc import Mapping
from pathlib import Path

from colonnade_common.arrays import Indices
from colonnade_common.config.links import SERVER
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.context import Progress
from colonnade_common.models.plan import MAX_WIDTH
from colonnade_common.programs.program import Given, Own, Program, Result
from colonnade_common.programs.registry import PROGRAMS
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.roles import Plain, Server
from colonnade_common.storage.state import State
from colonnade_common.wire import shares_pb2
from colonnade_common.wire.alignment_pb2 import Places
from colonnade_common.wire.job_pb2 import Width
from colonnade_server.attempt import Attempt


async def widths_of(links: Mapping[str, Link]) -> dict[str, Width]:
    widths = dict(zip(links, await gather(link.receive(Width) for link in links.values()), strict=True))
    for name, width in widths.items():
        if max(width.columns, width.width) > MAX_WIDTH:
            raise links[name].violation(f"a width beyond the limit of {MAX_WIDTH:,}")
    return widths


async def run(
    attempt: Attempt | None,
    plan: Program[Own, Given, Result],
    own: Mapping[str, Own],
    given: Given | None = None,
    *,
    scratch: Path,
    places: Mapping[str, Indices] | None = None,
    words: State | None = None,
    progress: Progress | None = None,
) -> Result:
    """If `own` has every party's inputs, nothing needs hiding, and the server runs the program on plain integers."""
    plan.forecast()
    places = {name: (places or {})[name][: plan.joined_rows] for name in plan.joined}
    engine: Engine
    if set(own) == set(plan.parties):
        engine = Plain(plan.parties, Disclosures(plan.openings))
        engine.scratch = scratch
    else:
        assert attempt and attempt.helper and attempt.masks and attempt.dealt
        clients = {name: attempt.links[name] for name in plan.parties if name != SERVER}
        message = shares_pb2.Program(plan=plan.model_dump_json())
        await gather(link.send(message) for link in (attempt.helper, *clients.values()))
        if plan.joined:
            await attempt.helper.send(Places(places=map(pack, places.values())))
        masks = attempt.masks.bound_to(PROGRAMS.validate_json(message.plan).model_dump_json())
        disclosures = attempt.tally.disclosures.for_program()
        engine = Server(
            disclosures, masks=masks, clients=clients, dealt=attempt.dealt, scratch=scratch, rounds=attempt.rounds
        )
    cluster = attempt.config.server.cluster if attempt and not engine.plain else None
    account = attempt.budget.account if attempt and attempt.budget and len(plan.parties) > 1 else None
    reserved = account.spend(plan) if account else {}
    result = await plan.run(engine, own, given, words=words, progress=progress, cluster=cluster, places=places)
    if account:
        account.settle(plan, reserved, engine.disclosures.unused)
    return result
