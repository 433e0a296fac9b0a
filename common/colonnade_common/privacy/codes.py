"""The Gaussian mechanism on frozen codes: each row's code is (ε, δ)-private, whatever the row holds."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.privacy.randomness import normal
from colonnade_common.state import State

# Two clipped codes lie in the unit ball, so replacing a row moves its code by at most this.
SENSITIVITY = 2.0


@dataclass(frozen=True)
class CodeNoise:
    """The radius belongs to the fitted encoder, which the guarantee takes as given."""

    epsilon: float
    delta: float
    radius: float
    deviation: float  # in units of the radius

    @classmethod
    def fit(cls, codes: Floats, *, epsilon: float, delta: float) -> Self:
        """Clip at the median length of the training `codes` that are not zero."""
        from dp_accounting import get_sigma_gaussian  # takes a second to import

        lengths = np.linalg.norm(codes.astype(np.float64), axis=1)
        radius = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        return cls(epsilon, delta, radius, SENSITIVITY * float(get_sigma_gaussian(epsilon, delta)))

    def clip(self, codes: Floats) -> Floats:
        """Return `codes` (rows × width) in units of the radius, each no longer than 1."""
        exact = codes.astype(np.float64)
        clipped: Floats = exact / np.maximum(np.linalg.norm(exact, axis=1, keepdims=True), self.radius)
        return clipped

    def release(self, codes: Floats) -> Floats:
        # Noise is added in double precision. Rounding to single drops the low bits, whose gaps could betray the code.
        return (self.clip(codes) + self.deviation * normal(codes.shape)).astype(np.float32)

    def state(self) -> State:
        return asdict(self)
