"""How far the test metrics could be from those of other such rows."""

import math

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.tasks.task import HALF, Task, Threshold

Interval = tuple[float, float]

_Z = 1.959964  # 95%
# Resamples only estimate a standard error, so a few serve when each is costly.
_RESAMPLES = (30, 200)
_RESAMPLED_CELLS = 500_000
# The other metrics are shares.
_RANGES = dict.fromkeys(("rmse", "deviance", "actual_to_expected"), (0.0, math.inf))
_RANGES |= dict.fromkeys(("r2", "d2"), (-math.inf, 1.0))


def confidence_intervals(
    task: Task, labels: Floats, scores: Floats, threshold: Threshold = HALF
) -> dict[str, Interval]:
    """Return each metric's 95% interval, from its bootstrap standard error."""
    if not len(labels):
        return {}
    generator, rows = np.random.default_rng(0), len(labels)
    count = np.clip(_RESAMPLED_CELLS // labels.size, *_RESAMPLES)
    resamples = (generator.integers(rows, size=rows) for _ in range(count))
    draws = [task.measure(labels[chosen], scores[chosen], threshold) for chosen in resamples]
    sizes = task.outputs(labels).sum(axis=0)
    rarest = max(1.0, float(min(sizes.min(), rows - sizes.max())))
    intervals = {}
    for name, value in task.measure(labels, scores, threshold).items():
        drawn = [outcome for draw in draws if (outcome := draw[name]) is not None]
        if len(drawn) < 2 or value is None:
            continue
        error = float(np.std(drawn, ddof=1))
        if name in _RANGES:
            least, most = _RANGES[name]
            intervals[name] = max(value - _Z * error, least), min(value + _Z * error, most)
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
