"""Exponentials that span more bits than a share has, and weighted sums of them.

They are kept in several units, each 2⁸ times smaller than the last. A sum is taken in the smallest unit that none of
its terms exceeds. Which one that is stays in shares. Where the exponents are known to be near 0, one unit is enough.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol, Self

import numpy as np

from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.functions import Normalised, exp, normalise
from colonnade_common.numeric.polynomials import FINE
from colonnade_common.numeric.products import Factor, Masked, Switch, dot, masked, matmul, multiply, number
from colonnade_common.numeric.room import bits_left, dot_product, joined, product
from colonnade_common.shares.ring import ceil_log2, on_grid
from colonnade_common.shares.values import Shared, concatenate

BITS, _SHARE_BITS, _UNIT_BITS = 24, 22, 8
_STRIDE = _UNIT_BITS * 0.6931471805599453
_ADD_UP = "a sum's shares add up to 1"


@dataclass(frozen=True)
class Span:
    """The exponents that are told apart. They are counted in strides, each a factor of 2⁸."""

    above: float
    below: float
    strides: int
    units: int
    bits: int  # of a term in its unit
    least_sum: float  # only weights far below 1 could take a sum lower

    @property
    def highest(self) -> float:
        return self.above * _STRIDE

    @property
    def lowest(self) -> float:
        return -self.below * _STRIDE


NEAR = Span(above=1.5, below=1.5, strides=3, units=1, bits=38, least_sum=2.0**-26)
# Its last unit reaches twice as far down as the others.
FAR = Span(above=5.5, below=3.5, strides=8, units=8, bits=32, least_sum=2.0**-20)


class Sets(Protocol):
    """A matrix A of weights from 0 to 1, as `models.risk_sets` has it."""

    async def members(self, values: Shared) -> Shared: ...
    async def times(self, values: Shared) -> Shared: ...
    async def weighted(self, weights: Masked, values: Masked, *, total: float, bits: int) -> Shared: ...
    async def transposed(self, values: Shared) -> Shared: ...


@dataclass(frozen=True)
class Wide:
    """A column of numbers e, up to a factor that they all have in common."""

    span: Span
    logarithms: Shared  # in the largest unit
    fits: Shared  # rows × the strides after the first: ones, and then zeros
    in_units: Masked  # rows × units, and 0 in a unit that is too small

    @classmethod
    async def exp(cls, exponents: Shared, span: Span = FAR, *, only: Switch | None = None, rows: int = 0) -> Self:
        """Exponents are held within the `span`. With `only`, the other rows are 0. Sums may have more `rows`."""
        x = await clamp(exponents, span.lowest, span.highest, bits=BITS)
        if only:
            x = await only.times(x - span.lowest) + span.lowest
            x = x.within(span.highest + 1e-6, because="it is x or the least")
        x, strides = x - span.highest, np.arange(span.strides)
        fits = (await number(await below(x, (-_STRIDE * strides[1:]).tolist()))).reshape(-1, len(x)).T
        mantissas = await exp(_in_last_unit(x, fits), _SHARE_BITS if span.units == 1 else BITS)
        bits = min(_UNIT_BITS * (span.strides - 1), 32)
        conversions = on_grid(np.tril(np.ldexp(1.0, _UNIT_BITS * (strides - strides[:, None]))), bits)[:, : span.units]
        factors = _last_of(fits)[:, :, None].times(conversions, bits).sum(1).within(1, because="one unit is the last")
        terms = await product(mantissas, factors, bits=min(span.bits, bits_left(1.1 * max(len(x), rows))))
        return cls(span, x, fits, await masked(await only.times(terms) if only else terms))

    def repeated(self, rows: int) -> "Wide":
        """Return so many copies of its first row."""
        first = np.zeros(rows, np.intp)
        return Wide(self.span, self.logarithms[first], self.fits[first], self.in_units[first])

    async def summed(self, sets: Sets, counted: Switch | None = None, weights: Masked | None = None) -> "WideSums":
        """Return Ae. Only the `counted` sums will have any effect, each as much as its entry of `weights`."""
        engine, span = self.fits.engine, self.span
        if span.units == 1:
            chosen, units, shift = await sets.times(self.in_units.value), None, engine.zeros((1, 1))
        else:
            sums, misfits = await engine.together(sets.times(self.in_units.value), sets.members(1 - self.fits))
            fits = await number(await negative(misfits - 1))
            units, shift = await masked(_last_of(fits)), _in_last_unit(engine.zeros((1, 1)), fits)
            chosen = (await dot(units, sums, 1)).within(sums.bound, because="a sum has one unit")[:, None]
        scaled = await normalise(chosen, least=span.least_sum)
        inverse, logarithm = await scaled.apply([_reciprocal, Decimal.ln], BITS, FINE)
        inverse = await rounded(inverse.within(1.01, because="a mantissa is at least 1"), _SHARE_BITS)
        kept = await masked(await counted.times(inverse) if counted else inverse)
        return WideSums(self, sets, logarithm + scaled.log(BITS) - shift, units, kept, scaled, weights)


@dataclass(frozen=True)
class WideSums:
    """D = Ae. Each sum counts m times, which is 0 unless it is counted."""

    terms: Wide
    sets: Sets
    logarithms: Shared  # in the largest unit
    units: Masked | None  # each sum's, one-hot
    inverse: Masked  # 1 over the mantissa of D in that unit, or 0
    scaled: Normalised
    weights: Masked | None

    async def _inverses(self, factors: Factor | None) -> list[Shared]:
        """Return parts that add up to m / D times the `factors`, as sums × units. Each can be added up."""
        engine, scaled, inverse = self.logarithms.engine, self.scaled, self.inverse
        for factor in (factor for factor in (self.weights, factors) if factor):
            inverse = await masked(await product(inverse, factor, bits=_SHARE_BITS))
        middle, most, spare = -scaled.exponents.start, inverse.value.bound, ceil_log2(1.1 * len(inverse))

        async def part(kept: slice) -> Shared:
            power = Normalised(scaled.mantissa, scaled.hot[kept], scaled.exponents[kept]).power(-2)
            found = await product(
                inverse, power, bits=min(_SHARE_BITS + power.bits, bits_left(most * power.bound, taken=spare))
            )
            return await multiply(found, self.units) if self.units else found

        halves = slice(middle), slice(middle, None)
        return await engine.each(part(kept) for kept in halves if scaled.exponents[kept])

    async def portions(self, factors: Factor | None = None, *, most: float, bits: int = BITS) -> Shared:
        """Return e ∘ Aᵀ(m / D): each term's share of each sum, times that sum's entry of `factors`, added up.

        The absolute values of m times the factors add up to at `most` so much.
        """
        parts = await self.logarithms.engine.each(map(self.sets.transposed, await self._inverses(factors)))
        sums = await joined(parts, min(bits_left(sum(part.bound for part in parts)), 30))
        found = await dot_product(self.terms.in_units, sums, bits=bits, within=1.02 * most + 1, because=_ADD_UP)
        return found[:, None]

    async def portions_at_zero(self, chosen: Masked, *, bits: int) -> Shared:
        """Return the portions of a term whose exponent is 0, in the sums that each row of `chosen` marks."""
        span, parts = self.terms.span, list[Shared]()
        for inverses in await self._inverses(None):
            sums = await matmul(chosen, inverses)
            parts += [sums[:, unit].scaled(round(_UNIT_BITS * (unit - span.above))) for unit in range(span.units)]
        limit = 2.0 ** (bits_left(len(parts)) - bits - 2)
        held = await self.logarithms.engine.each(clamp(part, -limit, limit) for part in parts)
        return await joined(held, bits)

    async def means(self, values: Masked, *, total: float, bits: int, rough: bool = False) -> Shared:
        """Return A(e ∘ values) / D where it counts. No column's absolute values add up to more than `total`.

        `rough` ones are cheaper, and have few digits where a sum is near the least.
        """
        terms, power = self.terms.in_units, await masked(self.scaled.power(-2))
        reach, why = 1.01 * values.value.bound + 1, "a mean is no larger than its values, and a mantissa is below 4"
        fine = min(bits_left(1.1 * total), bits_left(4.1 * reach, taken=power.value.bits) if rough else 44)
        sums = await self.sets.weighted(terms[:, :1], values, total=total, bits=fine)
        if self.units:
            bound, sums = sums.bound, await multiply(self.units[:, :1], sums)
            for unit in range(1, terms.shape[1]):
                found = await self.sets.weighted(terms[:, [unit]], values, total=total, bits=fine)
                sums += await multiply(self.units[:, [unit]], found)
            sums = sums.within(bound, because="a sum has one unit")
        scaled = await product(sums, power, bits=bits + 2, within=4.1 * reach, because=why)
        return await product(scaled, self.inverse, bits=bits, within=1.03 * reach, because=why)


def _reciprocal(x: Decimal) -> Decimal:
    return 1 / x


def _in_last_unit(logarithms: Shared, fits: Shared) -> Shared:
    return logarithms + fits.sum(1, keepdims=True).times(_STRIDE, BITS)


def _last_of(fits: Shared) -> Shared:
    """Mark the last unit that fits. The first always does."""
    steps = concatenate([1 - fits[:, :1], fits[:, :-1] - fits[:, 1:], fits[:, -1:]], 1)
    return steps.within(1, because="these are differences of bits")
