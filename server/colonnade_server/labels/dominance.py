"""Whether a few rows make up a label. A figure about any column would then be about those people's cells."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.shares.disclosure import RARE_ROWS

_DOMINANT_SHARE = 0.95  # of an output's variance


def is_dominated(labels: Floats, weights: Floats, *, has_classes: bool) -> bool:
    """`labels` are rows × outputs. A row that does not count has a weight of 0."""
    if not weights.any():
        return True
    if has_classes:
        sides = np.hstack([labels > 0.5, labels <= 0.5]) * weights[:, None]
        # As many rows of equal weight would say as much (Kish, 1965).
        return bool((sides.sum(0) ** 2 < (RARE_ROWS - 0.5) * np.square(sides).sum(0)).any())
    squares = np.sort(np.square(weights[:, None] * (labels - np.average(labels, 0, weights))), axis=0)
    return bool((squares[1 - RARE_ROWS :].sum(0) > _DOMINANT_SHARE * squares.sum(0)).any())
