"""Products that make their own room, so that a program says how fine a result must be, and not how it fits a word.

Where a product would outgrow the ring, its factors are cut into *limbs*: shorter numbers that add up to them. Each
product of two limbs fits, and is rounded by itself. Their sum is right modulo the ring, however large they were.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from colonnade_common.numeric.comparisons import clamp, floors_of, rounded, shortened
from colonnade_common.numeric.products import Factor, dot, masked, matmul, multiply, value_of
from colonnade_common.shares.engine import Branch
from colonnade_common.shares.ring import ROOM, SPARE_BITS, WIDE, Ring, ceil_log2, size_of
from colonnade_common.shares.values import Shared

_MOST_LIMBS = 4
_CLAMPED_WIDTH = ROOM - 3  # so that a few such results can still be added


def room_beside(width: int, *, terms: int = 1, ring: Ring = WIDE) -> int:
    """Return how wide a factor may be, in a sum of `terms` products with factors of this `width`."""
    return size_of(ring) - SPARE_BITS - width - terms.bit_length()


def bits_left(bound: float, *, taken: int = 0) -> int:
    """Return how many fractional bits a value within `bound` has room for, beyond those `taken`."""
    return ROOM - 1 - taken - ceil_log2(bound)


async def shortened_for(x: Shared, factor: Factor, *, terms: int = 1) -> Shared:
    """Return x without the low bits that a sum of `terms` products with `factor` has no room for."""
    return await shortened(x, room_beside(value_of(factor).width, terms=terms, ring=x.ring))


async def limbs(x: Shared, width: int) -> list[Shared]:
    """Return the fewest numbers of at most `width` bits that add up to x exactly, the largest first."""
    if x.width <= width:
        return [x]
    count = math.ceil((x.width + 1) / width)
    step = math.ceil((x.width + 1) / count)
    floors, _ = await floors_of(x, [x.bits - step * limb for limb in range(count - 1, 0, -1)], x.ring)
    lower = [
        (fine - coarse).within(2.0**-coarse.bits - 2.0**-fine.bits, because="it is what a floor dropped")
        for coarse, fine in pairwise([*floors, x])
    ]
    return [floors[0], *lower]


async def joined(parts: Sequence[Shared], bits: int, *, clamped: bool = False) -> Shared:
    """Return the sum of `parts` with `bits` fractional bits. If `clamped`, too large a sum is held in range."""
    engine, bound, limit = parts[0].engine, sum(part.bound for part in parts), 2.0 ** (_CLAMPED_WIDTH - bits)
    if not clamped or bound <= limit:
        first, *others = await engine.each(rounded(part, bits) for part in parts)
        return sum(others, first)
    coarse_bits = max(bits_left(bound), bits - _CLAMPED_WIDTH + 8)
    fine, coarse = await engine.together(joined(parts, bits), joined(parts, coarse_bits))
    rest = (fine - coarse).within(len(parts) * 2.0**-coarse_bits, because="both round the same parts")
    if coarse_bits > bits_left(bound):
        coarse = await joined(parts, coarse_bits, clamped=True)
    return await clamp(coarse, -limit, limit) + rest


async def sum_in_parts(x: Shared) -> list[Shared]:
    """Return numbers that add up to the sum of x's cells exactly, however wide that is."""
    return [limb.sum() for limb in await limbs(x, room_beside(1, terms=x.share.size))]


async def product(
    x: Factor, y: Factor, *, bits: int, within: float = math.inf, because: str = "", clamped: bool = False
) -> Shared:
    """Multiply cell by cell, to `bits` fractional bits. `within` is a claim, and `clamped` is as in `joined`."""
    return await _product(multiply, x, y, 1, bits, within, because, clamped)


async def matrix_product(
    x: Factor, y: Factor, *, bits: int, within: float = math.inf, because: str = "", clamped: bool = False
) -> Shared:
    """As `product`, for matrices."""
    return await _product(matmul, x, y, x.shape[1], bits, within, because, clamped)


async def dot_product(
    x: Factor, y: Factor, *, bits: int, within: float = math.inf, because: str = "", clamped: bool = False
) -> Shared:
    """As `product`, summed along each row."""
    return await _product(partial(dot, axis=1), x, y, x.shape[1], bits, within, because, clamped)


async def _product(
    times: Callable[[Factor, Factor], Branch[Shared]],
    x: Factor,
    y: Factor,
    terms: int,
    bits: int,
    bound: float,
    because: str,
    clamped: bool,
) -> Shared:
    first, second = value_of(x), value_of(y)
    if max(first.bits + second.bits, bits) <= bits_left(min(bound, first.bound * second.bound * terms) or 1):
        return await joined([(await times(x, y)).within(bound, because=because)], bits, clamped=clamped)
    engine, (x_width, y_width) = first.engine, _limb_widths(first, second, room_beside(0, terms=terms))
    xs, ys = await engine.together(_masked_limbs(x, x_width), _masked_limbs(y, y_width))
    parts = await engine.each(times(a, b) for a in xs for b in ys)
    return (await joined(parts, bits, clamped=clamped)).within(bound + len(parts) * 2.0**-bits, because=because)


async def _masked_limbs(x: Factor, width: int) -> Sequence[Factor]:
    value = value_of(x)
    return await value.engine.each(map(masked, [x] if value.width <= width else await limbs(value, width)))


def _limb_widths(x: Shared, y: Shared, room: int) -> tuple[int, int]:
    """Take the fewest products, and then the fewest limbs."""

    def width(value: Shared, count: int) -> int:
        return value.width if count == 1 else math.ceil((value.width + 1) / count)

    counts = range(1, _MOST_LIMBS + 1)
    options = [
        (m * n, (m - 1) * x.share.size + (n - 1) * y.share.size, width(x, m), width(y, n))
        for m in counts
        for n in counts
    ]
    return min(option for option in options if option[2] + option[3] <= room)[2:]


async def mean_of(sums: Shared, count: int, *, bits: int) -> Shared:
    """Divide by a public `count`, within a relative 2⁻²⁴."""
    return await rounded((await shortened(sums, ROOM - 27)).times(1 / count, 24 + ceil_log2(count)), bits)
