"""Arrays that Dask may move or spill to disk."""

import hmac
import secrets

from colonnade_common.arrays import Array
from colonnade_common.shares.masks import SEED_BYTES, Masks
from colonnade_common.shares.ring import BYTE


class Spillable:
    """An array that is plain only in memory. It is serialised encrypted, and without its key."""

    def __init__(self, array: Array, key: bytes) -> None:
        self._nonce = secrets.token_bytes(SEED_BYTES)
        # One attribute, since one thread may spill it while another reads it. With no key, the array is encrypted.
        self._held: tuple[Array, bytes | None] = array, key

    def plain(self, key: bytes) -> Array:
        array, known = self._held
        if known is None:
            self._held = (array := self._flipped(array, key)), key
        return array

    def _flipped(self, array: Array, key: bytes) -> Array:
        stream = Masks(hmac.digest(key, self._nonce, "sha256")).words((array.nbytes,), BYTE)
        stream ^= array.ravel().view(BYTE)
        return stream.view(array.dtype).reshape(array.shape)

    def __getstate__(self) -> dict[str, object]:
        array, key = self._held
        return {"_nonce": self._nonce, "_held": (array if key is None else self._flipped(array, key), None)}

    def __sizeof__(self) -> int:
        """Dask spills by this."""
        return self._held[0].nbytes
