"""Linear systems with a symmetric matrix that is positive semi-definite."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from colonnade_common.numeric.comparisons import clamp, floors_of, half_step, negative, rounded, shortened
from colonnade_common.numeric.functions import normalise, reciprocal
from colonnade_common.numeric.products import Masked, dot, masked, matmul, multiply, square
from colonnade_common.numeric.room import bits_left, matrix_product, product, shortened_for
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.ring import ROOM, ceil_log2
from colonnade_common.shares.values import Shared, concatenate

_PRECISE_BITS, _FACTOR_BITS, _QUICK_BITS = 40, 20, 26
_RECIPROCAL_ERROR, _QUICK_ERROR = 1e-5, 2e-3
_QUICK_SPECTRUM = 1024  # as much as seven steps cover
_STAGE = 2.0**23
WIDEST_SPECTRUM = _STAGE * _STAGE * 2  # the largest eigenvalue over the least
_REFLECTION = 1.07  # the top of the spectrum lands on a fifth of it at the least, and not on zero
_UNIT_BITS = 28  # of vectors about as long as 1
_REACH = 16  # how far a direction may grow beyond the residual
_SPECTRAL = "no entry exceeds the spectral norm"
_SHORT = "the residual starts shorter than 3, and never grows"
_PROJECTED = "taking off a projection lengthens nothing"


async def inverse(matrix: Shared, *, least: float, most: float, error: float, what: Opening | None = None) -> Shared:
    """Invert a matrix whose eigenvalues lie from `least` to `most`, within a relative `error`.

    One run of Goldschmidt's iteration has bits for part of a wide spectrum. What it leaves of the matrix is inverted
    by a second, unless a decision that is published as `what` finds nothing left.
    """
    if len(matrix) == 1 and error >= _RECIPROCAL_ERROR and most / least <= _STAGE:
        found = await reciprocal(matrix.within(most, because=_SPECTRAL), least=least, bits=_FACTOR_BITS + 2)
        return found.within(4.1 / least, because="a smaller value has 0 for its reciprocal")
    if most / least <= 8 * _STAGE:
        return await _goldschmidt(matrix, least=least, most=most, error=error)
    engine, identity, why = (
        matrix.engine,
        np.eye(len(matrix)),
        "an inverse is no larger than 1 over the least eigenvalue",
    )
    first = await _goldschmidt(matrix, least=most / _STAGE, most=most, error=error)
    rest = await matrix_product(first, matrix, bits=_PRECISE_BITS + 8, within=1.1, because=_SPECTRAL)
    missing = len(matrix) - (await rounded(rest[np.diag_indices(len(matrix))], _FACTOR_BITS)).sum()
    if what and await engine.decide(await negative(missing - max(2.0**-8, error * len(matrix))), what=what):
        return first
    second = await _goldschmidt(rest, least=least * _STAGE / most, most=1.1, error=1e-3)
    bits = bits_left(1.01 / least)
    found = await matrix_product(second, first, bits=bits, within=1.01 / least, because=why)
    # Their product is right only from one side. A step of Newton and Schulz's iteration squares its error.
    off = -await matrix_product(found, matrix, bits=_PRECISE_BITS + 8, within=2, because=_SPECTRAL) + identity
    return (found + await matrix_product(off, found, bits=bits)).within(1.01 / least, because=why)


async def quick_inverse(matrix: Shared, *, most: float) -> tuple[Shared, Shared]:
    """Return a rough inverse, and a number that is negative if an eigenvalue lies too far below `most` for it.

    The trace decides, and of a matrix with over about 200 rows it would miss one.
    """
    a, b, centre = await _iterate(matrix, most / _QUICK_SPECTRUM, most, _QUICK_ERROR, _QUICK_BITS, _QUICK_BITS)
    return b, a[np.diag_indices(len(a))].sum() - (1 - _QUICK_ERROR) * centre * len(a)


async def _goldschmidt(matrix: Shared, *, least: float, most: float, error: float) -> Shared:
    return (await _iterate(matrix, least, most, error, _FACTOR_BITS, _PRECISE_BITS))[1]


def _narrowings(low: float, high: float, error: float) -> tuple[list[tuple[float, int]], float]:
    """Return each step's shift and its power of two, and the value to which they take all of this interval."""
    steps = []
    while high - low > error * (high + low):
        shift = max(low + high, _REFLECTION * high)
        steps.append((shift, scale := -ceil_log2(shift * shift / 4)))
        low, high = (2.0**scale * edge for edge in (min(low * (shift - low), high * (shift - high)), shift * shift / 4))
    return steps, (low + high) / 2


async def _iterate(
    matrix: Shared, least: float, most: float, error: float, factor_bits: int, bits: int
) -> tuple[Shared, Shared, float]:
    """Return A, B and c, for a matrix whose eigenvalues are at most `most`.

    Multiply both A and B = I / c by M = a − A again and again, which drives A to cI, and so B to the inverse. That
    holds for any M, so M can be coarse. Each step narrows the spectrum by a factor of about 3.6, and the interval that
    holds it is known in advance. Eigenvalues from `least` up are inverted within a relative `error`. Those below are
    multiplied by less than they should be.
    """
    engine, size, scale = matrix.engine, len(matrix), -ceil_log2(most)
    steps, centre = _narrowings(least * 2.0**scale, most * 2.0**scale, error)
    a = matrix.scaled(scale).within(1.001, because=_SPECTRAL)
    b = engine.constant(np.eye(size) / centre, _FACTOR_BITS).scaled(scale)
    for shift, scale in steps:
        coarse = half_step(a, factor_bits) * (factor_bits < bits)
        (floors, _), b = await engine.together(
            floors_of(a, sorted({factor_bits, bits}), a.ring, nudge=coarse + half_step(a, bits)),
            rounded(b, bits - ceil_log2(b.bound)),
        )
        factor, a = -floors[0], floors[-1] - coarse
        # The two halves have different fractional bits, so they are multiplied as bare words.
        words = await matmul(factor + shift * np.eye(size), concatenate([a.words, b.words], 1))
        a = words[:, :size].scaled(scale - a.bits).within(1.001, because=_SPECTRAL)
        b = words[:, size:].scaled(scale - b.bits).within(1.001 * b.bound * shift * 2.0**scale, because=_SPECTRAL)
    return a, b, centre


async def conjugate_residuals(
    apply: Callable[[Shared], Awaitable[Shared]],
    target: Shared,
    *,
    least: float,
    most: float,
    error: float,
    limit: int,
    what: Opening,
) -> Shared:
    """Solve Ax = `target`, until the residual is `error` times as long as that, or for `limit` steps.

    `apply` multiplies by A, whose eigenvalues lie from `least` to `most`. Unlike conjugate gradients, this method
    never lengthens the residual, which bounds every vector that enters an inner product. It opens a bit at each step.
    """
    engine, size = target.engine, target.share.size
    # Near an optimum the target is too short for its square to be told from 0, so one scaling is not enough.
    target, first = await _to_unit_length(target, _PRECISE_BITS)
    target, second = await _to_unit_length(target, _UNIT_BITS)
    residual = await masked(target)
    goal = (await shortened((await dot(residual, residual, 0)).within(9, because=_SHORT), 40)).times(error * error, 16)
    image_bits = _UNIT_BITS - max(ceil_log2(most), 0)
    solution, direction, image = engine.zeros((size,)), residual, None  # x, p and Ap
    for _ in range(limit):
        applied = (await apply(residual.value)).within(3.1 * most, because=_SHORT)
        fresh = await masked(await rounded(applied, image_bits))
        if image:
            overlap = await image.coefficient(fresh, 3.1 * most, limit=_REACH, bits=22)
            old_p, old_q = await engine.together(multiply(overlap, direction), multiply(overlap, image.vector))
            p, q = await engine.together(
                _bounded(residual.value - old_p, _REACH),
                rounded((fresh.value - old_q).within(3.2 * most, because=_PROJECTED), image_bits),
            )
            direction, fresh = await engine.together(masked(p), masked(q))
        image = await _Axis.along(fresh, least=least / 16, most=3.2 * most)
        step = await image.coefficient(residual, 3.1, limit=1 / least, bits=29 + ceil_log2(least))
        gained, lost = await engine.together(multiply(step, direction), multiply(step, image.vector))
        solution, shorter = await engine.together(
            _bounded(solution + gained, 4 / least),
            rounded((residual.value - lost).within(3.05, because=_PROJECTED), _UNIT_BITS),
        )
        residual = await masked(shorter)
        left = (await dot(residual, residual, 0)).within(10, because=_SHORT)
        if await engine.decide(~await negative(goal - left), what=what):
            break
    return await product(await multiply(solution, second), first, bits=_PRECISE_BITS, clamped=True)


async def _to_unit_length(x: Shared, bits: int) -> tuple[Shared, Shared]:
    """Return x over a power of two that is about its length, and that power. A very short x stays shorter than 1."""
    coarse = await shortened(x, (ROOM - 4 - x.share.size.bit_length()) // 2)
    # With this floor, what rounding took from `coarse` cannot make the result much longer than 2.
    floor = x.share.size * 4.0**-coarse.bits
    length = await normalise((await square(coarse)).sum() + floor, least=floor)
    return await product(x, length.power(-1), bits=bits, within=3, because=_SHORT), length.power(1)


@dataclass(frozen=True)
class _Axis:
    """A vector q, with q / (q · q) as `dual` × `power`. Both are zero if q is too short."""

    vector: Masked
    dual: Masked
    power: Masked

    @classmethod
    async def along(cls, q: Masked, *, least: float, most: float) -> "_Axis":
        engine = q.value.engine
        square = (await dot(q, q, 0)).within(most * most, because="q is no longer than `most`")
        norm = await normalise(square, least=least * least)
        power = await masked(norm.power(-1))
        unit, inverse = await engine.together(
            product(q, power, bits=_UNIT_BITS, within=2.01, because="its square is a mantissa"), norm.reciprocal(22)
        )
        dual = await product(unit, inverse, bits=_UNIT_BITS, within=1.01, because="its square is 1 over a mantissa")
        return cls(q, await masked(dual), power)

    async def coefficient(self, v: Masked, length: float, *, limit: float, bits: int) -> Masked:
        """Return the multiple of q that is nearest to v. Less of it, as `limit` may give, still leaves v no longer."""
        along = (await dot(v, self.dual, 0)).within(1.02 * length, because="the dual is no longer than 1")
        along = await shortened_for(along, self.power)
        return await masked(await clamp(await multiply(along, self.power), -limit, limit, bits=bits))


async def _bounded(x: Shared, reach: float) -> Shared:
    return await clamp(x, -reach, reach, bits=30 - ceil_log2(reach))
