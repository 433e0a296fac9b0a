"""How far the test metrics could be from those of other such rows."""

import math

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.jobs.settings import Task
from colonnade_server.labels.targets import outputs_of
from colonnade_server.metrics import HALF, Threshold, measure

Interval = tuple[float, float]

_Z = 1.959964  # 95%
# Resamples only estimate a standard error, so a few serve when each is costly.
_RESAMPLES = (30, 200)
_RESAMPLED_CELLS = 500_000


def confidence_intervals(
    task: Task, labels: Floats, scores: Floats, threshold: Threshold = HALF
) -> dict[str, Interval]:
    """Return each metric's 95% interval, from its bootstrap standard error."""
    if not len(labels):
        return {}
    generator, rows = np.random.default_rng(0), len(labels)
    count = np.clip(_RESAMPLED_CELLS // labels.size, *_RESAMPLES)
    resamples = (generator.integers(rows, size=rows) for _ in range(count))
    draws = [measure(task, labels[chosen], scores[chosen], threshold) for chosen in resamples]
    sizes = outputs_of(task, labels).sum(axis=0)
    rarest = max(1.0, float(min(sizes.min(), rows - sizes.max())))
    intervals = {}
    for name, value in measure(task, labels, scores, threshold).items():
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
            intervals[name] = _wilson(value, rows if name in ("accuracy", "brier") else rarest)
    return intervals


def _wilson(share: float, trials: float) -> Interval:
    """Wilson's interval, which stays within 0 and 1."""
    weight = _Z**2 / trials
    centre, radius = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0, (centre - radius) / (1 + weight)), min(1, (centre + radius) / (1 + weight))
