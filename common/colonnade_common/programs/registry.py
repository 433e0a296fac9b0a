"""The programs that a plan can name. Every party, the helper too, starts them here."""

from contextlib import nullcontext
from typing import Any

from pydantic import ValidationError

from colonnade_common.link.link import Link
from colonnade_common.models import SPECS
from colonnade_common.models.plan import Forecast, Plan
from colonnade_common.models.program import Context
from colonnade_common.models.spec import REASONS, TABLE_ONE
from colonnade_common.programs import evaluate as evaluation
from colonnade_common.programs import explain as reasons
from colonnade_common.programs.describe import program as description
from colonnade_common.programs.select import program as selection
from colonnade_common.programs.select.spec import OPENS
from colonnade_common.shares.cluster import connect
from colonnade_common.shares.disclosure import Opening
from colonnade_common.wire.shares_pb2 import Program

# What a program raises when a plan is within its limits, but is none that a server of this release would make.
NONSENSE = (ArithmeticError, IndexError, KeyError, TypeError, ValueError)


def read_plan(message: Program, server: Link) -> Plan:
    try:
        plan = Plan.model_validate_json(message.plan)
        forecast(plan)
    except (ValidationError, *NONSENSE):
        raise server.violation("a plan that this release does not allow") from None
    return plan


def forecast(plan: Plan) -> Forecast:
    """Return what the program would take, or refuse one that could not finish."""
    module: Any = {"select": selection, "describe": description}.get(plan.program) or SPECS[plan.model].load()
    found: Forecast = module.forecast(plan.model_copy(update={"test": plan.test * (1 + plan.explained_columns)}))
    # Turning a party's statistics back to its own columns takes a matrix of its columns by its inputs.
    turns = [8 * plan.columns[party] * plan.widths[party] for party in plan.shown if plan.program == "fit"]
    memory = found.memory + plan.stored_bytes + 3 * max(turns, default=0) + 24 * sum(plan.columns.values())
    found = Forecast(memory, found.traffic + sum(turns), found.disk)
    found.check(module.REMEDY)
    return found


def declared(plan: Plan) -> tuple[Opening, ...]:
    return {"select": OPENS, "explain": (REASONS,), "describe": (TABLE_ONE,)}.get(plan.program, SPECS[plan.model].opens)


async def run(context: Context, *, cluster: str | None = None) -> Any:
    """Only a program that uses its matrices again and again puts them on the party's `cluster`."""
    plan = context.plan
    programs = {
        "select": selection.select,
        "evaluate": evaluation.evaluate,
        "score": evaluation.score,
        "explain": reasons.explain,
        "describe": description.describe,
    }
    async with connect(cluster) if cluster and plan.program in ("select", "fit") else nullcontext() as workers:
        context.engine.cluster = workers
        result = await programs.get(plan.program, SPECS[plan.model].load().fit)(context)
    await context.engine.finish()
    return result
