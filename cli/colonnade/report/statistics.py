"""What the report works out from the test rows."""

import math

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.job import Task
from colonnade_server.metrics import measure

Interval = tuple[float, float]

_Z = 1.959964  # 95%
# Resamples only estimate a standard error, so a few serve when each is costly.
_RESAMPLES = (30, 200)
_RESAMPLED_CELLS = 500_000


def confidence_intervals(task: Task, labels: Floats, scores: Floats) -> dict[str, Interval]:
    """Return each metric's 95% interval, from its bootstrap standard error."""
    if not len(labels):
        return {}
    generator, rows = np.random.default_rng(0), len(labels)
    count = np.clip(_RESAMPLED_CELLS // labels.size, *_RESAMPLES)
    resamples = (generator.integers(rows, size=rows) for _ in range(count))
    draws = [measure(task, labels[chosen], scores[chosen]) for chosen in resamples]
    rarest = max(1.0, float(min(labels.sum(axis=0).min(), (1 - labels).sum(axis=0).min())))
    intervals = {}
    for name, value in measure(task, labels, scores).items():
        drawn = [outcome for draw in draws if (outcome := draw[name]) is not None]
        if len(drawn) < 2 or value is None:
            continue
        error = float(np.std(drawn, ddof=1))
        if task == "regression":
            low, high = value - _Z * error, value + _Z * error
            intervals[name] = (max(low, 0), high) if name == "rmse" else (low, min(high, 1))
        elif error > 1e-12 and 0 < value < 1:
            intervals[name] = _wilson(value, value * (1 - value) / error**2)
        elif value in (0, 1):
            # Every resample of a perfect score is perfect, though few rows prove little.
            intervals[name] = _wilson(value, rows if name == "accuracy" else rarest)
    return intervals


def _wilson(share: float, trials: float) -> Interval:
    """Wilson's interval, which stays within 0 and 1."""
    weight = _Z**2 / trials
    centre, radius = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0, (centre - radius) / (1 + weight)), min(1, (centre + radius) / (1 + weight))


def roc_curve(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the false and true positive rates at each distinct score. Both classes must occur."""
    order = np.argsort(-scores)
    last_of_ties = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    true = np.append(0, np.cumsum(labels[order])[last_of_ties])
    false = np.append(0, last_of_ties + 1) - true
    return false / false[-1], true / true[-1]


def confusion_matrix(labels: Floats, scores: Floats) -> Indices:
    """Count rows by actual class × predicted class. One output means two classes."""
    if labels.shape[1] == 1:
        actual, predicted, classes = labels[:, 0].astype(np.int64), scores[:, 0] > 0.5, 2
    else:
        actual, predicted, classes = labels.argmax(axis=1), scores.argmax(axis=1), labels.shape[1]
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes)


def labels_by_prediction(labels: Floats, predictions: Floats) -> Floats:
    """Group rows by prediction. Return groups × (mean prediction, the label's lower quartile, mean, upper quartile)."""
    groups = np.array_split(np.argsort(predictions), np.clip(len(labels) // 10, 1, 20))
    return np.array(
        [
            [predictions[rows].mean(), quartiles[0], labels[rows].mean(), quartiles[1]]
            for rows in groups
            for quartiles in [np.quantile(labels[rows], [0.25, 0.75])]
        ]
    )
