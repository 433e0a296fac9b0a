"""Checking the server's plan for a program on shares, and running this client's part of it."""

from collections.abc import Mapping
from typing import Any

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_common.models.plan import Plan
from colonnade_common.models.program import Context, Holding, Progress
from colonnade_common.models.stored import restore
from colonnade_common.programs import registry as programs
from colonnade_common.shares.roles import Client
from colonnade_common.storage.state import State
from colonnade_common.wire.shares_pb2 import Program


async def receive_plan(attempt: Attempt, *, width: int, expected: Mapping[str, object]) -> Plan:
    """Return the next plan, if it has the `expected` fields and this client's `width`, and the site can afford it."""
    link = attempt.link
    plan = programs.read_plan(await link.receive(Program), link)
    fields = plan.model_dump()
    if plan.widths.get(attempt.site.name) != width or any(fields[key] != value for key, value in expected.items()):
        raise link.violation("a plan that differs from what this client agreed to")
    policy.check_forecast(attempt.settings.policy, programs.forecast(plan))
    return plan


async def run(
    attempt: Attempt, plan: Plan, own: Holding, *, words: State | None = None, progress: Progress | None = None
) -> Any:
    name, link = attempt.site.name, attempt.link
    if attempt.masks is None:
        raise link.violation("a sealed job without a helper")
    masks = attempt.masks.bound_to(plan.model_dump_json())
    engine = Client(name, plan.parties, attempt.entry.disclosures, masks=masks, server=link, scratch=attempt.folder)
    try:
        shares = restore(engine, plan.shares, words)
        context = Context(engine, plan, {name: own}, None, shares, progress or Progress())
        return await programs.run(context, cluster=attempt.settings.cluster)
    except programs.NONSENSE as error:
        raise link.violation("a plan that cannot be carried out") from error
