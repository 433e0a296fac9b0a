"""From margins to probabilities and losses, for each task. Arrays are rows × outputs."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.job import Task


def probabilities(task: Task, margins: Floats) -> Floats:
    """Return each output's probability, or in regression the margins themselves."""
    if task == "regression":
        return margins
    return np.exp(_log_probabilities(task, margins))


def mean_loss(task: Task, margins: Floats, labels: Floats) -> float:
    """Return the mean cross-entropy, or in regression the mean squared error."""
    if task == "regression":
        return float(np.mean((margins - labels) ** 2))
    if task == "multiclass":
        return float(-np.sum(labels * _log_probabilities(task, margins)) / len(labels))
    return float(np.mean(np.logaddexp(0, margins) - labels * margins))


def _log_probabilities(task: Task, margins: Floats) -> Floats:
    total = np.logaddexp.reduce(margins, axis=1, keepdims=True) if task == "multiclass" else np.logaddexp(0, margins)
    result: Floats = margins - total
    return result
