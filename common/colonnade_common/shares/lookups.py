"""Public tables read at shared places. The place is opened under a mask whose one-hot row is dealt."""

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares import kernels
from colonnade_common.shares.comparisons import Digits
from colonnade_common.shares.engine import Engine, sums
from colonnade_common.shares.products import number
from colonnade_common.shares.ring import BYTE, Ring
from colonnade_common.shares.values import Bits, Shared, stack

PLACE_BITS = 8  # a table has a power of two of entries, and at most 256


async def split(x: Shared, low: int, high: int, ring: Ring) -> tuple[Shared, Array]:
    """Return bits `low` to `high` of x's words as a fraction below 1, and shares modulo 256 of the bits above them.

    A field of c − r is c's field less r's, less the borrow into it, plus the borrow out of it. That holds modulo
    the ring, so x needs no bound.
    """
    engine, field = x.engine, (1 << high - low) - 1
    if engine.plain:
        fraction, place = (x.share >> low & field).astype(ring), (x.share >> high).astype(BYTE)
    else:
        digits = await Digits.of(x, opened=min(high + PLACE_BITS, 8 * x.ring.itemsize), compared=high)
        c, r = digits.public, digits.mask
        borrows: list[Bits] = await engine.each(digits.borrow(bits) for bits in (low, high) if bits)
        *into, out = (await number(stack(borrows), ring)).share
        fraction = (out << high - low) - sum(into) - await engine.deal(lambda: r >> low & field, x.shape, sums(ring))
        place = -out.astype(BYTE) - await engine.deal(lambda: r >> high, x.shape, sums(BYTE))
        if engine.leads:
            fraction += (c >> low & field).astype(ring)
            place += (c >> high).astype(BYTE)
    return Shared(engine, fraction, high - low, 1 - 2.0 ** (low - high)), place


async def look_up(engine: Engine, place: Array, table: Array) -> Array:
    """Return shares of `table[:, place]`, where `place` is shared modulo the table's length."""
    if engine.plain:
        return table[:, place & table.shape[1] - 1]
    public, hot = await _open_place(engine, place, table.shape[1], table.dtype)
    if engine.deals:
        return np.zeros((len(table), *place.shape), table.dtype)
    return kernels.rotated_lookup(hot, public, table).reshape(len(table), *place.shape)


async def one_hot(engine: Engine, place: Array, size: int, ring: Ring) -> Shared:
    """Return `place`'s shape × `size`: 1 at each place, which is shared modulo `size`, and 0 elsewhere."""
    if engine.plain:
        return Shared(engine, ((place & size - 1)[..., None] == np.arange(size)).astype(ring), 0, 1)
    public, hot = await _open_place(engine, place, size, ring)
    if not engine.deals:
        hot = np.take_along_axis(hot, (np.arange(size) - public[:, None]) % size, axis=1)
    return Shared(engine, hot.reshape(*place.shape, size), 0, 1)


async def _open_place(engine: Engine, place: Array, size: int, ring: Ring) -> tuple[Array, Array]:
    """Return place − m, and shares of the one-hot row of m."""
    mask = engine.random((place.size,), sums(BYTE))
    public = await engine.exchange(place.ravel() - mask, sums(BYTE))

    def rows() -> Array:
        hot = np.zeros((len(mask), size), BYTE)
        hot[np.arange(len(mask)), mask & size - 1] = 1
        return hot

    return public, await engine.deal(rows, (len(mask), size), sums(ring))
