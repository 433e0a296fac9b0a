"""The values that an opening can take. Only the number of one of them leaves the shares, so its bits can be counted."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from colonnade_common.arrays import Floats, Indices

if TYPE_CHECKING:
    from colonnade_common.shares.values import Shared


class Grid(ABC):
    """A range and a precision. `numeric.grids` has the grids to which a value must be rounded."""

    @property
    @abstractmethod
    def span(self) -> tuple[int, int]:
        """The first place and the last."""

    @property
    def bits(self) -> int:
        first, last = self.span
        return (last - first).bit_length()

    async def places(self, x: "Shared") -> "Shared":
        """Return the place of the nearest value, as whole numbers."""
        return x

    def values(self, places: Indices) -> Floats:
        return places.astype(np.float64)


@dataclass(frozen=True)
class Whole(Grid):
    """For counts and codes, which lie in their range as they stand."""

    low: int
    high: int

    @property
    def span(self) -> tuple[int, int]:
        return self.low, self.high


@dataclass(frozen=True)
class Unrounded(Grid):
    """For a row's own values, which no precision would protect."""

    size: int = 64

    @property
    def span(self) -> tuple[int, int]:
        return 0, (1 << self.size) - 1


BIT = Whole(0, 1)
