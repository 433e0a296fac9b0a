"""Arrays to and from their wire form."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from colonnade_common.arrays import Array
from colonnade_common.wire.link_pb2 import Tensor

_TYPES: dict[np.dtype[np.generic], Tensor.Type] = {
    np.dtype("<f2"): Tensor.TYPE_FLOAT16,
    np.dtype("<f4"): Tensor.TYPE_FLOAT32,
    np.dtype("<f8"): Tensor.TYPE_FLOAT64,
    np.dtype("u1"): Tensor.TYPE_UINT8,
    np.dtype("<u2"): Tensor.TYPE_UINT16,
    np.dtype("<i4"): Tensor.TYPE_INT32,
    np.dtype("<i8"): Tensor.TYPE_INT64,
    np.dtype("<u8"): Tensor.TYPE_UINT64,
    np.dtype("bool"): Tensor.TYPE_BIT,
}
_DTYPES = {wire_type: dtype for dtype, wire_type in _TYPES.items()}


def pack(array: Array) -> Tensor:
    data = np.packbits(array) if array.dtype == np.bool_ else array
    return Tensor(type=_TYPES[array.dtype], shape=array.shape, data=data.tobytes())


def unpack(tensor: Tensor, dtype: DTypeLike | None = None, shape: Sequence[int | None] | None = None) -> Array:
    """Return a read-only array, or raise ValueError. `None` accepts any type, any shape, or any length of an axis."""
    found, data = tuple(tensor.shape), tensor.data
    if tensor.type not in _DTYPES or (dtype is not None and _DTYPES[tensor.type] != np.dtype(dtype)):
        raise ValueError("an array of the wrong type")
    if shape is not None and (
        len(found) != len(shape) or any(want not in (None, have) for want, have in zip(shape, found, strict=True))
    ):
        raise ValueError(f"an array of shape {found[:4]} where {tuple(shape)} was due".replace("None", "any"))
    kind, count = _DTYPES[tensor.type], math.prod(found)
    if len(data) != ((count + 7) // 8 if tensor.type == Tensor.TYPE_BIT else count * kind.itemsize):
        raise ValueError("an array whose size does not match its shape")
    if tensor.type == Tensor.TYPE_BIT:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=count).view(np.bool_).reshape(found)
    array: Array = np.frombuffer(data, kind).reshape(found)
    if kind.kind == "f" and not np.isfinite(array).all():
        raise ValueError("numbers that are not finite")
    return array
