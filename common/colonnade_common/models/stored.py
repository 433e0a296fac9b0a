"""Shares on disk: each party keeps its words, and everyone knows their outline."""

from collections.abc import Mapping

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.models.context import Shares
from colonnade_common.models.plan import Outline
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.ring import BYTE, NARROW, WIDE, Ring, from_bytes, size_of
from colonnade_common.shares.values import Bits, Shared
from colonnade_common.storage.state import State

_RINGS: dict[int, Ring] = {1: BYTE, 32: NARROW, 64: WIDE}


def outlines(shares: Shares) -> dict[str, Outline]:
    return {
        name: Outline(shape=list(value.shape), ring=1)
        if isinstance(value, Bits)
        else Outline.model_validate(
            {"shape": value.shape, "ring": size_of(value.ring), "bits": value.bits, "bound": value.bound}
        )
        for name, value in shares.items()
    }


def words_of(shares: Shares) -> State:
    return {
        name: np.packbits(value.share) if isinstance(value, Bits) else np.ascontiguousarray(value.share)
        for name, value in shares.items()
    }


def state_of(shares: Shares) -> State:
    known = {name: outline.model_dump() for name, outline in outlines(shares).items()}
    return {"outlines": known, "words": words_of(shares)}


def restore(engine: Engine, known: Mapping[str, Outline], words: Mapping[str, Array] | None) -> Shares:
    """Without `words`, as at the dealer, the shares are zero."""

    def one(name: str, outline: Outline) -> Shared | Bits:
        shape, ring = tuple(outline.shape), _RINGS[outline.ring]
        if outline.ring == 1:
            return Bits(engine, from_bytes(words[name], shape, ring, 0) if words else np.zeros(shape, ring))
        return Shared(engine, words[name] if words else np.zeros(shape, ring), outline.bits, outline.bound)

    return {name: one(name, outline) for name, outline in known.items()}
