"""Sigmoid, softmax, exp, log, 1/x and 1/√x: bracket or normalise by comparisons, then evaluate a polynomial."""

import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from colonnade_common.shares.comparisons import below, rounded, shortened
from colonnade_common.shares.polynomials import FINE, Function, Precision, piecewise
from colonnade_common.shares.products import Switch, masked, multiply, number, square, switch, where
from colonnade_common.shares.ranking import arg_max
from colonnade_common.shares.ring import ROOM, WIDE, Ring, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate

SATURATION = 15.5  # beyond this logit, a probability is within 2e-7 of 0 or 1
_LOG_4 = 1.3862943611198906
_ROOT_BITS = 29


def _logistic(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())


def _softplus(x: Decimal) -> Decimal:
    return (1 + x.exp()).ln()


def _reciprocal(x: Decimal) -> Decimal:
    return 1 / x


def _inverse_root(x: Decimal) -> Decimal:
    return 1 / x.sqrt()


async def _between(
    x: Shared, functions: list[Function], start: float, length: int, high: float, precision: Precision
) -> tuple[list[Shared], Bits]:
    """Return the functions where −`SATURATION` ≤ x < `high`, and 0 elsewhere; and where x reaches `high`.

    The polynomials need not wait for the comparisons.
    """

    async def limits() -> tuple[Switch, Bits]:
        under = await below(x, [-SATURATION, high])
        return await switch((under[0] ^ under[1]).reshape(*x.shape), precision.ring), ~under[1].reshape(*x.shape)

    values, (inside, over) = await x.engine.together(piecewise(x, functions, start, length, precision), limits())
    return await x.engine.each(inside.times(value) for value in values), over


async def _chance(inside: Shared, over: Bits, bits: int, ring: Ring) -> Shared:
    chance, certain = await inside.engine.together(rounded(inside, bits, ring), number(over, ring))
    return (chance + certain).within(1)


async def sigmoid(x: Shared, bits: int, precision: Precision = FINE) -> Shared:
    [chance], over = await _between(x, [_logistic], -16, 32, SATURATION, precision)
    return await _chance(chance, over, bits, x.ring)


async def sigmoid_and_softplus(x: Shared, bits: int, precision: Precision = FINE) -> tuple[Shared, Shared]:
    """Also return log(1 + eˣ), from the same lookup, with no more fractional bits than x has."""
    kept = min(bits, x.bits)
    ((chance, softplus), over), coarse = await x.engine.together(
        _between(x, [_logistic, _softplus], -16, 32, SATURATION, precision), rounded(x, kept)
    )
    chance, softplus, excess = await x.engine.together(
        _chance(chance, over, bits, x.ring), rounded(softplus, kept, x.ring), where(over, coarse)
    )
    return chance, (softplus + excess).within(x.bound + 1)


async def exp(x: Shared, bits: int, precision: Precision = FINE) -> Shared:
    """Return eˣ for x ≤ 0. A larger x counts as 0."""
    [power], over = await _between(x, [Decimal.exp], -SATURATION, 16, 0, precision)
    return await _chance(power, over, bits, x.ring)


async def softmax(x: Shared, bits: int, precision: Precision = FINE) -> tuple[Shared, Shared]:
    """Return the softmax along the last axis, and the log of the sum of eˣ, which keeps that axis."""
    largest = (await arg_max(x, wanted=False))[1][..., None]
    powers = await exp(x - largest, bits, precision)
    scaled = await normalise(powers.sum(-1, keepdims=True), least=0.25)
    inverse, logarithm = await scaled.apply([_reciprocal, Decimal.ln], bits + 6, FINE)
    inverse = await rounded(await multiply(inverse, scaled.power(-2)), bits + 6)
    chances, log_sum, largest = await x.engine.together(
        rounded(await multiply(powers, inverse.within(1.01)), bits),
        rounded(logarithm + scaled.log(bits), kept := min(bits, x.bits)),
        rounded(largest, kept),
    )
    return chances.within(1.01), largest + log_sum.within(x.shape[-1])


@dataclass(frozen=True)
class Normalised:
    """x = mantissa × 4^k, with a mantissa from 1 to 4. Where x is too small, the mantissa and all powers are 0."""

    mantissa: Shared
    hot: Shared  # for each k, whether it is this one
    exponents: range

    def power(self, factor: int) -> Shared:
        """Return 2^(`factor` × k)."""
        return _pick(self.hot, [2.0 ** (factor * k) for k in self.exponents], -min(factor * k for k in self.exponents))

    def log(self, bits: int) -> Shared:
        """Return the logarithm of 4^k."""
        return _pick(self.hot, [k * _LOG_4 for k in self.exponents], bits)

    async def apply(self, functions: list[Function], bits: int, precision: Precision) -> list[Shared]:
        values = await piecewise(self.mantissa, functions, 0.5, 4, precision)
        return await self.hot.engine.each(rounded(value, bits, WIDE) for value in values)

    async def reciprocal(self, bits: int, precision: Precision = FINE) -> Shared:
        """Return 1 / mantissa."""
        [inverse] = await self.apply([_reciprocal], bits, precision)
        return inverse.within(1.01)

    async def inverse_root(self, bits: int, precision: Precision = FINE) -> Shared:
        """Return mantissa^−½."""
        [root] = await self.apply([_inverse_root], bits, precision)
        return root.within(1.01)

    async def refined_inverse_root(self) -> Shared:
        """Return mantissa^−½ within 2^−27, by a step of Newton's method."""
        guess, mantissa = await self.hot.engine.together(self.inverse_root(19), rounded(self.mantissa, 31))
        root = await masked(guess)
        # The product is near 1, or else 0.
        excess = (await multiply(mantissa, await rounded(await square(root), 30)) - 1).within(1)
        return (await rounded(await multiply(root, 2 - await rounded(excess, 38)), _ROOT_BITS - 1)).scaled(-1)


def _pick(hot: Shared, values: list[float], bits: int) -> Shared:
    weighted = hot.times(np.reshape(values, (-1, *[1] * (len(hot.shape) - 1))), bits)
    return weighted.sum(0).reshape(*hot.shape[1:]).within(weighted.bound)


async def normalise(x: Shared, *, least: float) -> Normalised:
    """Normalise the values from `least` up. Those from the power of 4 below it count too."""
    x = await shortened(x, ROOM - 2)
    first = -ceil_log2(1 / least) // 2
    exponents = range(first, max(first + 1, math.ceil((x.width - x.bits) / 2)))
    factor = await masked(x)
    under = await below(factor, [4.0**k for k in exponents])
    hot = await number(concatenate([under[:-1] ^ under[1:], ~under[-1:]]))
    scale = _pick(hot, [4.0**-k for k in exponents], 2 * exponents[-1])
    return Normalised((await multiply(factor, scale)).within(4), hot, exponents)


async def inverse_root(x: Shared, *, least: float, bits: int, precision: Precision = FINE) -> Shared:
    """Return 1/√x to `bits` significant bits, or 0 where x is too small (see `normalise`)."""
    scaled = await normalise(x, least=least)
    root, power = await x.engine.together(scaled.inverse_root(bits, precision), masked(scaled.power(-1)))
    return await multiply(root, power)


async def reciprocal(x: Shared, *, least: float, bits: int, precision: Precision = FINE) -> Shared:
    """Return 1/x to about `bits` significant bits, or 0 where x is too small."""
    scaled = await normalise(x, least=least)
    return await multiply(await scaled.reciprocal(bits, precision), scaled.power(-2))


async def log(x: Shared, *, least: float, bits: int, precision: Precision = FINE) -> Shared:
    """Return log x for x ≥ `least`."""
    scaled = await normalise(x, least=least)
    [logarithm] = await scaled.apply([Decimal.ln], bits, precision)
    return logarithm + scaled.log(bits)
