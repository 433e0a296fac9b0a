"""The public plans of a fit and of its evaluation, and who is shown which figures."""

import logging
import math
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from pydantic import ValidationError

from colonnade_common.arrays import Floats
from colonnade_common.config.encoders import MlpSettings
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.features import check_task
from colonnade_common.models.context import Holding, Labels, is_constrained
from colonnade_common.models.marking import MarkCounts
from colonnade_common.models.plan import MAX_BASELINE_POINTS, MAX_WEIGHT, Outline
from colonnade_common.models.spec import LOSS
from colonnade_common.models.trees.spec import PARTY_GAINS
from colonnade_common.programs.evaluate import Evaluate
from colonnade_common.programs.fit import Fit
from colonnade_common.seeds import derive
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.tasks.follow_up import FollowUp
from colonnade_common.tasks.tally import Scope
from colonnade_common.tasks.task import Task
from colonnade_common.wire.job_pb2 import Width
from colonnade_server.labels.dominance import is_dominated
from colonnade_server.labels.weights import effective_rows
from colonnade_server.training import Training

log = logging.getLogger(__name__)


def plan_fit(training: Training, own: Holding, clients: Mapping[str, Width], labels: Labels) -> tuple[Fit, list[str]]:
    config, division, settings = training.config, training.division, training.config.model_settings
    columns = {name: width.columns for name, width in clients.items()}
    shown, published, notes = readers(training, labels.legends) if config.spec.has_own_figures else ([], [], [])
    layers = {name: list(width.layers) for name, width in clients.items() if width.layers}
    encoder = config.server.encoder
    if config.spec.uses_encoders and isinstance(encoder, MlpSettings) and encoder.layers and own.input_map.width:
        layers[SERVER] = encoder.layers
    train, validation, _ = map(len, division.labels)
    constrained = is_constrained(own.input_map) or any(width.constrained for width in clients.values())
    check_task(config, division.task, constrained=constrained)
    fields: dict[str, Any] = {
        "model": config.job.model,
        "settings": settings.public(),
        "task": division.task,
        "outputs": division.task.count_outputs(division.classes),
        "groups": [[SERVER], *training.groups],
        "columns": {SERVER: training.features.width - len(training.features.centres), **columns},
        "widths": {SERVER: own.input_map.width, **{name: width.width for name, width in clients.items()}},
        "layers": layers,
        "tables": {
            name: {**table.model_dump(), "ranked": clients[name].ranked, "slots": clients[name].slots}
            for name, table in training.tables.items()
        },
        "repeats": training.repeats,
        "train": train,
        "validation": validation,
        "patience": config.job.patience,
        "label_epsilon": config.privacy.label_epsilon,
        "weight_bound": _weight_bound(labels),
        # Two digits, since the clients need it only for min_rows.
        "effective_rows": _effective_people(training),
        "shown": shown,
        "published": published,
        "left_out": dict.fromkeys([LOSS.what, PARTY_GAINS.what] * training.rehearsal, ""),
        "loss_power": labels.coding.loss_power,
        "seed": derive(training.seed, "order"),
        "constrained": constrained,
        "staggered": bool(config.server.entry or config.server.strata),
        "grouped": training.clusters is not None and settings.has_effects,
    }
    try:
        if own.marking:
            marks = {name: MarkCounts.model_validate_json(clients[name].marks) for [name] in training.groups}
            fields |= {"marks": {SERVER: own.marking.counts, **marks}, **_analysis(training, labels)}
        plan = Fit.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise PeerError(f"the parties' inputs make no job: {fault['loc']} {fault['msg']}.") from None
    plan = plan.model_copy(update={"settings": config.spec.load().complete(settings, plan).public()})
    if budget := training.budget:
        plan = budget.afford(plan, partial(plan_evaluation, training))
        budget.account.promise(plan, plan_evaluation(training, plan))
    return plan, notes


def _analysis(training: Training, labels: Labels) -> dict[str, Any]:
    analysis, points = labels.analysis, (len(labels.strata) or 1, len(labels.times) * (not training.rehearsal))
    if math.prod(points) > MAX_BASELINE_POINTS:
        raise ConfigError(
            f"the baseline survival is given at up to {MAX_BASELINE_POINTS} points, and {points[0]:,} strata at "
            f"{points[1]} times are more. Shorten `times` under [server]."
        )
    return {
        "condition": analysis.condition,
        "crossings": [list(term.pieces) for term in analysis.crossings],
        "has_terms": analysis.terms is not None,
        "baseline": points if all(points) else (0, 0),
    }


def plan_evaluation(training: Training, fit: Fit, shares: Mapping[str, Outline] | None = None) -> Evaluate:
    return Evaluate.following(
        fit.model_dump(),
        shares=shares or {},
        test=len(training.division.labels.test),
        withhold_scores=training.withhold_scores or training.rehearsal,
        rehearsal=training.rehearsal,
        fold=training.fold,
        rule=training.rule,
        by_presence=bool(training.config.optional_clients) and not training.rehearsal,
    )


def required_bits(config: Federation, task: Task, *, rows: int, outputs: int) -> int:
    """Return about the most that the metrics of a job's last fits take, which earlier figures must leave room for."""
    judged = Scope(rows, outputs, errors=True)
    each = sum(shown.bits for shown in task.tally(judged).shows())
    parts = 2 + 2 * bool(config.optional_clients) + config.job.contributions * len(config.groups())
    return parts * each + (1 + len(config.clients)) * PARTY_GAINS.grid.bits


def _effective_people(training: Training) -> int | None:
    if not (training.weights or training.repeats > 1 or training.config.server.strata or training.config.server.entry):
        return None
    weights = np.bincount(training.division.order.people.train, _row_weights(training))
    return int(float(f"{effective_rows(weights.astype(np.float64)):.2g}"))


def _row_weights(training: Training) -> Floats:
    """A row that is compared with no other counts for nothing."""
    labels, server = training.taught.train, training.config.server
    weights = training.weights.train if training.weights else np.ones(len(labels))
    return weights * FollowUp.of(labels).compared() if server.strata or server.entry else weights


def _weight_bound(labels: Labels) -> int | None:
    if labels.weights is None:
        return None
    if (largest := float(labels.weights.train.max())) > MAX_WEIGHT:
        raise ConfigError(
            f"a row's weight is {largest:,.0f} times the mean, and on shares the limit is {MAX_WEIGHT}. "
            "Name smaller weights in class_weight, or cap those in the column `weight`."
        )
    return 1 << max(ceil_log2(largest), 0)


def readers(training: Training, publishing: Collection[str] = ()) -> tuple[list[str], list[str], list[str]]:
    """Return who may see their own figures, whose may be published, and a note on any that the label rules out."""
    if training.rehearsal or not training.attempt:
        return [], [], []
    grants, few = training.attempt.study.grants, [name for name in training.columns if _is_about_few(training, name)]
    owners = [name for name in training.columns if grants[name].show_owners]
    shown = [name for name in owners if training.config.exposes_labels or name not in few]
    hidden = [name for name in few if name in publishing or (name in owners and name not in shown)]
    notes = [
        f"The figures of {', '.join(hidden)} are withheld, since fewer than {RARE_ROWS} of their training rows have "
        "one of the classes, or make up nearly all of the label's variance. A figure would be about those people."
    ] * bool(hidden)
    for note in notes:
        log.warning("%s", note)
    return [SERVER, *shown], [name for name in publishing if name not in few], notes


def _is_about_few(training: Training, client: str) -> bool:
    """An optional client's figures are about its own rows alone."""
    task, order = training.division.task, training.division.order
    labels = task.outputs(training.taught.train)
    weights = _row_weights(training)
    if client in training.config.optional_clients:
        weights = weights * order.supplied[client].train
    return is_dominated(labels, weights, has_classes=task.labels_are != "numbers")
