"""Diffie-Hellman blinding of IDs in the prime-order group of Curve25519, by libsodium."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import polars as pl
from nacl import bindings as sodium

from colonnade_common.alignment.ids import chunks, in_own_order
from colonnade_common.arrays import Array, Indices

POINT_BYTES = 32
_DOMAIN = b"colonnade.v1.alignment\0"
_CHUNK = 1024


class Blinder:
    """A secret scalar from the operating system. Points are arrays of IDs × 32 bytes."""

    def __init__(self) -> None:
        self._scalar = secrets.token_bytes(sodium.crypto_scalarmult_SCALARBYTES)

    def blind(self, ids: pl.Series) -> tuple[Array, Indices]:
        """Return the IDs' blinded points, and the row behind each."""
        parts = (chunk[start : start + _CHUNK] for chunk in chunks(ids) for start in range(0, len(chunk), _CHUNK))
        return in_own_order(ids, _on_all_cores(lambda identifier: self._times(_point_of(identifier)), parts))

    def blind_again(self, points: Array) -> Array:
        """Raise ValueError for a point of small order, or bytes that X25519 never writes. Its twist is safe."""
        parts = (map(bytes, points[start : start + _CHUNK]) for start in range(0, len(points), _CHUNK))
        if not (points[:, -1] >> 7).any():
            with suppress(RuntimeError):
                return _on_all_cores(self._times, parts)
        raise ValueError("bytes that are no point of the group")

    def _times(self, point: bytes) -> bytes:
        return sodium.crypto_scalarmult(self._scalar, point)


def _point_of(identifier: bytes) -> bytes:
    """Elligator 2 lands in the group. A raw hash would fall on the curve or on its twist, which blinding keeps."""
    edwards = sodium.crypto_core_ed25519_from_uniform(hashlib.sha256(_DOMAIN + identifier).digest())
    return sodium.crypto_sign_ed25519_pk_to_curve25519(edwards)


def _on_all_cores(function: Callable[[bytes], bytes], parts: Iterable[Iterable[bytes]]) -> Array:
    # Threads suffice, because calls into libsodium release the interpreter's lock.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        points = b"".join(pool.map(lambda part: b"".join(map(function, part)), parts))
    return np.frombuffer(points, np.uint8).reshape(-1, POINT_BYTES)
