"""Public tables read at shared places. The place is opened under a mask whose one-hot row is dealt."""

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import BITS, Engine, sums
from colonnade_common.shares.ring import BYTE, Ring
from colonnade_common.shares.values import Bits, Shared


async def look_up(at: Shared, table: Array) -> Array:
    """Return shares of `table[:, place]`. The places are `at`'s words modulo the table's length, a divisor of 256."""
    engine, place = at.engine, at.share.astype(BYTE, copy=False)
    if engine.plain:
        return table[:, place & table.shape[1] - 1]
    public, hot = await _open_place(engine, place, table.shape[1], table.dtype)
    if engine.deals:
        return np.zeros((len(table), *place.shape), table.dtype)
    return kernels.rotated_lookup(hot, public, table).reshape(len(table), *place.shape)


async def one_hot(at: Shared, size: int, ring: Ring) -> Shared:
    """Return `at`'s shape × `size`: 1 at each word modulo `size`, a divisor of 256, and 0 elsewhere."""
    engine, place = at.engine, at.share.astype(BYTE, copy=False)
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


async def below_each(at: Shared, size: int) -> Bits:
    """Return `at`'s shape × `size`: whether each word, modulo `size`, is less than 0, 1, 2 and so on."""
    engine, place, steps = at.engine, at.share.astype(BYTE, copy=False).ravel(), np.arange(size).astype(BYTE)
    if engine.plain:
        return Bits(engine, ((place & size - 1)[:, None] < steps).view(BYTE)).reshape(*at.shape, size)
    mask = engine.random(place.shape, sums(BYTE))
    public = await engine.exchange(place - mask, sums(BYTE))
    hot = await engine.deal(lambda: ((mask & size - 1)[:, None] == steps).view(BYTE), (len(mask), size), BITS)
    if not engine.deals:
        hot = np.take_along_axis(hot, steps - public[:, None] & size - 1, axis=1)
        hot = np.bitwise_xor.accumulate(hot, axis=1) ^ hot
    return Bits(engine, hot).reshape(*at.shape, size)
