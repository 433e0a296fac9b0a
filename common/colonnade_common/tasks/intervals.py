"""How far the metrics could be from those of other such rows: 95% intervals, from their standard errors."""

import math

Interval = tuple[float, float]

_Z = 1.959964


def normal(value: float, error: float, *, least: float = -math.inf, most: float = math.inf) -> Interval:
    return max(value - _Z * error, least), min(value + _Z * error, most)


def of_share(share: float, variance: float, *, trials: float) -> Interval:
    """A perfect score has no variance, though few rows prove little. It counts as that of so many `trials`."""
    return wilson(share, share * (1 - share) / variance if 0 < share < 1 and variance > 0 else trials)


def wilson(share: float, trials: float) -> Interval:
    """Wilson's interval, which stays within 0 and 1."""
    weight = _Z**2 / trials
    centre, radius = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    return max(0, (centre - radius) / (1 + weight)), min(1, (centre + radius) / (1 + weight))
