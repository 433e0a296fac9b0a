"""Arrays on shares, and what each party can do to them by itself."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from colonnade_common.arrays import Array
from colonnade_common.shares.ring import NARROW, SPARE_BITS, Ring, RingOverflowError, encode, on_grid, signed, size_of

if TYPE_CHECKING:
    from colonnade_common.shares.engine import Engine


class Arranged(ABC):
    """Cells can be picked and moved about in public."""

    __array_ufunc__ = None  # so that NumPy leaves `array + shared` to us

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def arranged(self, move: Callable[[Array], Array]) -> Self:
        """`move` may pick, repeat and reorder cells, and nothing else."""

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Self:
        # NumPy warns when a scalar wraps around, so a single cell stays an array.
        return self.arranged(lambda words: np.atleast_1d(words[key]))

    def reshape(self, *shape: int) -> Self:
        return self.arranged(lambda words: words.reshape(shape))

    def broadcast(self, *shape: int) -> Self:
        return self.arranged(lambda words: np.broadcast_to(words, shape))

    def transpose(self, *axes: int) -> Self:
        return self.arranged(lambda words: words.transpose(*axes))

    @property
    def T(self) -> Self:
        return self.transpose()


@dataclass(frozen=True, slots=True, eq=False)
class Shared(Arranged):
    """Real numbers with `bits` fractional bits, as additive shares. None is further from zero than `bound`.

    Sums and products are right modulo the ring's size whatever their bound. So the bound is checked where a value is
    read as a whole number: when it is truncated, compared or opened. The dealer's shares are all zero.
    """

    engine: "Engine"
    share: Array
    bits: int
    bound: float

    @property
    def shape(self) -> tuple[int, ...]:
        return self.share.shape

    @property
    def ring(self) -> Ring:
        return self.share.dtype

    @property
    def width(self) -> int:
        """The least w for which every word lies strictly between −2^w and 2^w."""
        return int(math.ldexp(self.bound, self.bits)).bit_length()

    def checked(self) -> Self:
        if self.width > size_of(self.ring) - SPARE_BITS:
            raise RingOverflowError(
                f"this job cannot be computed exactly: a value could need {self.width} bits, and shares have room for "
                f"{size_of(self.ring) - SPARE_BITS}. Use fewer rows or columns, or less extreme settings."
            )
        return self._verified()

    def within(self, bound: float, *, because: str) -> "Shared":
        """Claim a tighter bound. The plain role tests every claim, and quotes the reason of a false one."""
        return self.with_bound(min(bound, self.bound), because=because)

    def with_bound(self, bound: float, *, because: str) -> "Shared":
        """Claim this very bound, even if it is looser, so that what follows does not depend on its history."""
        return Shared(self.engine, self.share, self.bits, bound)._verified(because)

    def _verified(self, because: str = "") -> Self:
        if self.engine.plain and self.share.size:
            words = signed(self.share)
            if max(int(words.max()), -int(words.min())) > math.ldexp(self.bound, self.bits):
                reason = f" ({because})" if because else ""
                raise RingOverflowError(
                    f"a value passed its bound of {self.bound:g}{reason}, which is a bug in Colonnade."
                )
        return self

    def arranged(self, move: Callable[[Array], Array]) -> "Shared":
        return Shared(self.engine, move(self.share), self.bits, self.bound)

    def scaled(self, power: int) -> "Shared":
        """Multiply by 2^`power`, by moving the point."""
        return Shared(self.engine, self.share, self.bits - power, math.ldexp(self.bound, power))

    @property
    def words(self) -> "Shared":
        """The same shares as whole numbers, for values with different fractional bits that go through one operation."""
        return self.scaled(self.bits)

    def padded(self, bits: int) -> "Shared":
        """Return the same numbers with at least `bits` fractional bits."""
        if bits <= self.bits:
            return self
        return Shared(self.engine, self.share << (bits - self.bits), bits, self.bound)

    def narrowed(self, ring: Ring = NARROW) -> "Shared":
        if ring.itemsize > self.ring.itemsize:
            raise TypeError("Only `truncate` can move shares to a larger ring.")
        return Shared(self.engine, self.share.astype(ring, copy=False), self.bits, self.bound)

    def times(self, factors: ArrayLike, bits: int) -> "Shared":
        """Multiply by public `factors`, rounded to `bits`, but never to 0. Every party must get the very same ones."""
        words, largest = _public(factors, bits, self.ring)
        if np.count_nonzero(on_grid(factors, bits)) != np.count_nonzero(factors):
            raise ValueError(
                f"A factor would round to 0 at {bits} fractional bits. Take more, or round it by `on_grid`."
            )
        return Shared(self.engine, self.share * words, self.bits + bits, self.bound * largest)

    def __mul__(self, factors: int | Array) -> "Shared":
        """Multiply by public whole numbers."""
        if not isinstance(factors, int) and np.any(factors % 1):
            raise TypeError("`*` takes whole numbers. For other factors, call `times` with their fractional bits.")
        return self.times(factors, 0)

    def __neg__(self) -> "Shared":
        return Shared(self.engine, -self.share, self.bits, self.bound)

    def __add__(self, other: "Shared | ArrayLike") -> "Shared":
        if isinstance(other, Shared):
            first, second = _alike([self, other])
            return Shared(self.engine, first.share + second.share, first.bits, self.bound + other.bound)
        words, largest = _public(other, self.bits, self.ring)
        if self.engine.leads:
            share = self.share + words
        else:
            share = self.share + np.zeros_like(words) if words.ndim else self.share
        return Shared(self.engine, share, self.bits, self.bound + largest)

    def __sub__(self, other: "Shared | ArrayLike") -> "Shared":
        if isinstance(other, Shared):
            first, second = _alike([self, other])
            return Shared(self.engine, first.share - second.share, first.bits, self.bound + other.bound)
        return self + (-other if isinstance(other, int | float) else -np.asarray(other, np.float64))

    def __rsub__(self, other: float) -> "Shared":
        return -self + other

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> "Shared":
        total = np.atleast_1d(self.share.sum(axis, self.ring, keepdims=keepdims))
        return Shared(self.engine, total, self.bits, self.bound * (self.share.size // max(total.size, 1)))

    def cumsum(self, axis: int) -> "Shared":
        return Shared(self.engine, self.share.cumsum(axis, self.ring), self.bits, self.bound * self.shape[axis])


@dataclass(frozen=True, slots=True, eq=False)
class Bits(Arranged):
    """Bits as XOR shares, one to a byte. They travel packed."""

    engine: "Engine"
    share: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.share.shape

    def arranged(self, move: Callable[[Array], Array]) -> "Bits":
        return Bits(self.engine, move(self.share))

    def __xor__(self, other: "Bits") -> "Bits":
        return Bits(self.engine, self.share ^ other.share)

    def __invert__(self) -> "Bits":
        return Bits(self.engine, self.share ^ 1) if self.engine.leads else self

    def __and__(self, public: Array) -> "Bits":
        return Bits(self.engine, self.share & public)

    def parity(self, axis: int) -> "Bits":
        return Bits(self.engine, np.atleast_1d(np.bitwise_xor.reduce(self.share, axis)))


Joinable = TypeVar("Joinable", Shared, Bits)


def concatenate(parts: Sequence[Joinable], axis: int = 0) -> Joinable:
    return _joined(parts, lambda shares: np.concatenate(shares, axis))


def stack(parts: Sequence[Joinable], axis: int = 0) -> Joinable:
    return _joined(parts, lambda shares: np.stack(shares, axis))


def _joined(parts: Sequence[Joinable], join: Callable[[list[Array]], Array]) -> Joinable:
    first = parts[0]
    if isinstance(first, Bits):
        return Bits(first.engine, join([part.share for part in parts]))
    alike = _alike(parts)
    bound = max(part.bound for part in alike)
    return Shared(first.engine, join([part.share for part in alike]), alike[0].bits, bound)


def _alike(parts: Sequence[Shared]) -> list[Shared]:
    ring, bits = parts[0].share.dtype, parts[0].bits
    for part in parts:
        if part.share.dtype != ring:
            raise TypeError("These shares are in different rings.")
        bits = max(bits, part.bits)
    return [part.padded(bits) for part in parts]


def _public(values: ArrayLike, bits: int, ring: Ring) -> tuple[Array, float]:
    """Return public `values` as words, and the largest of them."""
    return _public_number(values, bits, ring) if isinstance(values, int | float) else _encoded(values, bits, ring)


def _encoded(values: ArrayLike, bits: int, ring: Ring) -> tuple[Array, float]:
    words = encode(values, bits)
    return words.astype(ring), math.ldexp(float(np.abs(signed(words)).max(initial=0)), -bits)


_public_number = lru_cache(4096)(_encoded)
