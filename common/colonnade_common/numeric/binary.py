"""Numbers as their binary digits. Choosing among those costs a bit for each choice, and not a word."""

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.numeric.borrows import borrows
from colonnade_common.numeric.comparisons import under_mask
from colonnade_common.numeric.products import modulo_two
from colonnade_common.numeric.wide_gates import Test
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import BITS, Form, sums, xors
from colonnade_common.shares.ring import BYTE, WIDE, Ring, bytes_for
from colonnade_common.shares.values import Bits, Shared


def digits_of(words: Array, count: int) -> Array:
    """Return the low `count` bits of each word along a new last axis, the lowest first."""
    digits: Array = (words[..., None] >> np.arange(count, dtype=words.dtype) & 1).astype(BYTE)
    return digits


async def binary(x: Shared, count: int) -> Bits:
    """Return `digits_of` x's words. A bit of c − r is c's, XOR r's, XOR the borrow into it."""
    engine = x.engine
    if engine.plain:
        return Bits(engine, digits_of(x.share, count))
    words = await under_mask(x, count)
    share = await engine.deal(lambda: digits_of(words, count), (len(words), count), BITS)
    if count > 1:
        share = share ^ (await borrows(engine, words, [Test(bits) for bits in range(count)])).T
    return (Bits(engine, share) ^ engine.constant_bits(digits_of(words, count))).reshape(*x.shape, count)


async def xor_of_marked(marks: Bits, table: Bits, ring: Ring) -> Shared:
    """Return tables × rows: as a whole number, the XOR of those entries of each table that a row marks.

    `marks` is tables × entries × rows, and `table` is tables × entries × digits. Beaver's product, modulo 2, gives
    XOR shares of each result v but for the masks' own product. With a fresh z in its place, the parties open
    c = v XOR ρ, for a uniform ρ that the dealer knows. Its bits are dealt as numbers: v = c + Σ 2^j (1 − 2c_j) ρ_j.
    """
    engine, count, shape = marks.engine, table.shape[-1], (len(marks), marks.shape[2])
    words = (table.share.astype(ring) << np.arange(count, dtype=ring)).sum(-1, ring)
    if engine.plain:
        return Shared(engine, kernels.xor_marked(marks.share, words), 0, 2**count - 1)
    form = Form(ring, bytes_for(count), xor=True)
    r, s, z = engine.random(marks.shape, BITS), engine.random(words.shape, form), engine.random(shape, form)
    first, second = await engine.together(engine.exchange(marks.share ^ r, BITS), engine.exchange(words ^ s, form))
    if engine.deals:
        z = z ^ kernels.xor_marked(r, s)
    else:
        z = z ^ kernels.xor_marked(first, words) ^ kernels.xor_marked(r, second)
    public = await engine.exchange(z, form)
    share = public & (1 << count) - 1 if engine.leads else np.zeros(shape, ring)
    for byte, low in enumerate(range(0, count, 8)):
        places = np.arange(low, min(low + 8, count), dtype=ring)[:, None, None]
        # Shifted to its place, a bit loses the top bytes of its share, so those are not dealt.
        dealt = await engine.deal(
            lambda places=places: z >> places & 1,  # type: ignore[misc]
            (len(places), *shape),
            sums(ring, bytes_for(8 * (ring.itemsize - byte))),
        )
        if not engine.deals:
            share += (dealt * (1 - 2 * (public >> places & 1)) << places).sum(0, ring)
    return Shared(engine, share, 0, 2**count - 1)


async def xor_products(x: Bits, y: Bits) -> Bits:
    """Return a stack of matrix products modulo 2."""
    engine, shape = x.engine, (*x.shape[:2], y.shape[2])

    def times(left: Array, right: Array) -> Array:
        # Single precision counts exactly up to 2^24.
        product: Array = (left.astype(np.float32) @ right.astype(np.float32)).astype(np.int32).astype(BYTE) & 1
        return product

    return Bits(engine, await modulo_two(engine, times, x.share, y.share, shape))


async def chosen_columns(hot: Bits, table: Bits) -> Bits:
    """Return hot's rows × the table's: for each one-hot row, the column that it marks. The table has up to 64 rows."""
    engine, form, places = hot.engine, xors(WIDE), np.arange(len(table), dtype=WIDE)
    words = np.bitwise_or.reduce(table.share.astype(WIDE) << places[:, None], 0)[:, None]
    share = await modulo_two(engine, kernels.bit_matmul, hot.share, words, (len(hot), 1), form)
    return Bits(engine, digits_of(share[:, 0], len(table)))
