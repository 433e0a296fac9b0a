"""Exact comparison and truncation. Both open c = x + r, and then compare the public c with the dealer's r."""

import asyncio
import math
from collections.abc import Sequence

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.numeric.borrows import borrows, counted_borrows
from colonnade_common.numeric.products import CountedSwitch, Factor, Masked, Switch, masked, switch, value_of
from colonnade_common.numeric.wide_gates import Test
from colonnade_common.shares.engine import Engine, sums
from colonnade_common.shares.ring import BYTE, SPARE_BITS, WIDE, Ring, bytes_for, signed, size_of
from colonnade_common.shares.values import Bits, Shared

Range = tuple[float, float]  # from the first, up to but not including the second; either may be infinite


async def under_mask(x: Factor, bits: int) -> Array:
    """Return c = x + r at a data party, and r at the dealer, as flat wide words. Only their low `bits` count."""
    if isinstance(x, Masked):
        public, mask = x.public, x.mask
    else:
        engine, form = x.engine, sums(x.ring, bytes_for(bits))
        mask = engine.random(x.shape, form)
        public = await engine.exchange(mask if engine.deals else x.share + mask, form)
    return (mask if value_of(x).engine.deals else public).ravel().astype(WIDE, copy=False)


async def below(x: Factor, thresholds: Sequence[float]) -> Bits:
    """Return thresholds × x's shape: whether x is less than each public threshold. One opening serves them all."""
    value = value_of(x).checked()
    engine, limits = value.engine, [_limit(value, threshold) for threshold in thresholds]
    if engine.plain:
        return Bits(engine, np.array([signed(value.share) < limit for limit in limits]).view(BYTE))
    bits = value.width + 1 + any(limits)
    words = await under_mask(x, bits)
    found = await borrows(engine, words, [Test(bits, limit, signed=True) for limit in limits])
    return Bits(engine, found.reshape(len(limits), *x.shape))


def _limit(x: Shared, threshold: float) -> int:
    """x < θ is x < ⌈θ⌉, and beyond x's bound every threshold is alike."""
    edge = 1 << x.width
    return math.ceil(min(max(math.ldexp(threshold, x.bits), -edge), edge))


async def negative(x: Factor) -> Bits:
    return (await below(x, [0])).reshape(*x.shape)


async def floors_of(
    x: Factor, bits: Sequence[int], ring: Ring, *, ranges: Sequence[Range] = (), nudge: float = 0
) -> tuple[list[Shared], Switch]:
    """Return x + `nudge` rounded down to each number of fractional `bits`, and whether it lies in each of `ranges`.

    One opening serves them all. The results are in `ring`, and the switches are ranges × x's shape.
    """
    value = value_of(x)
    engine, added = value.engine, int(math.ldexp(nudge, value.bits))
    nudged = Shared(engine, value.share, value.bits, value.bound + nudge).checked()
    # Dropping more bits than a value has leaves its sign, as does dropping just those.
    drops = [min(max(value.bits - kept, 0), nudged.width) for kept in bits]
    spans = [(_limit(nudged, low), _limit(nudged, high)) for low, high in ranges]
    if engine.plain:
        await asyncio.sleep(0)  # every loop of every model comes here, and with no peer nothing else lets a signal in
        words = signed(value.share) + added
        floors = [(words >> drop).astype(ring) for drop in drops]
        within = np.array([(low <= words) & (words < high) for low, high in spans], BYTE)
        on = await switch(Bits(engine, within), ring)
    else:
        floors, on = await _floors_of(x, added, nudged.width, drops, spans, ring)
    results = []
    for floor, wanted in zip(floors, bits, strict=True):
        kept = min(wanted, value.bits)
        bound = math.ldexp(math.ceil(math.ldexp(nudged.bound, kept)), -kept)
        results.append(Shared(engine, floor.reshape(x.shape), kept, bound).padded(wanted))
    return results, on.reshape(len(spans), *x.shape)


async def _floors_of(
    x: Factor, added: int, width: int, drops: list[int], spans: list[tuple[int, int]], ring: Ring
) -> tuple[list[Array], Switch]:
    """Add an offset, so that 0 < y < 2^(w − 1), and open c = y + r modulo 2^w. The sum wrapped around just when r's top
    bit is set and c's is not. So ⌊y / 2^f⌋ = ⌊c / 2^f⌋ − ⌊r / 2^f⌋ − borrow + wrapped × 2^(w − f).
    """
    engine, w = value_of(x).engine, 8 * bytes_for(width + SPARE_BITS)
    offset, words = 1 << w - 2, await under_mask(x, w)
    words = (words if engine.deals else words + (offset + added)) & (1 << w) - 1
    limits = sorted({limit for span in spans for limit in span if abs(limit) < 1 << width})
    tests = [*map(Test, drops), *(Test(width + SPARE_BITS, offset + limit, signed=True) for limit in limits)]
    if not spans and not any(drops):
        on: Switch = CountedSwitch(Shared(engine, np.zeros((len(drops), len(words)), ring), 0, 1))
    elif (limits or any(drops)) and (found := await counted_borrows(engine, words, tests, ring)) is not None:
        on = CountedSwitch(Shared(engine, _with_spans(engine, found, limits, spans, np.subtract), 0, 1))
    else:
        found = _with_spans(engine, await borrows(engine, words, tests), limits, spans, np.bitwise_xor)
        on = await switch(Bits(engine, found), ring)
    floors = []
    if drops:
        shifts = np.array(drops, WIDE)[:, None]
        highs = await engine.deal(lambda: words >> shifts, (len(drops), len(words)), sums(ring))
        top = None
        if (extended := size_of(ring) - (w - max(drops))) > 0:
            top = await engine.deal(lambda: words >> w - 1, words.shape, sums(ring, bytes_for(extended)))
        if not engine.deals:
            highs = -(highs + on[: len(drops)].number().share)
            if top is not None:
                highs += top * ((1 - (words >> w - 1)) << w - shifts).astype(ring, copy=False)
            if engine.leads:
                highs += ((words >> shifts) - (offset >> shifts)).astype(ring, copy=False)
        floors = list(highs)
    return floors, on[len(drops) :]


def _with_spans(
    engine: Engine, found: Array, limits: list[int], spans: list[tuple[int, int]], minus: np.ufunc
) -> Array:
    """Turn the last rows, for the `limits`, to one for each span. A limit that needed no test is beyond every value."""
    if not spans:
        return found
    kept = len(found) - len(limits)
    rows = {limit: row for row, limit in enumerate(limits, kept)}
    beyond = np.broadcast_to(np.array([[0], [engine.leads]], found.dtype), (2, found.shape[1]))
    under = np.vstack([found, beyond])[
        [[rows.get(limit, len(found) + (limit > 0)) for limit in span] for span in spans]
    ]
    return np.vstack([found[:kept], minus(under[:, 1], under[:, 0])])


def half_step(x: Shared, bits: int) -> float:
    """Return the nudge that makes rounding down to `bits` go to the nearest. Halves go up."""
    return math.ldexp(0.5, -bits) if bits < x.bits else 0


async def truncate(x: Shared, bits: int, ring: Ring | None = None, *, nudge: float = 0) -> Shared:
    """Return x rounded down to `bits` fractional bits, exactly, in `ring`."""
    ring = ring or x.ring
    if bits >= x.bits and ring.itemsize <= x.ring.itemsize:
        return x.narrowed(ring).padded(bits)
    return (await floors_of(x, [bits], ring, nudge=nudge))[0][0]


async def rounded(x: Shared, bits: int, ring: Ring | None = None) -> Shared:
    """Return x to the nearest multiple of 2^−`bits`."""
    if x.bound < half_step(x, bits):  # the half itself might not fit beside so many fractional bits
        return Shared(x.engine, np.zeros(x.shape, ring or x.ring), bits, math.ldexp(1, -bits))
    result = await truncate(x, bits, ring, nudge=half_step(x, bits))
    return result.within(
        math.ldexp(math.ceil(math.ldexp(x.bound, bits)), -bits), because="rounding passes no step of its grid"
    )


async def absolute(x: Shared, bits: int) -> Shared:
    """Return |x|, after rounding x to `bits`."""
    [near], sign = await floors_of(x, [bits], x.ring, ranges=[(-math.inf, 0)], nudge=half_step(x, bits))
    return (near - (await sign[0].times(near)) * 2).within(near.bound, because="only signs change")


async def shortened(x: Shared, width: int) -> Shared:
    """Return x with as many fractional bits as fit in `width` bits."""
    return await rounded(x, x.bits - max(x.width + 1 - width, 0)) if x.width > width else x


async def total(x: Shared, axis: int | None = None) -> Shared:
    """Sum, after dropping any bits for which the sum has no room."""
    terms = x.share.size if axis is None else x.shape[axis]
    return (await shortened(x, size_of(x.ring) - SPARE_BITS - 1 - terms.bit_length())).sum(axis)


async def clamp(x: Factor, low: float, high: float, *, bits: int | None = None) -> Shared:
    """Return x to the nearest multiple of 2^−`bits`, if given, and held between `low` and `high`, rounded alike."""
    value = value_of(x)
    bits = value.bits if bits is None else bits
    if low <= -value.bound and value.bound <= high:
        return await rounded(value, bits)
    kept = min(bits, value.bits)
    low, high = (math.ldexp(round(math.ldexp(edge, kept)), -kept) for edge in (low, high))
    ranges = (low, high), (high, math.inf)
    if kept < value.bits:
        [x], on = await floors_of(x, [kept], value.ring, ranges=ranges, nudge=half_step(value, kept))
    else:
        _, on = await floors_of(x := await masked(x), [], value.ring, ranges=ranges)
    inside, over = on[0].number(), on[1].number()
    edges = over.times(high, kept) + (1 - inside - over).times(low, kept)
    return (await on[0].times(x) + edges).within(max(abs(low), abs(high)), because="it is clamped").padded(bits)
