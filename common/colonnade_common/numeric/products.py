"""Products of shared values, by Beaver's method: open each factor under a mask, and deal the masks' product."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import comb

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares import kernels
from colonnade_common.shares.engine import BITS, Engine, Form, Shape, sums
from colonnade_common.shares.ring import WIDE, Ring
from colonnade_common.shares.values import Arranged, Bits, Shared, concatenate


@dataclass(frozen=True, slots=True, eq=False)
class Masked(Arranged):
    """A value x whose sum with a mask r is public. Any number of products and comparisons can use it.

    Using it again opens nothing more, and whatever is dealt for each use is shared afresh.
    """

    value: Shared
    public: Array  # x + r
    mask: Array  # this party's share of r; all of r at the dealer

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    def arranged(self, move: Callable[[Array], Array]) -> "Masked":
        return Masked(self.value.arranged(move), move(self.public), move(self.mask))

    def __sub__(self, other: "Masked") -> "Masked":
        if self.value.bits != other.value.bits:
            raise TypeError("These shares have different fractional bits.")
        return Masked(self.value - other.value, self.public - other.public, self.mask - other.mask)

    def within(self, bound: float, *, because: str) -> "Masked":
        return Masked(self.value.within(bound, because=because), self.public, self.mask)

    def joined(self, other: "Masked", axis: int = 0) -> "Masked":
        if self.value.bits != other.value.bits:
            raise TypeError("These shares have different fractional bits.")
        public, mask = np.concatenate([self.public, other.public], axis), np.concatenate([self.mask, other.mask], axis)
        return Masked(concatenate([self.value, other.value], axis), public, mask)


Factor = Shared | Masked


def value_of(x: Factor) -> Shared:
    return x.value if isinstance(x, Masked) else x


async def masked(x: Factor) -> Masked:
    if isinstance(x, Masked):
        return x
    if x.engine.plain:
        return Masked(x, x.share, x.share)
    form = sums(x.ring)
    mask = x.engine.random(x.shape, form)
    return Masked(x, await x.engine.exchange(mask if x.engine.deals else x.share + mask, form), mask)


async def multiply(x: Factor, y: Factor) -> Shared:
    """Multiply cell by cell, with broadcasting. The fractional bits add up."""
    return await _bilinear(x, y, np.multiply, np.broadcast_shapes(x.shape, y.shape), terms=1)


async def square(x: Factor) -> Shared:
    x = await masked(x)
    return await multiply(x, x)


async def dot(x: Factor, y: Factor, axis: int) -> Shared:
    """Multiply cell by cell and sum along `axis`, which deals only the sums."""
    shape = list(np.broadcast_shapes(x.shape, y.shape))
    terms = shape.pop(axis)

    def summed(first: Array, second: Array) -> Array:
        return np.atleast_1d((first * second).sum(axis, first.dtype))

    return await _bilinear(x, y, summed, tuple(shape) or (1,), terms=terms)


async def matmul(x: Factor, y: Factor) -> Shared:
    return await _bilinear(x, y, kernels.matmul, (x.shape[0], y.shape[1]), terms=x.shape[1])


async def _bilinear(
    x: Factor, y: Factor, product: Callable[[Array, Array], Array], shape: tuple[int, ...], *, terms: int
) -> Shared:
    """With X = x + r and Y = y + s public, xy = Xy − rY + rs."""
    first, second = value_of(x), value_of(y)
    engine = first.engine
    if first.ring != second.ring:
        raise TypeError("These shares are in different rings.")
    if engine.plain:
        share = product(first.share, second.share)
    else:
        if isinstance(x, Masked) or isinstance(y, Masked):
            a, b = await masked(x), await masked(y)
        else:
            a, b = await engine.together(masked(x), masked(y))
        share = await engine.deal(lambda: product(a.mask, b.mask), shape, sums(first.ring))
        if not engine.deals:
            share = share + product(a.public, second.share)
            share -= product(a.mask, b.public)
    return Shared(engine, share, first.bits + second.bits, first.bound * second.bound * terms)


async def powers(x: Factor, degree: int) -> list[Shared]:
    """Return x, x², …, by the binomial expansion of (X − r)^k with r's powers dealt."""
    x = await masked(x)
    value, engine = x.value, x.value.engine
    results, of_mask, of_public = [value], [x.mask], [x.public]
    for k in range(2, degree + 1):
        if engine.plain:
            share = results[-1].share * value.share
        else:
            of_mask.append(share := await engine.deal(lambda k=k: x.mask**k, x.shape, sums(value.ring)))  # type: ignore[misc]
            if not engine.deals:
                of_public.append(of_public[-1] * x.public)
                share = of_public[-1] if engine.leads else np.zeros_like(share)
                for j in range(1, k + 1):
                    term = of_mask[j - 1] * comb(k, j) * (of_public[k - j - 1] if j < k else 1)
                    share = share - term if j % 2 else share + term
        results.append(Shared(engine, share, k * value.bits, results[-1].bound * value.bound))
    return results


async def modulo_two(
    engine: Engine, times: Callable[[Array, Array], Array], x: Array, y: Array, shape: Shape, form: Form = BITS
) -> Array:
    """Return XOR shares of a product that is linear in each factor. `form` is that of y and of the result."""
    if engine.plain:
        return times(x, y)
    r, s = engine.random(x.shape, BITS), engine.random(y.shape, form)
    first, second = await engine.together(engine.exchange(x ^ r, BITS), engine.exchange(y ^ s, form))
    share = await engine.deal(lambda: times(r, s), shape, form)
    return share if engine.deals else share ^ times(first, y) ^ times(r, second)


async def both(x: Bits, y: Bits) -> Bits:
    """Return x AND y, with broadcasting."""
    shape = np.broadcast_shapes(x.shape, y.shape)
    return Bits(x.engine, await modulo_two(x.engine, np.bitwise_and, x.share, y.share, shape))


class Switch(Arranged):
    """Shared bits that can be counted, and can turn shared numbers on and off."""

    @abstractmethod
    def __invert__(self) -> "Switch": ...

    @abstractmethod
    def number(self) -> Shared:
        """Return the bits as the numbers 0 and 1."""

    @abstractmethod
    async def times(self, x: Factor) -> Shared:
        """Return x where the bit is set, and 0 elsewhere."""


@dataclass(frozen=True, slots=True, eq=False)
class CountedSwitch(Switch):
    """Bits that came as numbers, a round sooner than an `OpenedSwitch`. So each product takes a round."""

    numbers: Shared

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    def arranged(self, move: Callable[[Array], Array]) -> "CountedSwitch":
        return CountedSwitch(self.numbers.arranged(move))

    def __invert__(self) -> "CountedSwitch":
        return CountedSwitch((1 - self.numbers).within(1, because="it is a bit"))

    def number(self) -> Shared:
        return self.numbers

    async def times(self, x: Factor) -> Shared:
        return await multiply(self.numbers.narrowed(value_of(x).ring), x)


@dataclass(frozen=True, slots=True, eq=False)
class OpenedSwitch(Switch):
    """A bit b whose XOR with a random bit ρ is public, with ρ dealt as a number. Then b = p + (1 − 2p)ρ."""

    engine: Engine
    public: Array  # p
    mask: Array  # this party's additive share of ρ; ρ itself at the dealer

    @property
    def shape(self) -> tuple[int, ...]:
        return self.public.shape

    def arranged(self, move: Callable[[Array], Array]) -> "OpenedSwitch":
        return OpenedSwitch(self.engine, move(self.public), move(self.mask))

    def __invert__(self) -> "OpenedSwitch":
        return OpenedSwitch(self.engine, self.public ^ 1, self.mask)

    def number(self) -> Shared:
        if self.engine.deals:
            return Shared(self.engine, np.zeros_like(self.mask), 0, 1)
        if self.engine.plain:
            return Shared(self.engine, self.public.astype(self.mask.dtype), 0, 1)
        return Shared(self.engine, self.mask + self.public * (self.engine.leads - 2 * self.mask), 0, 1)

    async def times(self, x: Factor) -> Shared:
        """bx = px + (1 − 2p)(ρX − ρr). A `Masked` x takes no round."""
        engine, x = self.engine, await masked(x)
        ring, shape = x.value.ring, np.broadcast_shapes(self.shape, x.shape)
        if engine.plain:
            return Shared(engine, self.public * x.value.share, x.value.bits, x.value.bound)
        if ring.itemsize > self.mask.itemsize:
            raise TypeError("This switch is in too small a ring.")
        mask = self.mask.astype(ring, copy=False)
        share = await engine.deal(lambda: mask * x.mask, shape, sums(ring))
        if not engine.deals:
            share = mask * x.public - share
            share += self.public * (x.value.share - 2 * share)
        return Shared(engine, share, x.value.bits, x.value.bound)


async def switch(bits: Bits, ring: Ring = WIDE) -> Switch:
    engine = bits.engine
    if engine.plain:
        return OpenedSwitch(engine, bits.share, np.broadcast_to(ring.type(0), bits.shape))
    mask = engine.random(bits.shape, BITS)
    public = await engine.exchange(bits.share ^ mask, BITS)
    share = await engine.deal(lambda: mask, bits.shape, sums(ring))
    return OpenedSwitch(engine, public, mask.astype(ring) if engine.deals else share)


async def number(bits: Bits, ring: Ring = WIDE) -> Shared:
    return (await switch(bits, ring)).number()


async def where(bits: Bits, x: Factor) -> Shared:
    """Return x where the bit is set, and 0 elsewhere, in one round."""
    on, x = await bits.engine.together(switch(bits, value_of(x).ring), masked(x))
    return await on.times(x)
