"""Judging held-out rows on shares. Only rounded figures are opened, to the server, and each is declared beforehand."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import clamp, negative, rounded, total
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.ordering import StepEnds, in_order, row_blocks, running
from colonnade_common.numeric.products import dot, masked, matmul, multiply, number
from colonnade_common.numeric.room import product
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.grid import Grid, Whole
from colonnade_common.shares.ring import NARROW, WIDE, Ring, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate
from colonnade_common.tasks.intervals import Interval
from colonnade_common.tasks.spec import CURVES, LEAST_STEP_ROWS, METRICS, RELIANCE
from colonnade_common.tasks.task import Coding, Metrics, Task

MARGIN_REACH, SHIFT_REACH, MARGIN_BITS = 2.0**24, 64, 24
_AT_ONCE = 5  # tallies that share their rounds, and so are in memory together
SUMMED_BITS = 28
VARIANCE = Digits(most=2.0**4, significant=6, signed=False)

Figures = dict[str, tuple[Opening, int]]  # by name: how it is opened, and how many values it has
Kind = TypeVar("Kind", bound=Task)


@dataclass(frozen=True)
class Scope:
    """What every party knows of some judged rows, and of what is wanted of them."""

    rows: int
    outputs: int
    blanked: bool = False  # a client's inputs are, so the metrics tell the reliance on it
    errors: bool = False
    curves: bool = False
    rates: bool = False  # also the shares that are predicted and observed to be positive
    subset: bool = False  # only the server knows which of the rows count
    repeats: int = 1  # how often each person is among them


@dataclass(frozen=True)
class Truth:
    """What only the server knows of them. Margins are a prediction's, less the centre and over the unit of `coding`."""

    labels: Floats
    coding: Coding = field(default_factory=Coding)
    typical: Floats | float = 0  # the margins of a model without columns
    boundary: Floats | float = 0  # the margins at the threshold
    among: Mask | None = None


@dataclass(frozen=True)
class Findings:
    metrics: Metrics
    intervals: dict[str, Interval] = field(default_factory=dict)
    curves: dict[str, Any] = field(default_factory=dict)  # entries of a summary, from which the report draws
    notes: list[str] = field(default_factory=list)  # why a metric that these rows define is null


async def held(margins: Shared) -> Shared:
    """Return any model's margins in the form that a tally takes."""
    return await clamp(await rounded(margins, margins.bits, WIDE), -MARGIN_REACH, MARGIN_REACH, bits=MARGIN_BITS)


class Tally(ABC, Generic[Kind]):
    most_steps: ClassVar[int] = 10

    def __init__(self, task: Kind, scope: Scope) -> None:
        self.task, self.scope = task, scope
        self.main = RELIANCE if scope.blanked else METRICS
        self.counts = Whole(0, scope.rows)
        steps = min(scope.rows // (LEAST_STEP_ROWS * scope.repeats), self.most_steps)
        self.steps = steps if scope.curves and steps > 1 else 0
        self.ends = [step / self.steps for step in range(1, self.steps)]
        self.found: dict[str, Floats] = {}

    @abstractmethod
    def figures(self) -> Figures: ...

    @abstractmethod
    async def _measure(self, margins: Shared) -> None:
        """Open each of the figures."""

    @abstractmethod
    def _findings(self) -> Findings:
        """At the server, from what was `found`."""

    def shows(self) -> list[Shown]:
        return [Shown(SERVER, what, values) for what, values in self.figures().values()]

    @property
    def traffic(self) -> float:
        """Roughly, in bytes."""
        return 4e3 * (self.scope.rows + 500) * self.scope.outputs

    async def judge(self, margins: Shared, truth: Truth | None) -> Findings | None:
        """Only the server has the `truth`, and gets the findings."""
        self.engine, self._truth = margins.engine, truth
        await self._measure(margins)
        return self._findings() if truth else None

    # At the server.

    @property
    def truth(self) -> Truth:
        assert self._truth is not None
        return self._truth

    @cached_property
    def among(self) -> Mask:
        return np.ones(self.scope.rows, np.bool_) if self.truth.among is None else self.truth.among

    @cached_property
    def rows(self) -> int:
        return max(int(self.among.sum()), 1)

    def value(self, name: str) -> float:
        return float(self.found[name].item())

    # On shares.

    def given(
        self, values: Callable[[], ArrayLike], *shape: int, bits: int = 0, bound: float = 1, ring: Ring = WIDE
    ) -> Shared:
        return self.engine.input(SERVER, values, shape, bits=bits, bound=bound, ring=ring)

    async def open(self, name: str, value: Shared | Bits) -> None:
        if (found := await self.engine.open(value, to=SERVER, what=self.figures()[name][0])) is not None:
            self.found[name] = found

    async def only(self, values: Shared, rows: slice = slice(None)) -> Shared:
        """Return rows × columns, with 0 in the rows that do not count."""
        if not self.scope.subset:
            return values
        return await multiply(values, self.given(lambda: self.among[rows, None], len(values), 1))

    def sum_figures(self, name: str, most: float, *, spreads: int = 1) -> Figures:
        """Declare an `open_sum` of values up to `most`."""
        grid = Digits(2.0 ** ceil_log2(1.01 * most * self.scope.rows), octaves=63, significant=11, signed=False)
        return {name: (self.main.on(grid), 1), f"{name} spread": (METRICS.on(VARIANCE), spreads * self.scope.errors)}

    async def open_sum(self, name: str, values: Shared, *beside: Callable[[], Floats]) -> None:
        """Open the sum of `values`, none of which is negative, and its relative error as a ratio to each sum `beside`.

        By the delta method, that error is the distance between the rows' shares of the two sums.
        """
        await self.open(name, await total(concatenate([values[rows].sum() for rows in blocks(len(values), 1024)])))
        if not self.scope.errors:
            return

        def factor() -> float:
            power = ceil_log2(max(self.value(name), 2.0**-20))
            return 2.0**-power if power <= 30 else 0

        def expected() -> Floats:
            parts = np.array([own() * self.among for own in beside])
            shares: Floats = parts / np.maximum(parts.sum(1, keepdims=True), 1e-300) * self.value(name) * factor()
            return shares

        scale, why = self.given(factor, 1, bits=30, bound=2.0**20), "the shares of a sum add up to 1"
        own = await product(values, scale, bits=SUMMED_BITS, within=2, because=why)
        gaps = await masked(own - self.given(expected, len(beside), len(values), bits=SUMMED_BITS, bound=1.01))
        await self.open(spread := f"{name} spread", (await dot(gaps, gaps, 1)).within(6, because=why))
        if self._truth:
            whole = self.value(name) * factor()
            self.found[spread] = np.sqrt(self.found[spread]) / whole if whole else np.zeros(len(beside))

    def step_figures(self, grid: Grid, columns: int) -> Figures:
        """Declare an `open_steps`."""
        ends = max(self.steps - 1, 0)
        return {"rows": (CURVES.on(self.counts), ends), "steps": (CURVES.on(grid), self.steps * columns)}

    async def step_ends(self, shares: Shared, counts: Shared) -> StepEnds:
        least = LEAST_STEP_ROWS * self.scope.repeats
        return await StepEnds.of(shares, counts, ends=self.ends, rows=self.scope.rows, least=least)

    async def open_steps(self, margins: Shared, columns: Shared) -> None:
        """Put the rows in steps by their margins, and open each step's sums of `columns`."""
        rows = self.scope.rows
        order = await in_order(margins, self.engine.zeros((1,), margins.bits))
        counts = (await order.histogram(self.engine.zeros((rows, 1), ring=NARROW), 1))[0, 0]
        ends = await self.step_ends((running(counts) - counts).times(1 / rows, 32), counts)
        places = await ends.sums(self.engine.constant(np.ones(order.size)))
        sums = self.engine.zeros((self.steps - 1, columns.shape[1]))
        for part in row_blocks(margins):
            above = await number(await negative(order.bins[part].T - places.narrowed()[:, None]))
            sums += await matmul(above, columns[part])
        await self.open_differences(ends, concatenate([sums, columns.sum(0, keepdims=True)]))

    async def open_differences(self, ends: StepEnds, sums: Shared) -> None:
        """Open the rows above each end, and then each step's part of `sums`: those above each end, and of all rows."""
        await self.open("rows", ends.rows)

        def differences() -> Floats:
            matrix, kept = np.zeros((self.steps, self.steps)), np.flatnonzero(self._reached())
            matrix[kept, kept], matrix[kept[1:], kept[:-1]] = 1, -1
            return matrix

        parts = await matmul(self.given(differences, self.steps, self.steps), sums)
        await self.open("steps", parts.within(2 * sums.bound, because="it is the difference of two"))

    def _reached(self) -> Floats:
        return np.append(self.found["rows"], self.scope.rows)

    def found_steps(self) -> list[tuple[int, Floats]]:
        """Return each step's rows and sums, from the lowest margins up."""
        if not self.steps:
            return []
        kept = self._reached() > 0
        sizes = np.diff(self._reached()[kept], prepend=0).astype(int).tolist()
        return list(zip(sizes, self.found["steps"][kept], strict=True))[::-1]


async def judge_all(judged: Sequence[tuple[Tally[Any], Shared, Truth | None]]) -> list[Findings]:
    """Return each tally's findings, at the server."""
    found: list[Findings | None] = []
    for part in blocks(len(judged), _AT_ONCE):
        found += await judged[0][1].engine.each(tally.judge(margins, truth) for tally, margins, truth in judged[part])
    return [own for own in found if own]
