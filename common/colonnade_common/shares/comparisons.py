"""Exact comparison and truncation.

Both open c = x + r, and then compare the public c with the dealer's r, four bits at a time. For each digit of r the
dealer shares a one-hot word, so any function of that digit and of public values is the parity of some of its bits.
Gates then combine four digits at a time, so 16 bits take one round, and 64 take two.

A *state* is a byte about four digits: bits 0 to 3 say where c's digit is less than r's, and bits 4 to 7 where they are
equal. A gate opens a state under a uniform byte, whose products of bits are dealt.
"""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import Engine, sums, xors
from colonnade_common.shares.products import Factor, Masked, masked, number, switch, value_of
from colonnade_common.shares.ring import BYTE, SPARE_BITS, WIDE, Ring, bytes_for, encode, signed, size_of
from colonnade_common.shares.values import Bits, Shared, stack

_ONE_HOT, _PRODUCTS = xors(np.dtype("<u2")), xors(np.dtype("<u4"))

# A gate's two outputs, as sums modulo 2 of products of a state's bits. The highest unequal digit decides.
_LESS = (0b0000_1000, 0b1000_0100, 0b1100_0010, 0b1110_0001)
_EQUAL = (0b1111_0000,)
_MONOMIALS = sorted({part for term in _LESS + _EQUAL for part in range(256) if part & term == part})  # 31 of them


@cache
def _gate_tables() -> tuple[Array, Array]:
    """Return the monomials of each mask, and for each masked state those that sum to either output."""
    bytes_ = np.arange(256)
    monomials, selectors = np.zeros(256, np.uint32), np.zeros((256, 2), np.uint32)
    for place, part in enumerate(_MONOMIALS):
        monomials[bytes_ & part == part] |= 1 << place
        for output, terms in enumerate((_LESS, _EQUAL)):
            for rest in (term & ~part for term in terms if term & part == part):
                selectors[bytes_ & rest == rest, output] ^= 1 << place
    return monomials, selectors


@cache
def _digit_selectors(bits: int, *, sign: bool) -> Array:
    """Return digits × c's digit × (less, equal): the digits of r for which each holds, as a 16-bit set.

    With `sign`, the top digit makes the result the top bit of c − r: that of the digits' difference,
    flipped if a borrow from below passes through its three low bits.
    """
    c, r = np.arange(16)[:, None], np.arange(16)
    top = 1 << (bits - 1) % 4 + 1
    last = ((c - r) % 16 >= 8, (c - r) % 8 == 0) if sign else (c % top < r % top, c % top == r % top)
    holds = np.array([*[(c < r, c == r)] * ((bits - 1) // 4), last])
    return np.ascontiguousarray((holds @ (1 << r)).transpose(0, 2, 1), np.uint16)


def _padding(engine: Engine, digits: int) -> int:
    """Digits beyond the last are equal."""
    return 0xF0 & 0xF0 << digits % 4 if engine.leads and digits % 4 else 0


async def _combine(engine: Engine, states: Array, digits: int) -> Array:
    """Reduce the states of `digits` digits (cells × bytes) to that of one."""
    monomials, selectors = _gate_tables()
    while digits > 1:
        mask = engine.random(states.shape, xors(BYTE))
        public = await engine.exchange(states ^ mask, xors(BYTE))
        dealt = await engine.deal(lambda mask=mask: monomials.take(mask), states.shape, _PRODUCTS)  # type: ignore[misc]
        digits = states.shape[1]
        if engine.deals:
            states = np.zeros((len(states), -(-digits // 4)), BYTE)
        else:
            states = kernels.gate_states(public, dealt, selectors, _padding(engine, digits))
    return states[:, 0]


@dataclass(frozen=True)
class Digits:
    """The low bits of c = x + r, ready to be compared with r's. Bits that were not opened are arbitrary."""

    engine: Engine
    public: Array  # c
    mask: Array  # all of r, at the dealer
    hot: Array

    @classmethod
    async def of(cls, x: Factor, *, opened: int, compared: int) -> "Digits":
        """Open the low `opened` bits, unless x is masked already, and deal for the low `compared` ones."""
        engine = value_of(x).engine
        if isinstance(x, Masked):
            public, mask = x.public, x.mask
        else:
            form = sums(x.ring, bytes_for(opened))
            mask = engine.random(x.shape, form)
            public = await engine.exchange(x.share + mask, form)
        digits = -(-compared // 4)

        def one_hot() -> Array:
            return kernels.one_hot_digits(mask.ravel().astype(WIDE, copy=False), digits)

        hot = await engine.deal(one_hot, (mask.size, digits), _ONE_HOT)
        return cls(engine, public.astype(WIDE, copy=False), mask.astype(WIDE, copy=False), hot)

    async def borrow(self, bits: int) -> Bits:
        """Return whether c < r in their low `bits`."""
        return (await self._compare(np.zeros(1, WIDE), _digit_selectors(bits, sign=False))).reshape(*self.mask.shape)

    async def negative(self, offsets: Array, bits: int) -> Bits:
        """Return, for each offset, bit `bits` − 1 of x − offset. `bits` is a multiple of 4."""
        return await self._compare(offsets, _digit_selectors(bits, sign=True))

    async def _compare(self, offsets: Array, selectors: Array) -> Bits:
        engine, digits = self.engine, len(selectors)
        if engine.deals:
            states = np.zeros((len(offsets) * self.mask.size, -(-digits // 4)), BYTE)
        else:
            states = kernels.digit_states(self.public.ravel(), offsets, self.hot, selectors, _padding(engine, digits))
        return Bits(engine, (await _combine(engine, states, digits) & 1).reshape(len(offsets), *self.mask.shape))


async def below(x: Factor, thresholds: Sequence[float]) -> Bits:
    """Return thresholds × x's shape: whether x is less than each public threshold. One opening serves them all."""
    value = value_of(x).checked()
    # x < θ is x < ⌈θ⌉, and beyond x's bound every threshold is alike.
    edge = 2.0**value.width
    offsets = encode(np.clip(np.ceil(np.ldexp(thresholds, value.bits)), -edge, edge), 0)
    if value.engine.plain:
        limits = signed(offsets).reshape(-1, *[1] * len(value.shape))
        return Bits(value.engine, (signed(value.share) < limits).view(BYTE))
    bits = 4 * math.ceil((value.width + 1 + bool(offsets.any())) / 4)
    return await (await Digits.of(x, opened=bits, compared=bits)).negative(offsets, bits)


async def negative(x: Factor) -> Bits:
    return (await below(x, [0])).reshape(*x.shape)


async def all_of(bits: Bits) -> Bits:
    """Return the AND along the last axis, by the gates' "equal" output."""
    engine, (*shape, count) = bits.engine, bits.shape
    if engine.plain:
        return Bits(engine, np.atleast_1d(bits.share.all(axis=-1)).view(BYTE))
    padded = np.zeros((math.prod(shape), -(-count // 4) * 4), BYTE)
    padded[:, :count] = bits.share.reshape(-1, count)
    states = padded[:, 0::4] << 4 | padded[:, 1::4] << 5 | padded[:, 2::4] << 6 | padded[:, 3::4] << 7
    states[:, -1] ^= _padding(engine, count)
    return Bits(engine, (await _combine(engine, states, count) >> 4 & 1).reshape(shape or [1]))


async def truncate(x: Shared, bits: int, ring: Ring | None = None) -> Shared:
    """Return x rounded down to `bits` fractional bits, exactly, in `ring`.

    Add an offset, so that 0 < y < 2^(w − 1), and open c = y + r modulo 2^w. The sum wrapped around just when r's top
    bit is set and c's is not. So ⌊y / 2^f⌋ = ⌊c / 2^f⌋ − ⌊r / 2^f⌋ − borrow + wrapped × 2^(w − f).
    """
    engine, ring = x.engine, ring or x.ring
    if bits >= x.bits and ring.itemsize <= x.ring.itemsize:
        return x.narrowed(ring).padded(bits)
    # Dropping more bits than a value has leaves its sign, as does dropping just those.
    dropped = min(max(x.bits - bits, 0), x.checked().width)
    kept = min(bits, x.bits)
    bound = math.ldexp(math.ceil(math.ldexp(x.bound, kept)), -kept)
    if engine.plain:
        await asyncio.sleep(0)  # every loop of every model comes here, and with no peer nothing else lets a signal in
        return Shared(engine, (signed(x.share) >> dropped).astype(ring), kept, bound).padded(bits)
    w = 8 * bytes_for(x.width + SPARE_BITS)
    offset, low = 1 << w - 2, (1 << w) - 1
    y = Shared(engine, x.share + offset, 0, 0) if engine.leads else x
    digits = await Digits.of(y, opened=w, compared=dropped)
    c, r = digits.public & low, digits.mask & low
    share = -await engine.deal(lambda: r >> dropped, x.shape, sums(ring))
    if (extended := size_of(ring) - (w - dropped)) > 0:
        top = await engine.deal(lambda: r >> w - 1, x.shape, sums(ring, bytes_for(extended)))
        if not engine.deals:
            share += top * ((1 - (c >> w - 1)) << w - dropped).astype(ring, copy=False)
    if dropped:
        share -= (await number(await digits.borrow(dropped), ring)).share
    if engine.leads:
        share += ((c >> dropped) - (offset >> dropped)).astype(ring, copy=False)
    return Shared(engine, share, kept, bound).padded(bits)


async def rounded(x: Shared, bits: int, ring: Ring | None = None) -> Shared:
    """Return x to the nearest multiple of 2^−`bits`. Halves go up."""
    result = await truncate(x + math.ldexp(0.5, -bits) if bits < x.bits else x, bits, ring)
    return result.within(math.ldexp(math.ceil(math.ldexp(x.bound, bits)), -bits))


async def shortened(x: Shared, width: int) -> Shared:
    """Return x with as many fractional bits as fit in `width` bits."""
    return await rounded(x, x.bits - max(x.width + 1 - width, 0)) if x.width > width else x


async def total(x: Shared, axis: int | None = None) -> Shared:
    """Sum, after dropping any bits for which the sum has no room."""
    terms = x.share.size if axis is None else x.shape[axis]
    return (await shortened(x, size_of(x.ring) - SPARE_BITS - 1 - terms.bit_length())).sum(axis)


async def clamp(x: Factor, low: float, high: float) -> Shared:
    """Return x held between `low` and `high`, which are rounded to its bits."""
    value = value_of(x)
    if low <= -value.bound and value.bound <= high:
        return value
    x = await masked(x)
    bits = x.value.bits
    low, high = np.ldexp(np.rint(np.ldexp([low, high], bits)), -bits).tolist()
    under = await below(x, [low, high])
    on = await switch(stack([under[0] ^ under[1], ~under[1]]), x.value.ring)
    inside, over = on[0].reshape(*x.shape), on[1].reshape(*x.shape)
    edges = over.number().times(high, bits) + (1 - inside.number() - over.number()).times(low, bits)
    return (await inside.times(x) + edges).within(max(abs(low), abs(high)))
