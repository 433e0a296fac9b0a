"""From margins to probabilities and losses, for each task. Arrays are rows × outputs."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.jobs.settings import Task


def probabilities(task: Task, margins: Floats) -> Floats:
    """Return each output's probability, or in regression and survival the margins themselves."""
    if task in ("regression", "survival"):
        return margins
    return np.exp(_log_probabilities(task, margins))


def mean_loss(task: Task, margins: Floats, labels: Floats, weights: Floats | None = None) -> float:
    """Return the mean cross-entropy, or in regression the mean squared error."""
    if task == "regression":
        losses = (margins - labels) ** 2
    elif task == "multiclass":
        losses = -np.sum(labels * _log_probabilities(task, margins), axis=1, keepdims=True)
    else:
        losses = np.logaddexp(0, margins) - labels * margins
    return float(np.mean(losses if weights is None else losses * weights))


def _log_probabilities(task: Task, margins: Floats) -> Floats:
    total = np.logaddexp.reduce(margins, axis=1, keepdims=True) if task == "multiclass" else np.logaddexp(0, margins)
    result: Floats = margins - total
    return result
