"""Uniform masks, expanded from a seed by AES-256 in counter mode."""

import hmac
import math

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from colonnade_common.arrays import Array
from colonnade_common.shares.ring import BYTE, Ring

SEED_BYTES = 32
_AES_BLOCK = 16
_ZEROS = memoryview(bytes(1 << 16))  # small enough to stay in the cache


class Masks:
    """An endless stream of bytes. It only moves forward, so no two draws overlap, whatever a peer asks."""

    def __init__(self, seed: bytes, *, offset: int = 0) -> None:
        if len(seed) != SEED_BYTES:
            raise ValueError(f"A mask seed has {SEED_BYTES} bytes, not {len(seed)}.")
        counter = (offset // _AES_BLOCK).to_bytes(_AES_BLOCK, "big")
        self._cipher = Cipher(algorithms.AES(seed), modes.CTR(counter)).encryptor()
        self._cipher.update(_ZEROS[: offset % _AES_BLOCK])

    def words(self, shape: tuple[int, ...], ring: Ring) -> Array:
        data = np.empty(math.prod(shape) * ring.itemsize, BYTE)
        view = data.data
        for start in range(0, len(data), len(_ZEROS)):
            self._cipher.update_into(_ZEROS[: len(data) - start], view[start:])
        return data.view(ring).reshape(shape)

    def bits(self, shape: tuple[int, ...]) -> Array:
        count = math.prod(shape)
        return np.unpackbits(self.words((-(-count // 8),), BYTE), count=count).reshape(shape)

    def seed(self) -> bytes:
        """Return the seed of a stream of its own."""
        return self.words((SEED_BYTES,), BYTE).tobytes()

    def bound_to(self, text: str) -> "Masks":
        """Return a stream of its own, which only those who take it for the same `text` have in common."""
        return Masks(hmac.digest(self.seed(), text.encode(), "sha256"))
