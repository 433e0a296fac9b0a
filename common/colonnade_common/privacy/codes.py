"""The Gaussian mechanism on frozen codes: each row's code is (ε, δ)-private, whatever the row holds.

A row's noise is a keyed hash of its ID and its code. So the same row always gets the same answer from one model,
however often it is asked, and any other row or code gets an independent one.
"""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.privacy.randomness import normal_from
from colonnade_common.storage.state import State

# Two clipped codes lie in the unit ball, so replacing a row moves its code by at most this.
SENSITIVITY = 2.0
# Codes are cut to a grid, because their last bits depend on the other rows of a batch.
_GRID = 1024


@dataclass(frozen=True)
class CodeNoise:
    """The radius belongs to the fitted encoder, which the guarantee takes as given."""

    epsilon: float
    delta: float
    radius: float
    deviation: float  # in units of the radius
    key: str = field(repr=False)

    @classmethod
    def fit(cls, codes: Floats, *, epsilon: float, delta: float, key: bytes) -> Self:
        """Clip at the median length of the training `codes` that are not zero."""
        from dp_accounting import get_sigma_gaussian  # takes a second to import

        lengths = np.linalg.norm(codes.astype(np.float64), axis=1)
        radius = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        return cls(epsilon, delta, radius, SENSITIVITY * float(get_sigma_gaussian(epsilon, delta)), key.hex())

    def clip(self, codes: Floats) -> Floats:
        """Return `codes` (rows × width) in units of the radius, each no longer than 1."""
        exact = codes.astype(np.float64)
        scaled = exact / np.maximum(np.linalg.norm(exact, axis=1, keepdims=True), self.radius)
        clipped: Floats = (scaled * _GRID).astype(np.int64) / _GRID
        return clipped

    def release(self, codes: Floats, ids: Iterable[str]) -> Floats:
        """Return the clipped codes plus noise, divided by `scale`."""
        clipped, key = self.clip(codes), bytes.fromhex(self.key)
        draws = (
            hashlib.shake_256(key + code.tobytes() + row.encode()).digest(8 * len(code))
            for code, row in zip(clipped, ids, strict=True)
        )
        noisy = clipped + self.deviation * normal_from(b"".join(draws)).reshape(codes.shape)
        # Rounding to single precision drops the low bits, whose gaps could betray the code.
        return (noisy / self.scale(codes.shape[1])).astype(np.float32)

    def scale(self, width: int) -> float:
        """Return about the deviation of a noisy code's entries. The head learns best from entries near 1."""
        return math.sqrt(1 / width + self.deviation**2)

    def summary(self) -> dict[str, float]:
        return {"row_epsilon": self.epsilon, "row_delta": self.delta}

    def state(self) -> State:
        return asdict(self)
