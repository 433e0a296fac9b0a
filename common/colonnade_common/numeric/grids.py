"""The precisions of opened figures. Specs import this, so the arithmetic is loaded only when it is needed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.shares.grid import Grid

if TYPE_CHECKING:
    from colonnade_common.shares.values import Shared


@dataclass(frozen=True)
class Steps(Grid):
    """Even steps from `low` to `high`."""

    low: float
    high: float
    per_unit: int

    @property
    def span(self) -> tuple[int, int]:
        return round(self.low * self.per_unit), round(self.high * self.per_unit)

    async def places(self, x: "Shared") -> "Shared":
        from colonnade_common.numeric.rounding import step_places

        return await step_places(x, self)

    def values(self, places: Indices) -> Floats:
        return places / self.per_unit


@dataclass(frozen=True)
class Digits(Grid):
    """Floating point, within a relative 2^−`significant` for so many `octaves` below `most`, a power of two.

    Under those the steps stay even. Ten significant bits are three digits.
    """

    most: float
    octaves: int = 31
    significant: int = 10
    signed: bool = True

    @property
    def octave_places(self) -> int:
        return 1 << self.significant - 1

    @property
    def least_step(self) -> float:
        return self.most / 2.0**self.octaves / self.octave_places

    @property
    def span(self) -> tuple[int, int]:
        last = (self.octaves + 1) * self.octave_places - 1
        return -last * self.signed, last

    @property
    def largest(self) -> float:
        """What every value beyond the range is opened as."""
        return float(self.values(np.array(self.span[1])))

    async def places(self, x: "Shared") -> "Shared":
        from colonnade_common.numeric.rounding import digit_places

        return await digit_places(x, self)

    def values(self, places: Indices) -> Floats:
        octave = np.maximum(np.abs(places) // self.octave_places - 1, 0)
        values: Floats = np.ldexp((places - np.sign(places) * octave * self.octave_places) * self.least_step, octave)
        return values


SHARE = Steps(0, 1, per_unit=1000)
THREE_DIGITS = Digits(most=2.0**40, octaves=63)
SIZE = Digits(most=2.0**40, octaves=63, signed=False)  # three digits of what is never negative
