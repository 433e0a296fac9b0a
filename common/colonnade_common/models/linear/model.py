"""Logistic, multinomial and least-squares regression with an L2 penalty, on shares."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.description import Description
from colonnade_common.models.context import Fitted, Fitting, InputMap, Scoring
from colonnade_common.models.linear import cox, newton
from colonnade_common.models.linear.cases import Cases, is_chosen
from colonnade_common.models.linear.crossing import (
    SCORING_REACH,
    Inputs,
    by_crossing,
    crossed_widths,
    own_widths,
    products,
    with_products,
)
from colonnade_common.models.linear.effects import Effects
from colonnade_common.models.linear.format1 import upgrade as upgrade
from colonnade_common.models.linear.hazards import open_baseline
from colonnade_common.models.linear.inputs import Whitening, pulled_in, training_reach
from colonnade_common.models.linear.limits import BLOCK_CELLS, USUAL_WEIGHT_REACH, WEIGHT_BITS, Limits
from colonnade_common.models.linear.limits import ROW_ROOM as ROW_ROOM
from colonnade_common.models.linear.notes import NOT_SHOWN, SEPARATED, UNSETTLED, Obstacle
from colonnade_common.models.linear.objective import Objective
from colonnade_common.models.linear.results import Findings, by_term, read_results, scarcities_of
from colonnade_common.models.linear.results import legend as legend
from colonnade_common.models.linear.results import shows as shows
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.linear.spec import LINEAR
from colonnade_common.models.marking import carrying
from colonnade_common.models.plan import FitPlan, Forecast, ModelPlan
from colonnade_common.numeric.columns import MEMORY_BYTES, Layout
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import masked
from colonnade_common.numeric.room import bits_left, joined, matrix_product
from colonnade_common.shares.values import Shared
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

REMEDY = "Use fewer rows, columns or classes, or add [select]."
_MARGIN_REACH = 2.0**20  # of one party's part
_TYPICAL_ITERATIONS = 10
_CROSSED_BITS = 30
_LEAST_BITS, _FINE_BITS = 18, 26  # of the inputs to score


def complete(settings: LinearSettings, plan: FitPlan) -> LinearSettings:
    return settings


def fit_inputs(
    settings: LinearSettings,
    train: Floats,
    *,
    at_server: bool,
    privacy: ColumnPrivacy,
    crowd: float = 1,
    about: Description | None = None,
) -> Whitening:
    return Whitening.fit(train, l2=settings.l2, at_server=at_server)


def load_inputs(state: State) -> InputMap:
    return carrying(Whitening.from_state(state), state.get("centres"))


def _working_bytes(plan: ModelPlan) -> float:
    return 4e3 * BLOCK_CELLS + 2e3 * sum(plan.widths.values()) * plan.outputs


def scoring_forecast(plan: ModelPlan, rows: int) -> Forecast:
    width = sum(plan.widths.values())
    return Forecast(_working_bytes(plan) + 16 * width * scoring_rows(plan), 16 * width * rows)


def fit_forecast(plan: FitPlan) -> Forecast:
    cost = _fit_forecast(inner := with_products(plan))
    pieces = by_crossing(plan, {party: own.piece_cells for party, own in plan.marks.items()})
    marks = sum(sum(own.widths) for own in plan.marks.values()) + sum(map(math.prod, pieces))
    cells = plan.train * (marks + 4 * sum(crossed_widths(plan)) + 3 * math.prod(inner.baseline))
    return Forecast(cost.memory + 60 * cells, cost.traffic + 60 * cells, cost.disk)


def _fit_forecast(plan: FitPlan) -> Forecast:
    if not plan.task.by_row:
        return cox.forecast(plan)
    width, rows = sum(plan.widths.values()), plan.train + plan.validation
    matrix, dense, limbs = 8 * rows * width, (limits := Limits.of(plan)).dense, 1 + limits.precise
    curvature = 8 * limbs * width * plan.outputs * (plan.outputs + 1) if dense else 5e3 * plan.outputs
    on_disk = matrix > MEMORY_BYTES
    return Forecast(
        memory=_working_bytes(plan) + 200 * rows * plan.outputs + (0 if on_disk else 2 * matrix),
        traffic=2 * matrix + _TYPICAL_ITERATIONS * rows * (500 * plan.outputs + curvature),
        disk=(1 + dense) * matrix if on_disk else 0,
    )


async def fit(context: Fitting) -> Fitted:
    source = await Inputs.of(context)
    context = source.context
    engine, plan, settings = context.engine, context.plan, LinearSettings.model_validate(context.plan.settings)
    readings = [(party, reader) for party in plan.parties for reader in plan.readers(party)]
    cases = await Cases.of(context) if plan.marks and (readings or is_chosen(plan) or all(plan.baseline)) else None
    if isinstance(cases, str):
        return Fitted({}, {}, refusal=cases)
    objective = await (Objective if plan.task.by_row else cox.Cox).share(
        source, Limits.of(plan), cases.chosen if cases else None
    )
    solution, scarcities = await engine.together(newton.solve(objective, settings), scarcities_of(objective, cases))
    effects = None if settings.l2 or not readings else await Effects.of(objective, solution, cases)
    given = effects if isinstance(effects, Effects) else None
    findings = Findings(solution.estimates, given, cases, scarcities, await cases.thin_terms() if cases else {})
    results = await engine.each(read_results(context, *reading, findings) for reading in readings)
    whole = {**(given.likelihood if given else {}), **(await cases.open_rows() if cases else {})}
    if cases and isinstance(objective, cox.Cox) and all(plan.baseline):
        whole |= await open_baseline(objective, solution.point, cases.subset.rare_rows)
    summaries = {
        party: dict[str, Any].fromkeys(["coefficients", *["effects"] * (not settings.l2)]) for party in context.own
    }
    notes, published = {party: list[str]() for party in context.own}, dict[str, dict[str, Any]]()
    for (party, reader), result in zip(readings, results, strict=True):
        if result:
            (summaries if reader == party else published).setdefault(party, {}).update(result[0])
            notes[reader] += result[1]
    for party, own in notes.items():
        own += [effects.note] * any(party == reader for _, reader in readings) if isinstance(effects, Obstacle) else []
        for note in own if len(plan.groups) > 1 else ():
            log.warning("%s", note)
        own += [NOT_SHOWN] * (party != SERVER and party not in plan.shown)
    if context.labels:
        converged = solution.settled and not solution.separated
        summaries[SERVER] |= {
            "iterations": solution.iterations,
            "converged": converged,
            "separated": solution.separated,
            **({"errors": "robust" if given.clusters else "model"} if given else {}),
            **whole,
        }
        summaries[SERVER] |= by_term(context.labels.analysis, [summaries[SERVER], *published.values()])
        if not converged:
            model = "linear model" if len(plan.groups) > 1 else "server's own linear model"
            verdict = (SEPARATED if solution.separated else UNSETTLED).replace("{model}", model)
            notes[SERVER].insert(0, verdict.replace("{iterations}", str(solution.iterations)))
            log.warning("%s", notes[SERVER][0])
    weights = await objective.model_weights(await rounded(solution.estimates, WEIGHT_BITS))
    return Fitted({"weights": weights}, summaries, notes=notes, published=published)


def client_summary(inputs: InputMap, own: dict[str, Any]) -> dict[str, Any]:
    return {LINEAR.name: own}


def scoring_rows(plan: ModelPlan) -> int:
    return max(1, min(BLOCK_CELLS, (1 << 22) // sum(plan.widths.values())))


async def margins(
    context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    plan, weights, widths = context.plan, context.shares["weights"], own_widths(context.plan)
    layout, crossed = Layout(plan.groups, widths), slice(widths[SERVER], widths[SERVER] + sum(crossed_widths(plan)))
    weights, of_products, spans = weights[np.delete(np.arange(len(weights)), crossed)], weights[crossed], layout.spans
    reach = _MARGIN_REACH / min(weights.bound, USUAL_WEIGHT_REACH)
    reach = max(reach, training_reach(plan.train, max(plan.widths.values())) * bool(plan.train))
    in_all = 1.01 * reach * len(plan.groups)
    bits = bits_left(in_all * weights.bound, taken=weights.bits)
    if bits < _LEAST_BITS and weights.bound > USUAL_WEIGHT_REACH:
        bits = _FINE_BITS  # the product then makes its own room
    columns = await Limbed.share(
        context.engine,
        layout,
        lambda party, block: pulled_in(inputs(party)[block, : widths[party]], reach),
        rows=rows,
        bits=bits,
        reach=in_all,
    )
    # A party's inputs average zero, so without them its part is gone.
    whole, *parts = await context.engine.each(
        [columns.times(weights), *(columns.of([group]).times(weights[spans[group[0]]]) for group in without)]
    )
    found = [whole, *((whole - part).within(whole.bound, because="it has fewer of the same terms") for part in parts)]
    if not plan.crossings:
        return found
    cells = await masked(await products(plan, rows, lambda party, block: inputs(party)[block], reach=SCORING_REACH))

    async def with_crossings(margins: Shared, blank: Sequence[str]) -> Shared:
        kept = np.repeat([not set(parties) & set(blank) for parties in plan.crossings], crossed_widths(plan))
        added = await matrix_product(cells, of_products * kept[:, None].astype(int), bits=_CROSSED_BITS, clamped=True)
        return await joined([margins, added], min(margins.bits, _CROSSED_BITS), clamped=True)

    return await context.engine.each(map(with_crossings, found, [(), *without]))
