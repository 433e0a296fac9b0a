"""Starting a program on shares at every party, and running the server's part of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from colonnade_common.config.links import SERVER
from colonnade_common.link.link import Link, gather
from colonnade_common.models.plan import MAX_WIDTH, Plan
from colonnade_common.models.program import Context, Holding, Labels, Progress
from colonnade_common.models.stored import restore
from colonnade_common.programs import registry as programs
from colonnade_common.shares.disclosure import Disclosures
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.roles import Plain, Server
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Width
from colonnade_common.wire.shares_pb2 import Program
from colonnade_server.attempt import Attempt


async def widths_of(links: Mapping[str, Link]) -> dict[str, Width]:
    widths = dict(zip(links, await gather(link.receive(Width) for link in links.values()), strict=True))
    for name, width in widths.items():
        if max(width.columns, width.width) > MAX_WIDTH:
            raise links[name].violation(f"a width beyond the limit of {MAX_WIDTH:,}")
    return widths


async def run(
    attempt: Attempt | None,
    plan: Plan,
    own: Mapping[str, Holding],
    *,
    scratch: Path,
    labels: Labels | None = None,
    words: State | None = None,
    progress: Progress | None = None,
) -> Any:
    """If `own` has every party's inputs, nothing needs hiding, and the server runs the program on plain integers."""
    programs.forecast(plan)
    engine: Engine
    if set(own) == set(plan.parties):
        engine = Plain(plan.parties, Disclosures(programs.declared(plan)))
        engine.scratch = scratch
    else:
        assert attempt and attempt.helper and attempt.masks
        clients = {name: attempt.links[name] for name in plan.parties if name != SERVER}
        message = Program(plan=plan.model_dump_json())
        await gather(link.send(message) for link in (attempt.helper, *clients.values()))
        masks = attempt.masks.bound_to(Plan.model_validate_json(message.plan).model_dump_json())
        engine = Server(attempt.tally.disclosures, masks=masks, clients=clients, helper=attempt.helper, scratch=scratch)
    shares = restore(engine, plan.shares, words)
    cluster = attempt.config.server.cluster if attempt and not engine.plain else None
    return await programs.run(Context(engine, plan, own, labels, shares, progress or Progress()), cluster=cluster)
