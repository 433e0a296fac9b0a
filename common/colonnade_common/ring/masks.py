"""Uniform masks, expanded from a party's seed by AES-256 in counter mode."""

import hmac

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from colonnade_common.ring.arithmetic import Ring

SEED_BYTES = 32


class Masks:
    """An endless matrix of masks for one purpose. A cell has the same value in whatever block it is read."""

    def __init__(self, seed: bytes, *purpose: str | int) -> None:
        if len(seed) != SEED_BYTES:
            raise ValueError(f"A mask seed has {SEED_BYTES} bytes, not {len(seed)}.")
        self._key = hmac.digest(seed, "/".join(map(str, purpose)).encode(), "sha256")

    def block(self, columns: range, rows: slice) -> Ring:
        """Return a new array, columns × rows. The first row must be even, because an AES block holds two."""
        if rows.start % 2:
            raise ValueError("A block of masks starts at an even row.")
        masks = np.empty((len(columns), rows.stop - rows.start), np.uint64)
        zeros, counter = bytes(8 * masks.shape[1]), (rows.start // 2).to_bytes(8, "big")
        cipher = Cipher(algorithms.AES(self._key), modes.CTR(bytes(16))).encryptor()
        for column, output in zip(columns, masks.view(np.uint8), strict=True):
            cipher.reset_nonce(column.to_bytes(8, "big") + counter)
            cipher.update_into(zeros, output.data)
        return masks


class Pads:
    """One-time pads for the shares of products. Each is handed out once, whatever a peer asks."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self.used = 0

    def take(self, length: int, count: int) -> Ring:
        """Return the next `count` pads, as length × count."""
        first, self.used = self.used, self.used + count
        return self._masks.block(range(first, self.used), slice(0, length)).T


class MatrixMasks:
    """What a client's seed gives for its matrix number `serial`. The client and the helper each hold one."""

    def __init__(self, client_seed: bytes, serial: int) -> None:
        self.matrix = Masks(client_seed, "matrix", serial)  # R
        self.pads = Pads(Masks(client_seed, "pads", serial))  # c₁
        self.cross_pads = Pads(Masks(client_seed, "cross pads", serial))


def vector_masks(server_seed: bytes, client: str, serial: int) -> Masks:
    """Return U for one client's matrix: a column for each vector by which it is ever multiplied."""
    return Masks(server_seed, "vectors", client, serial)
