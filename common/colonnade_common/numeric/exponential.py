"""eˣ to a relative error, over a range of many powers of two."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np

from colonnade_common.numeric.comparisons import floors_of, half_step, rounded, shortened
from colonnade_common.numeric.lookups import look_up
from colonnade_common.numeric.polynomials import Precision, evaluate, fit
from colonnade_common.numeric.products import multiply
from colonnade_common.shares.ring import BYTE, WIDE, ceil_log2
from colonnade_common.shares.values import Shared

_LOG2_E, _LOG_2, _FACTOR_BITS = 1.4426950408889634, 0.6931471805599453, 24
_PIECES, _OCTAVES, _MANTISSA_BITS = 16, 32, 24


def _two_to(x: Decimal) -> Decimal:
    return Decimal(2) ** x


async def exponential(x: Shared, *, most: float, bits: int, precision: Precision) -> tuple[Shared, Shared]:
    """Return eˣ, held to `most`, a power of two; and its integral, which goes on as a straight line from there.

    x log₂e is split into a whole number, which picks a power of two, and the rest, which a polynomial raises.
    Below 2⁻³² of `most`, the result is 0.
    """
    engine, top, pieces = x.engine, ceil_log2(most), replace(precision, pieces=_PIECES)
    power = (await shortened(await rounded(x, x.bits, WIDE), 60 - _FACTOR_BITS)).times(_LOG2_E, _FACTOR_BITS)
    piece_bits = ceil_log2(_PIECES)
    fine, ranges = piece_bits + precision.bits, [(top - _OCTAVES, top), (top, math.inf)]
    (point, piece, octave), on = await floors_of(
        power, [fine, piece_bits, 0], WIDE, ranges=ranges, nudge=half_step(power, fine)
    )
    fraction = (point - piece).narrowed(precision.ring).scaled(piece_bits).within(1, because="it is within its piece")
    powers = np.roll(np.uint64(1) << np.arange(_OCTAVES, dtype=WIDE), top)[None]

    async def mantissa() -> Shared:
        [value] = await evaluate([fit(_two_to, 0, 1, pieces)], piece.scaled(piece_bits).narrowed(BYTE), fraction)
        return await rounded(value, _MANTISSA_BITS, WIDE)

    async def scale() -> Shared:
        [words] = await look_up(octave.narrowed(BYTE), powers)
        return await on[0].times(Shared(engine, words, _OCTAVES - top, most / 2))

    first, second, excess = await engine.together(mantissa(), scale(), on[1].times(point - top))
    value = await rounded(await multiply(first, second), bits) + on[1].number().scaled(top)
    value = value.within(1.01 * most, because="only one of its two parts is not 0")
    return value, value + excess.times(_LOG_2, 8).scaled(top)
