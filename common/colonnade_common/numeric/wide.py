"""Exponentials that span more bits than a share has, and weighted sums of them.

They are kept in several units, each 2⁸ times smaller than the last. A sum is taken in the smallest unit that none of
its terms exceeds. Which one that is stays in shares.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np

from colonnade_common.numeric.columns import Columns
from colonnade_common.numeric.comparisons import below, clamp, negative, rounded
from colonnade_common.numeric.functions import exp, normalise
from colonnade_common.numeric.polynomials import FINE
from colonnade_common.numeric.products import Masked, Switch, dot, masked, multiply, number
from colonnade_common.numeric.room import bits_left, joined, limbs, product, room_beside
from colonnade_common.shares.ring import on_grid
from colonnade_common.shares.values import Shared, concatenate

_BITS, _MEAN_BITS, _UNITS, _UNIT_BITS = 24, 26, 8, 8
_STRIDE = _UNIT_BITS * 0.6931471805599453
# Of the exponents. The last unit reaches twice as far down as the others.
HIGHEST, LOWEST = 5.5 * _STRIDE, (4.5 - _UNITS) * _STRIDE
_CONVERSIONS = on_grid(np.tril(np.ldexp(1.0, _UNIT_BITS * (np.arange(_UNITS) - np.arange(_UNITS)[:, None]))), 32)
_LEAST_SUM = 2.0**-16


@dataclass(frozen=True)
class Wide:
    """A column of numbers e, up to a factor that they all have in common."""

    logarithms: Shared  # in the largest unit
    fits: Shared  # rows × the units after the first: ones, and then zeros
    in_units: Masked  # rows × units, and 0 in a unit that is too small

    @classmethod
    async def exp(cls, exponents: Shared) -> Self:
        """Exponents are held between `LOWEST` and `HIGHEST`."""
        x = await clamp(exponents, LOWEST, HIGHEST, bits=_BITS) - HIGHEST
        fits = (await number(await below(x, [-_STRIDE * unit for unit in range(1, _UNITS)]))).reshape(-1, len(x)).T
        mantissas = await exp(_in_last_unit(x, fits), _BITS)
        factors = _last_of(fits)[:, :, None].times(_CONVERSIONS, 32).sum(1).within(1, because="one unit is the last")
        return cls(x, fits, await masked(await product(mantissas, factors, bits=_BITS)))

    async def summed(self, weights: Columns, counted: Switch) -> "WideSums":
        """Return Ae, for a square matrix A of `weights` from 0 to 1. Only the `counted` sums will have any effect."""
        engine = weights.engine
        sums, misfits = await engine.each(weights.times(part) for part in (self.in_units.value, 1 - self.fits))
        fits = await number(await negative(misfits - 2.0**-weights.bits))
        units = await masked(_last_of(fits))
        chosen = (await dot(units, sums, 1)).within(sums.bound, because="a sum has one unit")
        # Only weights far below 1 could take a sum so low.
        scaled = await normalise(await clamp(chosen[:, None], _LEAST_SUM, chosen.bound), least=_LEAST_SUM)
        inverse, (logarithm,), power = await engine.together(
            scaled.reciprocal(22), scaled.apply([Decimal.ln], _BITS, FINE), masked(scaled.power(-2))
        )
        inverse, log_ratios = await engine.together(
            counted.times(inverse), counted.times(logarithm + scaled.log(_BITS) - _in_last_unit(self.logarithms, fits))
        )
        return WideSums(self, weights, log_ratios, units, await masked(inverse), power)


@dataclass(frozen=True)
class WideSums:
    """D = Ae, with δ marking the sums that count."""

    terms: Wide
    weights: Columns
    log_ratios: Shared  # δ log(D / e)
    units: Masked  # each sum's, one-hot
    inverse: Masked  # in that unit, δ / D is this times `power`
    power: Masked

    async def portions(self) -> Shared:
        """Return e ∘ Aᵀ(δ / D): each term's share of each sum that counts, added up."""
        whole = await multiply(await multiply(self.inverse, self.power), self.units)
        high = await rounded(whole, 8)
        low = (whole - high).within(2.0**-8, because="it is what rounding dropped")
        upper, lower = await whole.engine.each(self.weights.premultiplied(part.T) for part in (high, low))
        portions = await dot(self.terms.in_units, (upper + await rounded(lower, _BITS)).T, 1)
        return await rounded(portions.within(1.01 * len(whole) + 1, because="a sum's shares add up to 1")[:, None], 22)

    async def portions_of(self, values: Shared, *, bits: int) -> Shared:
        """Return e ∘ Aᵀ(δ / D ∘ values): as `portions`, with each sum's shares times its row of `values`."""
        engine, rows, factor = values.engine, len(values), await masked(values)
        whole, found = await multiply(await multiply(self.inverse, self.power), self.units), engine.zeros(values.shape)
        for unit in range(_UNITS):
            shares = await product(whole[:, [unit]], factor, bits=_BITS + 2)
            parts = await limbs(shares, room_beside(self.weights.bits + 1, terms=rows))
            sums = await joined(
                await engine.each(self.weights.premultiplied(part.T) for part in parts), bits + 4, clamped=True
            )
            found += await product(self.terms.in_units[:, [unit]], sums.T, bits=bits)
        return found.within((1.01 * rows + 1) * values.bound, because="a sum's shares add up to 1")

    async def means(self, values: Masked, *, total: float) -> Shared:
        """Return δ A(e ∘ values) / D, the weighted means. No column's absolute values add up to more than `total`."""
        engine, bits = values.value.engine, min(bits_left(1.01 * total, taken=self.weights.bits), 34)
        sums = engine.zeros(values.shape)
        for unit in range(_UNITS):
            weighted = await product(self.terms.in_units[:, [unit]], values, bits=bits)
            sums += await multiply(self.units[:, [unit]], await self.weights.times(weighted))
        sums = sums.within(1.01 * total, because="a sum has one unit, in which no term is above 1")
        reach, why = 1.01 * values.value.bound, "a mean is no larger than its values, and a mantissa is below 4"
        scaled = await product(sums, self.power, bits=_MEAN_BITS, within=4.1 * reach, because=why)
        return await product(scaled, self.inverse, bits=_MEAN_BITS, within=1.03 * reach, because=why)


def _in_last_unit(logarithms: Shared, fits: Shared) -> Shared:
    return logarithms + fits.sum(1, keepdims=True).times(_STRIDE, _BITS)


def _last_of(fits: Shared) -> Shared:
    """Mark the last unit that fits. The first always does."""
    steps = concatenate([1 - fits[:, :1], fits[:, :-1] - fits[:, 1:], fits[:, -1:]], 1)
    return steps.within(1, because="these are differences of bits")
