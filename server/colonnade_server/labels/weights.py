"""Each row's weight in the loss."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import Task
from colonnade_common.data.partition import Partition
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError


def row_weights(
    config: Federation, task: Task, classes: list[str], labels: Partition[Floats]
) -> Partition[Floats] | None:
    """Return rows × outputs (one, in multiclass), with a mean of 1 over the training rows."""
    setting, table = config.model_settings.class_weights, f"[{config.job.model}]"
    if setting is None:
        return None
    if task == "regression":
        raise ConfigError(f"regression has no classes to weigh. Remove class_weight under {table}.")
    if setting == "balanced":
        share = labels.train.mean(axis=0).clip(1e-6, 1 - 1e-6)
        absent, present = 1 / (1 - share), 1 / share
    elif unknown := [name for name in setting if name not in classes]:
        raise ConfigError(
            f"class_weight under {table} names {quote(unknown[0])}, but the classes are {quote_some(classes)}."
        )
    else:
        named = np.array([setting.get(name, 1.0) for name in classes])
        absent, present = named[:, None] if task == "binary" else (np.ones_like(named), named)
    weights = labels.map(lambda y: y @ present[:, None] if task == "multiclass" else y * present + (1 - y) * absent)
    return weights.map(lambda part: part / weights.train.mean())
