"""Sigmoid, softmax, exp, log, 1/x and 1/√x: bracket or normalise by comparisons, then evaluate a polynomial."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise

import numpy as np

from colonnade_common.numeric import ranking
from colonnade_common.numeric.comparisons import floors_of, rounded, shortened
from colonnade_common.numeric.polynomials import FINE, Function, Precision, evaluate, fit, locate, piecewise
from colonnade_common.numeric.products import masked, multiply, powers
from colonnade_common.numeric.room import product
from colonnade_common.shares.ring import ROOM, WIDE, ceil_log2, size_of
from colonnade_common.shares.values import Shared, stack

_FADED = 16  # a piece short of this logit, a probability is within 4e-7 of 0 or 1
_LOG_4 = 1.3862943611198906
_ROOT_BITS, GUESS_BITS = 29, 15
_FROM_1 = "a mantissa is at least 1"


def _logistic(x: Decimal) -> Decimal:
    return 1 / (1 + (-x).exp())


def _softplus(x: Decimal) -> Decimal:
    return (1 + x.exp()).ln()


def _reciprocal(x: Decimal) -> Decimal:
    return 1 / x


def _inverse_root(x: Decimal) -> Decimal:
    return 1 / x.sqrt()


async def sigmoid_and_softplus(
    x: Shared, bits: int, precision: Precision = FINE, labels: Shared | None = None
) -> tuple[Shared, Shared]:
    """Also return log(1 + eˣ), less `labels` × x if they are given, which makes it the cross-entropy.

    Both follow from their values at −|x|, so the tables need only half of the pieces.
    """
    engine, half = x.engine, replace(precision, pieces=precision.pieces // 2)
    step, ring = _FADED / half.pieces, max(x.ring, precision.ring, key=size_of)
    at, on = await locate(x, step, half, ring, [(0, math.inf), (-_FADED, 0), (0, _FADED)])
    positive = on[0].number()
    slope = positive if labels is None else positive.narrowed(labels.ring) - labels
    # Beyond both ranges, the place is that of the first piece.
    places, turn, straight = await engine.together(
        on[1:].times(stack([at.place + half.pieces, half.pieces - 1 - at.place])),
        on[0].times(1 - at.fraction * 2),
        multiply(slope.narrowed(x.ring), at.point.narrowed(x.ring)),
    )
    tables = [fit(function, -_FADED, _FADED, half, fading=True) for function in (_logistic, _softplus)]
    lesser, curved = await evaluate(tables, places.sum(0), at.fraction + turn)
    away = (lesser - (await on[0].times(lesser)) * 2).within(lesser.bound, because="only signs change")
    tails = await rounded(stack([away, curved]), bits, x.ring)
    return (tails[0] + positive.narrowed(x.ring)).within(1, because="it is a probability"), tails[1] + straight


async def exp(x: Shared, bits: int, precision: Precision = FINE) -> Shared:
    """Return eˣ for x ≤ 0. A larger x counts as 0."""
    ring = max(x.ring, precision.ring, key=size_of)
    at, on = await locate(x, _FADED / precision.pieces, precision, ring, [(0, math.inf), (-_FADED, 0)])
    table = fit(Decimal.exp, -_FADED, _FADED, precision, fading=True)
    [power] = await evaluate([table], await on[1].times(at.place + precision.pieces), at.fraction)
    power = await rounded(power, bits, x.ring) + on[0].number().narrowed(x.ring)
    return power.within(1, because="the exponent is at most 0")


async def softmax(x: Shared, bits: int, precision: Precision = FINE) -> tuple[Shared, Shared]:
    """Return the softmax along the last axis, and the log of the sum of eˣ, which keeps that axis."""
    engine, largest, kept = x.engine, (await ranking.largest(x))[..., None], min(bits, x.bits)
    raised, rough = await engine.together(exp(x - largest, bits, precision), rounded(largest, kept))
    scaled = await normalise(raised.sum(-1, keepdims=True), least=0.25)
    (inverse, logarithm), terms = await engine.together(
        scaled.unrounded([_reciprocal, Decimal.ln], FINE), multiply(raised, scaled.power(-2))
    )
    inverse, logarithm = await engine.together(rounded(inverse, bits + 4), rounded(logarithm, kept))
    chances = await product(terms, inverse, bits=bits, within=1.01, because="a term is no larger than the sum")
    return chances, rough + (logarithm + scaled.log(kept)).within(x.shape[-1], because="no term of the sum is above 1")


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

    async def unrounded(self, functions: list[Function], precision: Precision) -> list[Shared]:
        return await piecewise(self.mantissa, functions, 0.5, 4, precision)

    async def apply(self, functions: list[Function], bits: int, precision: Precision) -> list[Shared]:
        values = await self.unrounded(functions, precision)
        return await self.hot.engine.each(rounded(value, bits, WIDE) for value in values)

    async def reciprocal(self, bits: int, precision: Precision = FINE) -> Shared:
        """Return 1 / mantissa."""
        [inverse] = await self.apply([_reciprocal], bits, precision)
        return inverse.within(1.01, because=_FROM_1)

    async def inverse_root(self, bits: int, precision: Precision = FINE) -> Shared:
        """Return mantissa^−½."""
        [root] = await self.apply([_inverse_root], bits, precision)
        return root.within(1.01, because=_FROM_1)

    async def refined_inverse_root(self) -> Shared:
        """Return mantissa^−½ within 2^−27. Where x is too small, return 1."""
        whole = replace(
            self, mantissa=(self.mantissa - self.hot.sum(0) + 1).within(4, because="it is a mantissa, or 1")
        )
        guess, mantissa = await self.hot.engine.together(whole.inverse_root(GUESS_BITS), rounded(whole.mantissa, 30))
        return await refined_root(mantissa, guess)


async def refined_root(mantissa: Shared, guess: Shared) -> Shared:
    """Take a step of Newton's method from a `guess` of mantissa^−½. Its terms outgrow the ring, but nearly cancel."""
    cube = (await powers(guess, 3))[2]
    excess = (await multiply(mantissa, cube) - guess).within(2.0**-14, because="the guess is right to its last bit")
    return guess - (await rounded(excess, _ROOT_BITS - 1)).scaled(-1)


def _pick(hot: Shared, values: list[float], bits: int) -> Shared:
    weighted = hot.times(np.reshape(values, (-1, *[1] * (len(hot.shape) - 1))), bits)
    return weighted.sum(0).reshape(*hot.shape[1:]).within(weighted.bound, because="one of them is picked")


async def normalise(x: Shared, *, least: float) -> Normalised:
    """Normalise the values from `least` up. Those from the power of 4 below it count too."""
    x = await shortened(x, ROOM - 2)
    first = -ceil_log2(1 / least) // 2
    exponents = range(first, max(first + 1, math.ceil((x.width - x.bits) / 2)))
    factor = await masked(x)
    _, on = await floors_of(factor, [], WIDE, ranges=list(pairwise([*(4.0**k for k in exponents), math.inf])))
    hot = on.number()
    scale = _pick(hot, [4.0**-k for k in exponents], 2 * exponents[-1])
    return Normalised((await multiply(factor, scale)).within(4, because="it is a mantissa"), hot, exponents)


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
