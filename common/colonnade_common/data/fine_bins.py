"""Cutting a column into a few bins whose edges people can read, without labels."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from colonnade_common.arrays import Floats
from colonnade_common.config.base import Settings
from colonnade_common.config.constraints import FINE_BINS
from colonnade_common.data.quantiles import quantile_edges

Slots = NDArray[np.uint8]  # the number of each cell's bin
MISSING = FINE_BINS
OTHER_LEVELS = "(other)"
_SECONDS_A_DAY = 86_400
_DAYS = 3e6  # from 1970, beyond the year 9999

_Text = Annotated[str, Field(max_length=1000)]


class Cutting(Settings):
    """One column's bins."""

    name: _Text
    kind: Literal["number", "date", "category"] = "number"
    edges: list[Annotated[float, Field(allow_inf_nan=False)]] = Field([], max_length=FINE_BINS - 1)
    levels: list[_Text] = Field([], max_length=FINE_BINS)  # of each bin

    @property
    def count(self) -> int:
        return len(self.levels) if self.kind == "category" else len(self.edges) + 1

    def edge(self, place: int) -> float | str | None:
        """Return the one below the bin at `place`, or none at an open end."""
        if not 0 < place <= len(self.edges):
            return None
        edge = self.edges[place - 1]
        if self.kind != "date":
            return edge
        # Down, since a cell in the next whole second is above the edge.
        seconds = math.floor(round(min(max(edge, -_DAYS), _DAYS) * _SECONDS_A_DAY, 3))
        return str(np.datetime64(seconds, "s")).replace("T", " ")


def round_edges(values: Floats, most: int, *, least: int) -> list[float]:
    """Return the edges of up to `most` bins of about equal size, each of at least `least` cells that are not NaN.

    They are round numbers, so that none is a person's own value.
    """
    present = np.sort(values[~np.isnan(values)]).astype(np.float64)
    middles = quantile_edges(present, most) if len(present) else present
    around, edges, below = np.concatenate([present[:1], middles, present[-1:]]), list[float](), 0
    for middle, gap in zip(middles, np.minimum(np.diff(around)[:-1], np.diff(around)[1:]) / 8, strict=True):
        at = int(np.searchsorted(present, middle, side="right"))
        edge = _roundest(min(present[at - 1], middle - gap), max(present[at], middle + gap))
        on_it = np.searchsorted(present, _twin(edge), side="right") - np.searchsorted(present, _twin(edge))
        at = int(np.searchsorted(present, edge, side="right") + on_it)
        if min(at - below, len(present) - at) >= least:
            edges, below = [*edges, edge], at
    return edges


def _roundest(low: float, high: float) -> float:
    """Return the number with the fewest digits from `low` up to, but not including, `high`."""
    first = math.ceil(math.log10(max(abs(low), abs(high))))
    for power in range(min(first + 1, 308), max(first - 16, -300), -1):
        if low <= (found := float(f"{math.ceil(low / 10.0**power - 1e-9)}e{power}")) < high:
            return found
    return float(low)


def _twin(edge: float) -> float:
    """A large table is held in 32 bits. Return what a value on the edge is rounded up to there, or else NaN."""
    with np.errstate(over="ignore"):
        short = np.float32(edge)
    # 99,999,999 is rounded up too, but to what 100,000,000 is.
    return float(short) if float(short) > edge == float(str(short)) else math.nan


def slots_of(values: Floats, edges: Sequence[float]) -> Slots:
    places = np.searchsorted(np.array(edges, np.float64), values)
    places -= values == np.array([math.nan, *map(_twin, edges)])[places]
    return np.where(np.isnan(values), MISSING, places).astype(np.uint8)
