"""Fixed-point numbers as words modulo 2⁶⁴ or 2³², and words as bytes."""

import math

import numpy as np
from numpy.typing import ArrayLike

from colonnade_common.arrays import Array, Floats
from colonnade_common.errors import DataError

WIDE, NARROW = np.dtype("<u8"), np.dtype("<u4")
BYTE = np.dtype("u1")
Ring = np.dtype[np.unsignedinteger]

# Truncation needs a sign bit, and one more to tell whether the mask wrapped around.
SPARE_BITS = 2
ROOM = 64 - SPARE_BITS


class RingOverflowError(DataError):
    """A value could leave its ring. Bounds follow from shapes and settings, so peers may read why."""

    def __init__(self, message: str, *, public: str | None = None) -> None:
        super().__init__(message, public=public or message)


def size_of(ring: Ring) -> int:
    return 8 * ring.itemsize


def ceil_log2(value: float) -> int:
    """Return the least k with `value` ≤ 2^k. Parties must agree on it, which rules out the platform's logarithm."""
    fraction, exponent = math.frexp(value)
    return exponent - (fraction == 0.5)


def on_grid(values: ArrayLike, bits: int) -> Floats:
    """Round to `bits` fractional bits, where that may leave 0."""
    return np.ldexp(np.rint(np.ldexp(np.asarray(values, np.float64), bits)), -bits)


def encode(values: ArrayLike, bits: int, ring: Ring = WIDE) -> Array:
    """Round to `bits` fractional bits."""
    scaled = np.rint(np.ldexp(np.asarray(values, np.float64), bits))
    if not np.abs(scaled).max(initial=0) < 2.0**63:
        raise RingOverflowError("a number is too large for the arithmetic on shares, or is not finite.")
    return np.asarray(scaled).astype(np.int64).view(WIDE).astype(ring, copy=False)


def signed(words: Array) -> Array:
    return words.view(f"<i{words.itemsize}")


def decode(words: Array, bits: int) -> Floats:
    return np.ldexp(signed(words).astype(np.float64), -bits)


def bytes_for(bits: int) -> int:
    """Return how many bytes of a word travel when only its low `bits` matter."""
    size = -(-bits // 8)
    return 8 if size == 7 else size


def to_bytes(words: Array, size: int) -> list[Array]:
    """Return the low `size` bytes of each word, as planes of 8, 4, 2 and 1 bytes. A size of 0 packs single bits."""
    if not size:
        return [np.packbits(words)]
    if size == words.itemsize:
        return [words.ravel().view(BYTE)]
    return [
        np.ascontiguousarray(words >> shift if shift else words, f"<u{plane}").ravel().view(BYTE)
        for plane, shift in _planes(size)
    ]


def from_bytes(data: Array, shape: tuple[int, ...], ring: Ring, size: int) -> Array:
    """Undo `to_bytes`. The result may be a read-only view of `data`."""
    count = math.prod(shape)
    if not size:
        return np.unpackbits(data, count=count).reshape(shape)
    if size == ring.itemsize:
        return data.view(ring).reshape(shape)
    (first, _), *others = _planes(size)
    words = data[: first * count].view(f"<u{first}").astype(ring, copy=False)
    for plane, shift in others:
        words |= data[shift // 8 * count :][: plane * count].view(f"<u{plane}").astype(ring) << shift
    return words.reshape(shape)


def length_of(shape: tuple[int, ...], size: int) -> int:
    return math.prod(shape) * size if size else -(-math.prod(shape) // 8)


def _planes(size: int) -> list[tuple[int, int]]:
    return [(plane, 8 * (size & -2 * plane)) for plane in (8, 4, 2, 1) if size & plane]
