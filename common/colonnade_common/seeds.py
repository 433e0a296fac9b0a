"""Seeds for repeatable training. Keys, masks and privacy noise never come from here."""

import hashlib
import secrets

_BITS = 63  # fits TOML's integers and torch's generators


def fresh_seed() -> int:
    return secrets.randbits(_BITS)


def derive(seed: int, *purpose: str | int) -> int:
    """Return a seed for one purpose, by a one-way hash."""
    digest = hashlib.sha256("/".join(map(str, (seed, *purpose))).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> (64 - _BITS)
