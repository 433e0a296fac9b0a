"""Names for the kinds of array that cross module boundaries, and ranges of their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def blocks(count: int, size: int) -> Iterator[slice]:
    step = max(size, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
