"""Seeds for repeatable training. Keys, masks and privacy noise never come from here."""

import hashlib
import secrets

import numpy as np

from colonnade_common.arrays import Indices

_BITS = 63  # fits TOML's integers and torch's generators


def fresh_seed() -> int:
    return secrets.randbits(_BITS)


def derive(seed: int, *purpose: str | int) -> int:
    """Return a seed for one purpose, by a one-way hash."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> (64 - _BITS)


def shuffled(count: int, seed: int, *purpose: str | int) -> Indices:
    """Return a permutation on which all parties agree. NumPy's generators may change from release to release."""
    draws = hashlib.shake_128(str(derive(seed, *purpose)).encode()).digest(8 * count)
    return np.argsort(np.frombuffer(draws, "<u8"), kind="stable")
