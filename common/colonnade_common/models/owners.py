"""Figures about a party's own columns, opened to that party alone."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, partial
from typing import Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting
from colonnade_common.models.legend import Legend
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import ROWS_PER_COLUMN, UNIT
from colonnade_common.numeric.comparisons import below, negative, rounded
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.limbed import Limbed
from colonnade_common.numeric.products import both, dot, masked, matmul, multiply, number
from colonnade_common.numeric.ranking import median
from colonnade_common.numeric.room import bits_left, matrix_product, product
from colonnade_common.numeric.solving import WIDEST_SPECTRUM, inverse
from colonnade_common.shares.disclosure import RARE_ROWS, Shown
from colonnade_common.shares.ring import ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

_BLOCK_CELLS = 1 << 18
_MOST_LEVERAGE = 0.9
MIXED_COLUMNS = 128  # up to here, mixes of a party's columns are tested on shares
_BUNDLES, _FEW_BUNDLES, _BUNDLES_PER_COLUMN = 1021, 251, 16
_SAMPLED = 19  # if under ten of so many differ from the commonest value, that is their median
_BITS, _TURN_BITS, _RIDGE = 22, 26, 2.0**-10


class Scarcity(IntEnum):
    """Why a figure about a column would be about too few of the training rows."""

    NONE = 0
    CONSTANT = 1
    RARE = 2  # fewer than `RARE_ROWS` rows differ from its commonest value
    SINGLING = 3  # it singles out a row, alone or in a mix


def rare_columns(matrix: Floats, rare_rows: int) -> Mask:
    """Mark the columns in which fewer than `rare_rows` rows differ from the commonest value, constant ones too."""
    if not rare_rows or not matrix.size:
        return np.zeros(matrix.shape[1], np.bool_)
    # Such a column's commonest value fills more than half of any 2 × rare_rows rows, so it is their median.
    # In a shorter table, every row has to be tried.
    head = np.sort(matrix[: 2 * rare_rows], axis=0)
    guesses = head[rare_rows : rare_rows + 1] if len(head) == 2 * rare_rows else head
    parts = np.array_split(matrix, matrix.size // _BLOCK_CELLS + 1)
    differing = [sum((part != guess).sum(axis=0) for part in parts) for guess in guesses]
    rare: Mask = np.min(differing, axis=0) < rare_rows
    return rare


def marks_few(present: Floats) -> bool:
    """Whether some of a column's cells that are not missing differ from the rest, but too few."""
    return bool(len(present) and np.ptp(present) and rare_columns(present[:, None], RARE_ROWS)[0])


def _marking_few(train: Floats, factor: Floats) -> Mask:
    rare = rare_columns(train, RARE_ROWS) & (factor > 0)
    # A missing cell, or a row that an optional client lacks, has become exactly 0.
    for index in np.flatnonzero(~train.all(axis=0) & (factor > 0)):
        rare[index] |= marks_few(train[:, index][train[:, index] != 0])
    return rare


def scarcity_of(train: Floats, mean: Floats, factor: Floats) -> Array:
    """Return each column's `Scarcity`, at a party that has the training rows."""
    tests = factor == 0, _marking_few(train, factor), revealing_columns(train, mean, factor)
    return np.select(tests, [Scarcity.CONSTANT, Scarcity.RARE, Scarcity.SINGLING]).astype(np.int8)


def revealing_columns(train: Floats, mean: Floats, factor: Floats) -> Mask:
    """Mark the columns whose statistics would be about a few rows. `mean` and `factor` standardise `train`.

    Those are the rare columns, and as many more as it takes until no mix of the rest singles out a row,
    as two columns do that differ in one row. On a wide table some mix always does, and another rule applies.
    """
    revealing = _marking_few(train, factor)
    if train.shape[1] > len(train) // ROWS_PER_COLUMN:
        return revealing
    parts = list(blocks(len(train), _BLOCK_CELLS // max(train.shape[1], 1)))

    def standard(rows: slice) -> Floats:
        values: Floats = (train[rows] - mean) * (factor * ~revealing)
        return values

    while True:
        inverted = np.linalg.pinv(sum((part := standard(rows)).T @ part for rows in parts), rtol=1e-12, hermitian=True)
        leverages = np.concatenate([((part := standard(rows)) @ inverted * part).sum(axis=1) for rows in parts])
        if leverages[row := int(leverages.argmax())] <= _MOST_LEVERAGE:
            return revealing
        # Leaving out a column lowers a row's leverage by this much.
        pull, spread = np.square(standard(slice(row, row + 1))[0] @ inverted), inverted.diagonal()
        revealing[np.divide(pull, spread, out=np.zeros_like(pull), where=(factor > 0) & ~revealing).argmax()] = True


def resolutions(table: Floats) -> Floats:
    """Return the least difference that counts in each column. A missing cell counts as the nearer of two values."""
    found = np.zeros(table.shape[1])
    for index in np.flatnonzero(~table.all(axis=0)):
        present = table[:, index][table[:, index] != 0]
        if len(present) and np.isin(present, [present.min(), present.max()]).all():
            found[index] = 0.45 * np.ptp(present)
    return found


@dataclass(frozen=True)
class Turn:
    """How a party's inputs stand to its columns."""

    to_columns: Floats  # inputs × columns
    to_coefficients: Floats  # the same shape; it turns weights of the inputs to those of the columns
    resolutions: Floats


@dataclass(frozen=True)
class Among:
    """Rows that nobody knows, of which `rare_rows` must differ from the rest."""

    rows: Shared  # a column
    rare_rows: Shared


async def scarcity_on_shares(
    inputs: Limbed, sizes_of: Mapping[str, int], counted: Callable[[], Mask] | Among, turn: Callable[[str], Turn]
) -> Shared:
    """Return the `Scarcity` of some parties' columns, whose numbers `sizes_of` has, from `inputs` on the training rows.

    Each party calls `turn` for itself, and only the server `counted`, which marks the rows that carry weight. A long
    table is added up in bundles, with random signs. Two rows in one bundle count as one, which errs towards hiding.
    """
    engine, width, columns = inputs.columns.engine, inputs.layout.width, sum(sizes_of.values())
    count = max(_BUNDLES, _BUNDLES_PER_COLUMN * width + 1) if width <= MIXED_COLUMNS else _FEW_BUNDLES
    bundles = await _Bundles.of(inputs, min(count, len(inputs)), counted)
    among = counted if isinstance(counted, Among) else None

    def sizes(matrix: Floats) -> Floats:
        return np.asarray(np.abs(matrix).sum(axis=0).clip(1e-30))

    def own(values: Callable[[Turn], Floats], *rows: int, bound: float = 1) -> Shared:
        """Return a value for each column, or with `rows` one for each input and column."""

        def part(party: str) -> Floats:
            found, span = values(turn(party)).clip(-bound, bound), inputs.layout.spans[party]
            return np.pad(found, ((span.start, width - span.stop), (0, 0))) if rows else found

        shares = (
            engine.input(party, partial(part, party), (*rows, size), bits=_TURN_BITS, bound=bound)
            for party, size in sizes_of.items()
        )
        return concatenate(list(shares), -1)

    deviations = await bundles.deviations(own(lambda turn: turn.to_columns / sizes(turn.to_columns), width))
    rounding = 4 * math.sqrt(bundles.size) * 2.0 ** -min(inputs.bits, _BITS - 2)
    least = own(lambda turn: np.maximum(turn.resolutions / sizes(turn.to_columns), rounding), bound=2**10)

    async def differing() -> Bits:
        beyond = await negative(stack([least - deviations, deviations + least]))
        found = (await number(beyond[0] ^ beyond[1])).sum(0)
        return await (negative(stack([found - 1, found - among.rare_rows])) if among else below(found, [1, RARE_ROWS]))

    async def singling() -> Bits:
        if width > MIXED_COLUMNS or (columns > len(inputs) // ROWS_PER_COLUMN and not among):
            return engine.constant_bits(np.zeros(columns))
        # A row's leverage is a sum over the columns: its deviation, times how far it pulls that coefficient.
        marks, pulls = await bundles.standing_apart()
        back = own(lambda turn: turn.to_coefficients / sizes(turn.to_coefficients), width)
        apart, pulls = await engine.together(matmul(marks, deviations), matrix_product(pulls, back, bits=_TURN_BITS))
        share = own(lambda turn: 0.5 / columns / sizes(turn.to_columns) / sizes(turn.to_coefficients), bound=2**10)
        return await negative(share - (await product(apart, pulls, bits=_TURN_BITS, clamped=True))[0])

    few, singles = await engine.together(differing(), singling())
    kinds = await number(stack([few[0], few[0] ^ few[1], await both(~few[1], singles)]))
    return (kinds * np.array([[Scarcity.CONSTANT], [Scarcity.RARE], [Scarcity.SINGLING]])).sum(0)


@dataclass(frozen=True)
class _Bundles:
    sums: Shared  # bundles × inputs
    counts: Shared  # the same for a column of ones
    sample: Shared  # turns those sums to a few bundles' means
    rows: int
    length: float  # of any mix of the inputs over the rows

    @property
    def size(self) -> int:
        return -(-self.rows // len(self.sums))

    @classmethod
    async def of(cls, inputs: Limbed, count: int, counted: Callable[[], Mask] | Among) -> Self:
        engine, rows, width, size = inputs.columns.engine, len(inputs), inputs.layout.width, -(-len(inputs) // count)

        @cache
        def signs() -> Floats:
            return np.where(
                isinstance(counted, Among) or counted(), np.random.default_rng(0).choice([-1.0, 1.0], rows), 0
            )

        def counts() -> Array:
            return np.bincount(np.arange(rows) % count, signs(), count)

        def sample() -> Floats:
            usable = np.flatnonzero(counts())
            picked = usable[np.linspace(0, len(usable) - 1, 2 * RARE_ROWS - 1).astype(int)]
            return np.where(picked[:, None] == np.arange(count), 1 / counts()[picked, None], 0)

        factors, sums = engine.input(SERVER, signs, (rows,), bits=0, bound=1), engine.zeros((count, width))
        factors = await multiply(factors, counted.rows[:, 0]) if isinstance(counted, Among) else factors
        for block in blocks(rows, count * max(_BLOCK_CELLS // (count * width), 1)):
            cells = await inputs[block].weighted(factors[block])
            sums += concatenate([cells, engine.zeros((-len(cells) % count, width))]).reshape(-1, count, width).sum(0)
        sums = sums.within(inputs.length * math.sqrt(size), because="by Cauchy-Schwarz")
        if isinstance(counted, Among):
            totals = concatenate([factors, engine.zeros((-rows % count,))]).reshape(-1, count).sum(0)[:, None]
            means = await _sample(totals)
        else:
            totals = engine.input(SERVER, lambda: counts()[:, None], (count, 1), bits=0, bound=size)
            means = engine.input(SERVER, sample, (2 * RARE_ROWS - 1, count), bits=_TURN_BITS, bound=1)
        return cls(await rounded(sums, min(sums.bits, _BITS)), totals, means, rows, inputs.length)

    async def deviations(self, turn: Shared) -> Shared:
        """Sum each bundle's differences from a column's median, which in a rare column is its commonest value."""
        reach, why = 1.01 * self.sums.bound, "its factors' absolute values add up to at most 1"
        cells = await matrix_product(self.sums, turn, bits=_BITS, within=reach, because=why)
        centres = await median((await matrix_product(self.sample, cells, bits=_BITS, within=reach, because=why)).T)
        return cells - await multiply(self.counts, centres[None])

    async def standing_apart(self) -> tuple[Shared, Shared]:
        """Return a row that marks the bundles of high leverage, and one of how far they pull each input's weight."""
        most = 1.1 * self.size * (self.length**2 + self.rows)
        ridge = max(_RIDGE, 2.0 ** ceil_log2(2 * most / WIDEST_SPECTRUM))
        rows = await masked(concatenate([await rounded(self.sums, min(bits_left(most) // 2, 14)), self.counts], 1))
        gram = (await matmul(rows.T, rows)).within(most, because="by Cauchy-Schwarz") + ridge * np.eye(rows.shape[1])
        inverted = await rounded(await inverse(gram, least=0.9 * ridge, most=most, error=1e-3), 34)
        why = "no leverage is above 1"
        pulls = await masked(await matrix_product(rows, inverted, bits=_BITS, within=2 / math.sqrt(ridge), because=why))
        leverages = (await dot(pulls, rows, 1)).within(2, because=why)
        marks = (await number(~await negative(leverages - (_MOST_LEVERAGE + 1 / self.rows))))[None]
        return marks, await matmul(marks, pulls[:, :-1])


async def _sample(counts: Shared) -> Shared:
    """Return what turns the sums of the first bundles that are not empty to their means."""
    squares = await masked(await multiply(counts, counts))
    used = await number(~await negative(squares.value - 1))
    earlier = (await number(await below(used.cumsum(0), range(1, _SAMPLED + 2)))).reshape(_SAMPLED + 1, -1)
    rough = await masked(await rounded(await reciprocal(squares.value, least=1, bits=22), 36))
    # A step of Newton's method, since a rough mean of many equal cells would seem to differ from them.
    off = (await multiply(squares, rough)).within(1.1, because="it is near 1, or else 0")
    inverse = await product(await multiply(counts, used), await product(rough, 2 - off, bits=36), bits=_TURN_BITS)
    picked = await multiply(earlier[1:] - earlier[:-1], inverse.T)
    return picked.within(1.001, because="it is 1 over a count, or else 0")


def units_shown(plan: FitPlan) -> list[Shown]:
    return [Shown(party, UNIT, plan.task.quadratic) for party in plan.shown if party != SERVER]


def key_of(legend: Legend, table: Floats, rare_rows: int = RARE_ROWS) -> str:
    """Return what a site that publishes sends. `table` has its prepared columns."""
    cells = np.nan_to_num(table)
    return legend.key(_marking_few(cells, np.ones(table.shape[1])) | rare_columns(cells, rare_rows))


async def label_unit(context: Fitting, party: str) -> float:
    """Tell `party` the power of two in which a quantity is measured, so that it can read its figures."""
    if not context.plan.task.quadratic:
        return 1
    if party == SERVER:
        return context.labels.coding.unit if context.labels else 1
    exponent = context.engine.input(
        SERVER, lambda: math.log2(context.server_labels.coding.unit), (1,), bits=0, bound=1024
    )
    opened = await context.engine.open(exponent, to=party, what=UNIT)
    return 1 if opened is None else 2.0 ** float(opened[0])
