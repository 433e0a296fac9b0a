"""Fitting, evaluating and scoring a model on shares."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.encoders import MlpSettings
from colonnade_common.config.network import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.natural_units import contrasts_of
from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.interruption import in_thread
from colonnade_common.link.link import gather
from colonnade_common.models import SPECS, evaluation
from colonnade_common.models.plan import MAX_WEIGHT, Plan, size_in_words
from colonnade_common.models.program import Curve, Fit, Holding, Labels, Progress, Shares
from colonnade_common.models.programs import forecast
from colonnade_common.models.stored import outlines, state_of, words_of
from colonnade_common.progress import Report, progress
from colonnade_common.seeds import derive
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Checkpoint, Width
from colonnade_server import relay
from colonnade_server.histogram import Histogram
from colonnade_server.labels.exposure import is_server_too_wide, too_wide
from colonnade_server.labels.targets import outputs_of
from colonnade_server.labels.weights import calibrating_shift, effective_rows, heaviest, row_weights
from colonnade_server.losses import probabilities
from colonnade_server.metrics import HALF, Cut, Metrics, measure, measure_counts
from colonnade_server.pace import Pace
from colonnade_server.stages import programs
from colonnade_server.training import Evaluation, Scoring, Trained, Training

log = logging.getLogger(__name__)


async def train(training: Training) -> Trained:
    own = await own_holding(training)
    trained, _ = await fit_and_evaluate(training, {SERVER: own}, await programs.widths_of(training.links))
    return trained


async def own_holding(training: Training) -> Holding:
    """Fit the server's map of its inputs. A resumed job must have the very same one, and so must each client."""
    model, rows = training.config.spec.load(), training.features.rows.map(np.asarray)
    if restored := training.checkpoints.restored("inputs"):
        inputs = model.load_inputs(restored)
    else:
        settings = training.config.model_settings
        inputs = await in_thread(model.fit_inputs, settings, rows.train, at_server=True, privacy=ColumnPrivacy())
        for first, *others in training.groups:
            await relay.hand_over(training.links[first], [training.links[name] for name in others])
        await training.checkpoints.save("inputs", list(training.links.values()), inputs.state())
    applied = await in_thread(rows.map, lambda part: inputs.apply(part, ()))
    return Holding(
        applied,
        inputs,
        training.features.names,
        contrasts=contrasts_of(training.features, training.config.server.reference),
    )


async def fit_and_evaluate(
    training: Training, own: Mapping[str, Holding], clients: Mapping[str, Width]
) -> tuple[Trained, Fit]:
    spec, attempt, labels = training.config.spec, training.attempt, _labels(training)
    plan, notes = _plan(training, own[SERVER], clients, weight_bound=_weight_bound(labels))
    if len(own) == 1 and clients:
        cost = forecast(plan)
        disk = f", and each party will keep {size_in_words(cost.disk)} on disk" if cost.disk else ""
        log.info("Training on shares will send about %s on each link%s.", size_in_words(cost.traffic), disk)
    saved = training.checkpoints.restored("train") or {"curve": [], "outlines": {}, "words": None}
    start = Plan.model_validate({**plan.model_dump(), "step": len(saved["curve"]), "shares": saved["outlines"]})
    if start.step:
        log.info("Resuming after %s %d.", spec.step.lower(), start.step)
    with progress(spec.step if attempt else f"Alone: {spec.step.lower()}") as report:
        steps = _Steps(training, saved["curve"], report, on_shares=len(own) == 1)
        fit: Fit = await programs.run(
            attempt, start, own, labels=labels, words=saved["words"], progress=steps, scratch=training.folder
        )

    if attempt:
        await attempt.enter("evaluate")
    plan, words = plan.model_copy(update={"program": "evaluate", "shares": outlines(fit.shares)}), words_of(fit.shares)
    found: evaluation.Evaluation = await programs.run(
        attempt, plan, own, labels=labels, words=words, scratch=training.folder
    )
    model = {"plan": plan.model_dump(), "shares": words, "centre": labels.offset, "unit": labels.unit}
    state, results = {"inputs": own[SERVER].input_map.state(), "model": model}, _judged(training, found, labels)
    return Trained(state, steps.curve, fit.summaries[SERVER], results, plan.settings, notes), fit


async def score(state: State, rows: Scoring) -> Floats:
    return await score_with(state, rows, {})


async def score_with(state: State, rows: Scoring, sent: Mapping[str, Holding]) -> Floats:
    """`sent` has the inputs of clients that have sent them in the clear."""
    model = state["model"]
    plan = Plan.model_validate(model["plan"]).for_scoring(len(rows.features))
    inputs = SPECS[plan.model].load().load_inputs(state["inputs"])
    own = {SERVER: Holding.to_score(await in_thread(inputs.apply, rows.features, ()), inputs), **sent}
    margins: Floats = await programs.run(rows.attempt, plan, own, words=model["shares"], scratch=rows.scratch)
    unscaled: Floats = margins * model["unit"] + model["centre"]
    return unscaled


def _labels(training: Training) -> Labels:
    fold, centre, unit = training.fold, 0.0, 1.0
    if fold.task == "regression":
        centre = float(fold.labels.train.mean())
        unit = 2.0 ** ceil_log2(training.config.spec.load().label_unit(fold.labels.train - centre) or 1)
    taught, true = (labels.map(lambda part: (part - centre) / unit) for labels in (training.taught, fold.labels))
    weights, shift = row_weights(training), calibrating_shift(training)

    def cut(validated: evaluation.Counts | None) -> float:
        if not isinstance(threshold := _threshold(training, validated, shift), float) or fold.task != "binary":
            return 0
        return math.log(threshold / (1 - threshold)) - float(np.sum(shift))

    return Labels(taught, true, centre, unit, weights, training.seed, cut, shift)


def _threshold(training: Training, validated: evaluation.Counts | None, shift: Floats | float) -> Cut:
    if training.rule and validated and (histogram := Histogram.of_counts(validated)):
        return histogram.choose(training.rule)
    if training.threshold or isinstance(shift, int | float):
        return training.threshold or HALF
    # Where the weighted model's own margin is 0.
    cuts: list[float] = probabilities(training.fold.task, shift[None])[0].tolist()
    return cuts[0] if training.fold.task == "binary" else cuts


def _weight_bound(labels: Labels) -> int | None:
    if labels.weights is None:
        return None
    if (largest := float(labels.weights.train.max())) > MAX_WEIGHT:
        raise ConfigError(
            f"a row's weight is {largest:,.0f} times the mean, and on shares the limit is {MAX_WEIGHT}. "
            "Name smaller weights in class_weight, or cap those in the column `weight`."
        )
    return 1 << max(ceil_log2(largest), 0)


def _plan(
    training: Training, own: Holding, clients: Mapping[str, Width], *, weight_bound: int | None
) -> tuple[Plan, list[str]]:
    config, fold, settings = training.config, training.fold, training.config.model_settings
    columns = {name: width.columns for name, width in clients.items()}
    hidden, notes = _hidden(training, columns)
    layers = {name: list(width.layers) for name, width in clients.items() if width.layers}
    encoder = config.server.encoder
    if config.spec.uses_encoders and isinstance(encoder, MlpSettings) and encoder.layers and own.input_map.width:
        layers[SERVER] = encoder.layers
    train, validation, test = map(len, fold.labels)
    fields: dict[str, Any] = {
        "program": "fit",
        "model": config.job.model,
        "settings": settings.public(),
        "task": fold.task,
        "outputs": outputs_of(fold.task, fold.labels.train).shape[1],
        "groups": [[SERVER], *training.groups],
        "columns": {SERVER: training.features.width, **columns},
        "widths": {SERVER: own.input_map.width, **{name: width.width for name, width in clients.items()}},
        "layers": layers,
        "train": train,
        "validation": validation,
        "test": test,
        "patience": config.job.patience,
        "label_epsilon": config.privacy.label_epsilon,
        "weight_bound": weight_bound,
        # Two digits, since the clients need it only for min_rows.
        "effective_rows": training.weights and int(float(f"{effective_rows(training.weights.train):.2g}")),
        "shown": [party for party in (SERVER, *clients) if party not in hidden],
        "withhold_scores": training.withhold_scores or training.rehearsal,
        "rehearsal": training.rehearsal,
        "seed": derive(training.seed, "order"),
    }
    try:
        plan = Plan.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise PeerError(f"the parties' inputs make no job: {fault['loc']} {fault['msg']}.") from None
    return plan.model_copy(update={"settings": config.spec.load().complete(settings, plan).public()}), notes


def _hidden(training: Training, columns: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Return the parties that are not shown their own statistics, and notes that say why."""
    config, own = training.config, training.features.width
    labels = outputs_of(training.fold.task, training.taught.train)
    if training.rehearsal:
        return [SERVER, *columns], []
    if not columns or config.exposes_labels or all(opening.to != "owner" for opening in config.spec.opens):
        return [], []
    hidden, notes = list[str](), []

    def counted(rows: Mask | slice) -> Floats:
        held: Floats = labels[rows]
        if not training.weights:
            return held
        # The many combinations of several labels would each count in full.
        return held[heaviest(training.weights.train[rows], held * (training.fold.task in ("binary", "multiclass")))]

    # An optional client's statistics are about its own rows alone.
    supplied = (training.fold.order.supplied[name].train for name in config.optional_clients)
    for held in (whole := counted(slice(None))), *map(counted, supplied):
        wide, reason = too_wide(training.fold.task, held, columns, varies=np.ptp(labels, axis=0) > 0)
        if len(wide) > len(hidden):
            hidden = wide
            notes = [f"Not every client is shown its own statistics, which could give the labels away: {reason}."]
    if is_server_too_wide(own, rows := len(whole)):
        hidden.append(SERVER)
        notes.append(
            f"The server is not shown its own statistics, which could give the training rows' scores away: its {own:,} "
            f"columns are more than a tenth of the {rows:,} training rows."
        )
    for note in notes:
        log.warning("%s", note)
    return hidden, notes


class _Steps(Progress):
    def __init__(self, training: Training, curve: Curve, report: Report, *, on_shares: bool) -> None:
        super().__init__(curve)
        self._checkpoints, self._report = training.checkpoints, report
        # Clients that sent their inputs in the clear have nothing to keep.
        self._links = list(training.links.values()) if on_shares else []
        self._pace = Pace(training.attempt.tally, training.config.spec.step) if training.attempt and on_shares else None

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        def snapshot() -> State:
            return {"curve": self.curve, **state_of(shares())}

        losses = (f"{name.replace('_', ' ')} {value:.4g}" for name, value in self.curve[-1].items() if name != "step")
        self._report(step, total, ", ".join(losses))
        if self._pace:
            self._pace.step_done(total - step)
        if not await self._checkpoints.save_if_due(self._links, snapshot):
            await gather(link.send(Checkpoint(stage="train")) for link in self._links)


def _judged(training: Training, found: evaluation.Evaluation, labels: Labels) -> Evaluation:
    task, true, threshold = (
        training.fold.task,
        training.fold.labels,
        _threshold(training, found.validation, labels.shift),
    )

    def counted(counts: evaluation.Counts, truth: Floats, chosen: Cut | None = None) -> Metrics:
        return measure_counts(task, truth, replace(counts, squared_error=counts.squared_error * labels.unit**2), chosen)

    scores = None if found.margins is None else probabilities(task, found.margins * labels.unit + labels.offset)
    test = counted(found.test, true.test) if found.test else None
    test = test if scores is None else measure(task, true.test, scores, threshold)
    validation = (
        counted(found.validation, true.validation, threshold if training.rule else None) if found.validation else None
    )
    names = map(training.group_name, training.groups)
    without = {name: counted(counts, true.test) for name, counts in zip(names, found.without, strict=False)}
    return Evaluation(scores, test, validation, without, threshold, found.test)
