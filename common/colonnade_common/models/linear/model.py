"""Logistic, multinomial and least-squares regression with an L2 penalty, on shares."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.models.context import Fitted, Fitting, Scoring
from colonnade_common.models.linear import cox, newton
from colonnade_common.models.linear.effects import own_effects
from colonnade_common.models.linear.format1 import upgrade as upgrade
from colonnade_common.models.linear.inputs import Whitening, pulled_in, training_reach
from colonnade_common.models.linear.objective import BLOCK_CELLS, DENSE_UNKNOWNS
from colonnade_common.models.linear.objective import ROW_ROOM as ROW_ROOM
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.linear.spec import COEFFICIENTS, LINEAR
from colonnade_common.models.owners import label_unit as open_label_unit
from colonnade_common.models.plan import FitPlan, Forecast, ModelPlan
from colonnade_common.numeric.columns import MEMORY_BYTES, Columns, Layout
from colonnade_common.numeric.join import JobRows
from colonnade_common.shares.ring import ROOM, ceil_log2
from colonnade_common.shares.values import Shared
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

REMEDY = "Use fewer rows, columns or classes, or add [select]."
_MARGIN_REACH = 2.0**20  # of one party's part
_TYPICAL_ITERATIONS = 10


def complete(settings: LinearSettings, plan: FitPlan) -> LinearSettings:
    return settings


def fit_inputs(
    settings: LinearSettings, train: Floats, *, at_server: bool, privacy: ColumnPrivacy, crowd: float = 1
) -> Whitening:
    return Whitening.fit(train, l2=settings.l2, intercept=at_server)


def load_inputs(state: State) -> Whitening:
    return Whitening(**state)


def _working_bytes(plan: ModelPlan) -> float:
    return 4e3 * BLOCK_CELLS + 2e3 * sum(plan.widths.values()) * plan.outputs


def scoring_forecast(plan: ModelPlan, rows: int) -> Forecast:
    width = sum(plan.widths.values())
    return Forecast(_working_bytes(plan) + 16 * width * scoring_rows(plan), 16 * width * rows)


def fit_forecast(plan: FitPlan) -> Forecast:
    if not plan.task.by_row:
        return cox.forecast(plan)
    width, rows = sum(plan.widths.values()), plan.train + plan.validation
    matrix, dense = 8 * rows * width, width * plan.outputs <= DENSE_UNKNOWNS
    curvature = 8 * width * plan.outputs * (plan.outputs + 1) if dense else 5e3 * plan.outputs
    on_disk = matrix > MEMORY_BYTES
    return Forecast(
        memory=_working_bytes(plan) + 200 * rows * plan.outputs + (0 if on_disk else 2 * matrix),
        traffic=2 * matrix + _TYPICAL_ITERATIONS * rows * (500 * plan.outputs + curvature),
        disk=(1 + dense) * matrix if on_disk else 0,
    )


async def fit(context: Fitting) -> Fitted:
    plan, settings = context.plan, LinearSettings.model_validate(context.plan.settings)
    solution = await newton.solve(context, settings)
    with_effects = not settings.l2 and plan.outputs == 1 and solution.converged and solution.inverse is not None
    # With weights or randomised labels, the Hessian no longer gives the variances.
    with_effects &= plan.weight_bound is None and plan.label_epsilon is None
    hidden = dict.fromkeys(["coefficients", *["effects"] * (not settings.l2)])
    summaries: dict[str, dict[str, Any]] = {party: dict(hidden) for party in context.own}
    for party in plan.shown:
        if found := await _own_statistics(context, party, solution, with_effects=with_effects):
            summaries[party] |= found
    if context.labels:
        summaries[SERVER] |= {
            "iterations": solution.iterations,
            "converged": solution.converged,
            "separated": solution.separated,
        }
        _warn(solution, "linear model" if len(plan.groups) > 1 else "server's own linear model")
    return Fitted({"weights": solution.weights}, summaries)


def _warn(solution: newton.Solution, model: str) -> None:
    if solution.separated:
        log.warning(
            "The classes separate, wholly or in some rows, so the %s has no optimum: some coefficients would grow "
            "without end, and mean nothing. Set l2 above 0 under [linear], or leave out the column that tells the "
            "classes apart. An extreme value in a column can look the same.",
            model,
        )
    elif not solution.converged:
        log.warning(
            "The %s stopped short of its optimum after %d iterations. Raise max_iterations or l2 under [linear], "
            'or tame extreme values with prepare = [{ step = "quantile" }].',
            model,
            solution.iterations,
        )


async def _own_statistics(
    context: Fitting, party: str, solution: newton.Solution, *, with_effects: bool
) -> dict[str, Any] | None:
    """Turn `party`'s weights back to its standardised columns, on shares, and open them there."""
    engine, own, weights = context.engine, context.own.get(party), solution.weights[context.layout.spans[party]]
    rows = context.plan.columns[party] + (party == SERVER)
    turn, lengths = np.empty((0, 0)), np.empty((0, 1))
    if own:
        turn = own.input_map.basis * ~own.input_map.withheld[:, None]
        turn = np.vstack([turn, own.input_map.offset]) if party == SERVER else turn
        lengths = np.maximum(np.abs(turn).sum(axis=1, keepdims=True), 1e-300)
    layout = Layout([[party]], context.plan.widths)
    matrix = await Columns.share(
        engine, layout, lambda _, block: turn[block] / lengths[block], rows=rows, bits=32, bound=1
    )
    product = (await matrix.times(weights)).within(1.01 * weights.bound, because="by Cauchy-Schwarz")
    opened, unit = await engine.together(
        engine.open(product, to=party, what=COEFFICIENTS), open_label_unit(context, party)
    )
    coefficients, effects = None if opened is None else opened * lengths * unit, {}
    if with_effects and context.plan.columns[party]:
        effects["effects"] = await own_effects(context, party, solution, unit)
    if coefficients is None or own is None:
        return None
    values = [row[0] if len(row) == 1 else row for row in coefficients.tolist()]
    named = zip(own.names, values, own.input_map.withheld, strict=False)
    summary: dict[str, Any] = {"coefficients": {name: None if rare else value for name, value, rare in named}}
    if party == SERVER and context.plan.task.by_row:
        intercepts = (coefficients[-1] + context.server_labels.offset).tolist()
        summary["intercept"] = intercepts[0] if len(intercepts) == 1 else intercepts
    return summary | effects


def client_summary(inputs: Whitening, own: dict[str, Any]) -> dict[str, Any]:
    return {LINEAR.name: own}


def scoring_rows(plan: ModelPlan) -> int:
    return max(1, min(BLOCK_CELLS, (1 << 22) // sum(plan.widths.values())))


async def margins(
    context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    plan, weights, spans = context.plan, context.shares["weights"], context.layout.spans
    reach = max(_MARGIN_REACH / weights.bound, training_reach(plan.train, max(plan.widths.values())) * bool(plan.train))
    bound = 1.01 * reach * weights.bound * len(plan.groups)
    columns = await Columns.share(
        context.engine,
        context.layout,
        lambda party, block: pulled_in(inputs(party)[block], reach),
        rows=rows,
        bits=ROOM - 1 - weights.bits - ceil_log2(bound),
        bound=reach,
    )
    # A party's inputs average zero, so without them its part is gone.
    whole, *parts = await context.engine.each(
        [columns.times(weights), *(columns.of([group]).times(weights[spans[group[0]]]) for group in without)]
    )
    return [margin.within(bound, because="by Cauchy-Schwarz") for margin in (whole, *(whole - part for part in parts))]
