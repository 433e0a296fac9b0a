"""Diffie-Hellman blinding of IDs on ristretto255, by libsodium."""

import hashlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
import rbcl
from rbcl._sodium import lib_path

from colonnade_common.alignment.ids import chunks, in_own_order
from colonnade_common.arrays import Array, Indices

POINT_BYTES = 32
_DOMAIN = b"colonnade.v1.alignment\0"
_CHUNK = 1024

# rbcl unpacks libsodium into a temporary file at every import, and leaves it there.
with suppress(OSError):
    os.unlink(lib_path)


class Blinder:
    """A secret scalar from the operating system. Points are arrays of IDs × 32 bytes."""

    def __init__(self) -> None:
        self._scalar: bytes = rbcl.crypto_core_ristretto255_scalar_random()

    def blind(self, ids: pl.Series) -> tuple[Array, Indices]:
        """Return the IDs' blinded points, and the row behind each."""

        def point(identifier: bytes) -> bytes:
            return self._times(rbcl.crypto_core_ristretto255_from_hash(hashlib.sha512(_DOMAIN + identifier).digest()))

        parts = (chunk[start : start + _CHUNK] for chunk in chunks(ids) for start in range(0, len(chunk), _CHUNK))
        return in_own_order(ids, _on_all_cores(point, parts))

    def blind_again(self, points: Array) -> Array:
        """Raise ValueError for bytes that are no point of the group."""
        parts = (map(bytes, points[start : start + _CHUNK]) for start in range(0, len(points), _CHUNK))
        try:
            return _on_all_cores(self._times, parts)
        except RuntimeError:
            raise ValueError("bytes that are no point of the group") from None

    def _times(self, point: bytes) -> bytes:
        product: bytes = rbcl.crypto_scalarmult_ristretto255(self._scalar, point)
        return product


def _on_all_cores(function: Callable[[bytes], bytes], parts: Iterable[Iterable[bytes]]) -> Array:
    # Threads suffice, because calls into libsodium release the interpreter's lock.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        points = b"".join(pool.map(lambda part: b"".join(map(function, part)), parts))
    return np.frombuffer(points, np.uint8).reshape(-1, POINT_BYTES)
