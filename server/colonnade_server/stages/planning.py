"""The public plan of a fit, and who is shown their own statistics."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.encoders import MlpSettings
from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError, PeerError
from colonnade_common.models.context import Holding, Labels
from colonnade_common.models.plan import MAX_WEIGHT
from colonnade_common.models.spec import LOSS
from colonnade_common.programs.fit import Fit
from colonnade_common.seeds import derive
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.wire.job_pb2 import Width
from colonnade_server.labels.exposure import is_server_too_wide, too_wide
from colonnade_server.labels.weights import effective_rows, heaviest
from colonnade_server.training import Training

log = logging.getLogger(__name__)


def plan_fit(training: Training, own: Holding, clients: Mapping[str, Width], labels: Labels) -> tuple[Fit, list[str]]:
    config, division, settings = training.config, training.division, training.config.model_settings
    columns = {name: width.columns for name, width in clients.items()}
    hidden, notes = _hidden(training, columns)
    layers = {name: list(width.layers) for name, width in clients.items() if width.layers}
    encoder = config.server.encoder
    if config.spec.uses_encoders and isinstance(encoder, MlpSettings) and encoder.layers and own.input_map.width:
        layers[SERVER] = encoder.layers
    train, validation, _ = map(len, division.labels)
    fields: dict[str, Any] = {
        "model": config.job.model,
        "settings": settings.public(),
        "task": division.task,
        "outputs": division.task.count_outputs(division.classes),
        "groups": [[SERVER], *training.groups],
        "columns": {SERVER: training.features.width, **columns},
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
        "shown": [party for party in (SERVER, *clients) if party not in hidden],
        "left_out": [LOSS.what] * training.rehearsal,
        "loss_power": labels.coding.loss_power,
        "seed": derive(training.seed, "order"),
    }
    try:
        plan = Fit.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise PeerError(f"the parties' inputs make no job: {fault['loc']} {fault['msg']}.") from None
    return plan.model_copy(update={"settings": config.spec.load().complete(settings, plan).public()}), notes


def _effective_people(training: Training) -> int | None:
    if not training.weights and training.repeats == 1:
        return None
    weights = np.bincount(training.division.order.people.train, training.weights.train if training.weights else None)
    return int(float(f"{effective_rows(weights.astype(np.float64)):.2g}"))


def _weight_bound(labels: Labels) -> int | None:
    if labels.weights is None:
        return None
    if (largest := float(labels.weights.train.max())) > MAX_WEIGHT:
        raise ConfigError(
            f"a row's weight is {largest:,.0f} times the mean, and on shares the limit is {MAX_WEIGHT}. "
            "Name smaller weights in class_weight, or cap those in the column `weight`."
        )
    return 1 << max(ceil_log2(largest), 0)


def _hidden(training: Training, columns: Mapping[str, int]) -> tuple[list[str], list[str]]:
    """Return the parties that are not shown their own statistics, and notes that say why."""
    config, own = training.config, training.features.width
    labels = training.division.task.outputs(training.taught.train)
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
        return held[
            heaviest(
                training.weights.train[rows], held * (training.division.task.labels_are in ("two classes", "classes"))
            )
        ]

    # An optional client's statistics are about its own rows alone.
    supplied = (training.division.order.supplied[name].train for name in config.optional_clients)
    for held in (whole := counted(slice(None))), *map(counted, supplied):
        wide, reason = too_wide(training.division.task, held, columns, varies=np.ptp(labels, axis=0) > 0)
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
