"""Each row's weight in the loss: its class's, times its own in the column `job.weight`."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.data.partition import Partition
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_server.training import Training


def row_weights(training: Training) -> Partition[Floats] | None:
    """Return rows × outputs (one, in multiclass), with a mean of 1 over the training rows."""
    task, labels, own, by_class = (
        training.division.task,
        training.taught.map(training.division.task.outputs),
        training.weights,
        _class_weights(training),
    )
    if by_class is None and own is None:
        return None
    absent, present = by_class or (np.ones(labels.train.shape[1]),) * 2

    def weigh(y: Floats, rows: Floats | None) -> Floats:
        weights = y @ present[:, None] if task.exclusive else absent + y * (present - absent)
        weights = weights if by_class else np.ones_like(weights)
        return weights if rows is None else weights * rows[:, None]

    weights = Partition(*map(weigh, labels, own or [None] * 3))
    if not (mean := weights.train.mean()):
        raise DataError("every training row has a weight of 0. Check the column that `weight` under [job] names.")
    if own and effective_rows(own.validation) < min(RARE_ROWS, len(own.validation) // 2):
        raise DataError("a few validation rows have nearly all of the weight, so the loss would give their scores.")
    return weights.map(lambda part: part / mean)


def effective_rows(weights: Floats) -> int:
    """Return how many rows of equal weight would say as much (Kish, 1965)."""
    return round(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0


def calibrating_shift(training: Training) -> Floats | float:
    """Return what undoes the class weights in each output's margin."""
    if (by_class := _class_weights(training)) is None:
        return 0
    absent, present = by_class
    shift: Floats = -np.log(present if training.division.task.exclusive else present / absent)
    return shift


def _class_weights(training: Training) -> tuple[Floats, Floats] | None:
    """Return the weights of a row without each output, and with it."""
    config, task, classes = training.config, training.division.task, training.division.classes
    setting, table = config.model_settings.class_weight, f"[{config.job.model}]"
    if setting is None:
        return None
    if setting == "balanced":
        share = training.taught.train.mean(axis=0).clip(1e-6, 1 - 1e-6)
        return 1 / (1 - share), 1 / share
    if unknown := [name for name in setting if name not in classes]:
        raise ConfigError(
            f"class_weight under {table} names {quote(unknown[0])}, but the classes are {quote_some(classes)}."
        )
    named = np.array([setting.get(name, 1.0) for name in classes])
    return (named[:1], named[1:]) if task.has_threshold else (np.ones_like(named), named)
