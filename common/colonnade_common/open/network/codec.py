"""Embeddings and gradients (rows × width) in fewer bytes. Rounding is stochastic, so on average it changes nothing."""

import numpy as np

from colonnade_common.arrays import Array, Floats
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import pack
from colonnade_common.open.settings import Codec
from colonnade_common.wire.splitnn_pb2 import Coded

_LEVELS = {"int8": 255, "int4": 15}
_DROPPED_BITS = 13  # of float32's mantissa, in float16


def encode(values: Floats, codec: Codec, random: np.random.Generator) -> Coded:
    values = values.astype(np.float32, copy=False)
    if codec == "float32":
        return Coded(numbers=pack(values))
    if codec == "float16":
        # Unscaled, small gradients would fall below float16's range.
        step = np.abs(values).max(axis=0)
        bits = _divide(values, step).view(np.uint32) + random.integers(
            1 << _DROPPED_BITS, size=values.shape, dtype=np.uint32
        )
        rounded = (bits >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
        return Coded(numbers=pack(rounded.astype(np.float16)), step=pack(step))
    low = values.min(axis=0)
    step = (values.max(axis=0) - low) / np.float32(_LEVELS[codec])
    levels = (
        (_divide(values - low, step) + random.random(values.shape, np.float32))
        .clip(max=_LEVELS[codec])
        .astype(np.uint8)
    )
    return Coded(numbers=pack(_two_to_a_byte(levels) if codec == "int4" else levels), low=pack(low), step=pack(step))


def decode(coded: Coded, codec: Codec, link: Link, *, rows: int, width: int) -> Floats:
    """Return what `link`'s peer encoded, or refuse it."""
    if codec == "float32":
        return link.array(coded.numbers, np.float32, (rows, width))
    step = link.array(coded.step, np.float32, (width,))
    with np.errstate(over="ignore", invalid="ignore"):
        if codec == "float16":
            values: Floats = link.array(coded.numbers, np.float16, (rows, width)) * step
        else:
            levels = link.array(coded.numbers, np.uint8, ((rows + 1) // 2 if codec == "int4" else rows, width))
            levels = np.concatenate([levels >> 4, levels & 15])[:rows] if codec == "int4" else levels
            values = link.array(coded.low, np.float32, (width,)) + levels * step
    if not np.isfinite(values).all():
        raise link.violation("numbers that are not finite")
    return values


def _divide(values: Floats, step: Floats) -> Floats:
    quotient: Floats = values / np.where(step > 0, step, np.float32(1))
    return quotient


def _two_to_a_byte(levels: Array) -> Array:
    """The first half of the rows takes the high four bits."""
    half = (len(levels) + 1) // 2
    packed = levels[:half] << 4
    packed[: len(levels) - half] |= levels[half:]
    return packed
