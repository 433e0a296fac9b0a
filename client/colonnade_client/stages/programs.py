"""Checking the server's plan for a program on shares, and running this client's part of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_common.models.context import Progress
from colonnade_common.models.plan import JoinedTable, JoiningPlan, Plan, ScoringPlan
from colonnade_common.programs.program import Own, Program, Result
from colonnade_common.programs.registry import NONSENSE, read_plan
from colonnade_common.shares.roles import Client
from colonnade_common.storage.state import State
from colonnade_common.wire import shares_pb2

P = TypeVar("P", bound=Program[Any, Any, Any])


async def receive_plan(
    attempt: Attempt, kind: type[P], *, width: int, expected: Mapping[str, object], periods: int = 1
) -> P:
    """Return the next plan, if it has the `expected` fields and this client's `width`, and the site can afford it."""
    link = attempt.link
    plan = read_plan(await link.receive(shares_pb2.Program), link)
    fields = plan.model_dump()
    if (
        not isinstance(plan, kind)
        or plan.widths.get(attempt.site.name) != width
        or (isinstance(plan, JoiningPlan) and _own_table(attempt, plan) != attempt.joined)
        or (isinstance(plan, ScoringPlan) and plan.periods.get(attempt.site.name, 1) != periods)
        or any(fields[key] != value for key, value in expected.items())
    ):
        raise link.violation("a plan that differs from what this client agreed to")
    costs = plan.forecast(), *attempt.running
    memory, disk = sum(cost.memory for cost in costs), sum(cost.disk for cost in costs)
    policy.check_forecast(attempt.settings.policy, replace(costs[0], memory=memory, disk=disk))
    if not attempt.offer.model_job:
        attempt.bits.check(plan, attempt.joined)
    return plan


def _own_table(attempt: Attempt, plan: Plan) -> JoinedTable | None:
    table = plan.joined.get(attempt.site.name)
    return table and JoinedTable(rows=table.rows, periods=table.periods, optional=table.optional)


async def run(
    attempt: Attempt,
    plan: Program[Own, Any, Result],
    own: Own,
    *,
    words: State | None = None,
    progress: Progress | None = None,
) -> Result:
    name, link = attempt.site.name, attempt.link
    if attempt.masks is None:
        raise link.violation("a sealed job without a helper")
    masks = attempt.masks.bound_to(plan.model_dump_json())
    disclosures = attempt.entry.disclosures.for_program()
    engine = Client(
        name, plan.parties, disclosures, masks=masks, server=link, scratch=attempt.folder, rounds=attempt.rounds
    )
    account = None if attempt.offer.model_job else attempt.bits.account
    reserved = account.spend(plan) if account else {}
    attempt.running.append(cost := plan.forecast())
    try:
        result = await plan.run(engine, {name: own}, words=words, progress=progress, cluster=attempt.settings.cluster)
    except NONSENSE as error:
        raise link.violation("a plan that cannot be carried out") from error
    finally:
        attempt.running.remove(cost)
    if account:
        account.settle(plan, reserved, engine.disclosures.unused)
    return result
