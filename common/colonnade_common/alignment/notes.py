"""What the helper and a client tell each other of each online batch. It travels through the server, under AES-GCM."""

from itertools import count

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from colonnade_common.arrays import Indices
from colonnade_common.shares.masks import Masks

MAX_BATCH_ROWS = 2_000


class Notes:
    """One direction. The nonce counts the notes, so each opens once, and only in its turn."""

    def __init__(self, masks: Masks) -> None:
        self._cipher = AESGCM(masks.bound_to("notes").seed())
        self._nonces = (number.to_bytes(12) for number in count())

    def seal(self, positions: Indices) -> bytes:
        return self._cipher.encrypt(next(self._nonces), positions.astype("<i4").tobytes(), None)

    def unseal(self, note: bytes) -> Indices | None:
        try:
            return np.frombuffer(self._cipher.decrypt(next(self._nonces), note, None), "<i4")
        except (InvalidTag, ValueError):
            return None
