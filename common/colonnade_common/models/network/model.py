"""The split network on shares. Every layer that learns from labels is shared, and so are embeddings and gradients."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.description import Description
from colonnade_common.models.context import Fitted, Fitting, Holding, Scoring
from colonnade_common.models.curve import best_step
from colonnade_common.models.legend import Legend
from colonnade_common.models.network import defaults
from colonnade_common.models.network.cohort import standard_columns
from colonnade_common.models.network.descent import CELLS, descend
from colonnade_common.models.network.descent import ROW_ROOM as ROW_ROOM
from colonnade_common.models.network.inputs import Clipping
from colonnade_common.models.network.layers import Network
from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.plan import FitPlan, Forecast, ModelPlan
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.columns import MEMORY_BYTES, Layout
from colonnade_common.numeric.join import JobRows
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.values import Shared
from colonnade_common.storage.state import State

REMEDY = "Use narrower layers, a smaller batch_size or fewer epochs under [splitnn]."
# Bytes on a link, as measured: for each row of a step at a hidden unit and at an output, and for each weight.
_UNIT_BYTES, _OUTPUT_BYTES, _WEIGHT_BYTES = 90, 600, 90


def _training(plan: ModelPlan) -> defaults.Training:
    settings, columns = SplitnnSettings.model_validate(plan.settings), Layout(plan.groups, plan.widths).width
    return defaults.training(settings, rows=plan.train, columns=columns, outputs=plan.outputs)


def complete(settings: SplitnnSettings, plan: FitPlan) -> SplitnnSettings:
    return settings.model_copy(update=asdict(_training(plan)))


def fit_inputs(
    settings: SplitnnSettings,
    train: Floats,
    *,
    at_server: bool,
    privacy: ColumnPrivacy,
    crowd: float = 1,
    about: Description | None = None,
) -> Clipping:
    return Clipping.fit(train, privacy if settings.frozen else None)


def load_inputs(state: State) -> Clipping:
    return Clipping.from_state(state)


def _row_bytes(plan: ModelPlan, network: Network) -> int:
    return _UNIT_BYTES * sum(layer.outputs for layer in network.layers) + _OUTPUT_BYTES * plan.outputs


def scoring_forecast(plan: ModelPlan, rows: int) -> Forecast:
    network, width = Network(plan, _training(plan)), sum(plan.widths.values())
    per_row = _row_bytes(plan, network)
    return Forecast(scoring_rows(plan) * (2 * per_row + 16 * width) + 80 * network.size, rows * (per_row + 8 * width))


def fit_forecast(plan: FitPlan) -> Forecast:
    training = _training(plan)
    network, width = Network(plan, training), sum(plan.widths.values())
    per_row = _row_bytes(plan, network)
    matrix, batch = 8 * (plan.train + plan.validation) * width, min(training.batch_size, plan.train)
    disk, steps = matrix if matrix > MEMORY_BYTES else 0, training.epochs * -(-plan.train // batch)
    in_flight = min(training.pipeline + 1, -(-plan.train // batch))
    return Forecast(
        memory=in_flight * (4 * per_row * batch + 400 * network.size)
        + 200 * CELLS
        + matrix
        - disk
        + 40 * plan.train * plan.outputs,
        traffic=matrix
        + training.epochs * per_row * (plan.train + plan.validation)
        + steps * _WEIGHT_BYTES * network.size,
        disk=disk,
    )


def legend(own: Holding) -> Legend:
    return Legend.of_names(own.names)


def shows(plan: FitPlan) -> list[Shown]:
    return [Shown(SERVER, _best_epoch(plan), bool(plan.patience))]


def _best_epoch(plan: FitPlan) -> Opening:
    return STOP.on(Whole(0, _training(plan).epochs))


async def fit(context: Fitting) -> Fitted:
    plan, training = context.plan, _training(context.plan)
    shares, epochs = await descend(context, training)
    widths = {party: plan.layers.get(party, [plan.widths[party]])[-1] for party in plan.parties}
    summaries: dict[str, dict[str, Any]] = {party: {"width": widths[party]} for party in context.own}
    best = await context.engine.open(best_step(context), to=SERVER, what=_best_epoch(plan)) if plan.patience else None
    if context.labels:
        summaries[SERVER] = {
            "epochs": epochs,
            "best_epoch": None if best is None else int(best[0]),
            "steps": epochs * -(-plan.train // training.batch_size),
            "widths": {party: width for party, width in widths.items() if party != SERVER},
        }
    return Fitted({**shares}, summaries)


def client_summary(inputs: Clipping, own: dict[str, Any]) -> dict[str, Any]:
    return {**own, "privacy": inputs.noise.summary()} if inputs.noise else own


def scoring_rows(plan: ModelPlan) -> int:
    widest = max(layer.outputs for layer in Network(plan, _training(plan)).layers)
    return max(1, min(CELLS // widest, 16 * CELLS // max(sum(plan.widths.values()), 1)))


async def margins(
    context: Scoring, inputs: Callable[[str], Array], rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    network = Network(context.plan, _training(context.plan))
    columns = await standard_columns(context, lambda party, block: inputs(party)[block], rows, context.shares)
    # Inputs are centred, so their average is zero.
    variants = [columns, *(columns.zeroed(group) for group in without)]
    return [(await network.forward(context.shares["weights"], own))[0] + context.shares["prior"] for own in variants]


def upgrade(state: State, *, at_server: bool, site_key: Callable[[], bytes]) -> State:
    """A network of format 1 stays an open one, to which its sites agreed in training."""
    old = state["model"]
    # Its encoders' default layers were this wide.
    model = {**old, "layout": {**old["layout"], "width": 32}} if at_server else {**old, "width": 32}
    return {**state, "protection": "open", "inputs": None, "model": model}
