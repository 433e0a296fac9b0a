"""The geometry of line charts. templates/parts.html draws them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats


@dataclass(frozen=True)
class Line:
    name: str
    x: Floats
    y: Floats
    spread: tuple[Floats, Floats] | None = None  # a band around the line
    dotted: bool = False  # at each point


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: list[float]
    start: int  # where the first and the last tick lie, in the drawing's units
    end: int

    def place(self, values: Floats | float) -> Floats:
        return np.asarray(np.interp(values, [self.ticks[0], self.ticks[-1]], [self.start, self.end]).round(1))


@dataclass(frozen=True)
class Chart:
    lines: Sequence[Line]
    x: Axis
    y: Axis
    diagonal: bool

    def points(self, x: Floats, y: Floats) -> str:
        """Return SVG points, at most one to a unit of the drawing, so that the page's size is bounded."""
        placed = np.column_stack([self.x.place(x), self.y.place(y)])
        moved = np.append(True, np.diff(placed.round(), axis=0).any(axis=1))
        return " ".join(f"{across:g},{down:g}" for across, down in placed[moved])

    def band(self, x: Floats, low: Floats, high: Floats) -> str:
        return f"{self.points(x, low)} {self.points(x[::-1], high[::-1])}"


def line_chart(
    lines: Sequence[Line], x_title: str, y_title: str, *, diagonal: bool = False, steps: bool = False
) -> Chart:
    """With `diagonal`, both axes have one scale. With `steps`, x is a count."""
    x = np.concatenate([line.x for line in lines])
    y = np.concatenate([values for line in lines for values in (line.y, *(line.spread or ()))])
    if diagonal:
        x = y = np.concatenate([x, y])
    x_ticks = ticks(x.min(), x.max(), least_step=steps)
    return Chart(lines, Axis(x_title, x_ticks, 62, 384), Axis(y_title, ticks(y.min(), y.max()), 236, 10), diagonal)


def ticks(low: float, high: float, *, least_step: float = 0) -> list[float]:
    """Return about five round numbers that enclose `low` and `high`."""
    wanted = max(high - low, 1e-3 * abs(high), 1e-12) / 5
    power = 10.0 ** math.floor(math.log10(wanted))
    step = max(least_step, next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= wanted))
    first = math.floor(low / step + 1e-9)
    return [index * step for index in range(first, max(first + 1, math.ceil(high / step - 1e-9)) + 1)]
