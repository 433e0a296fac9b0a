"""Fitted state as JSON and safetensors: the one form of models, checkpoints and relayed weights."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from colonnade_common.arrays import Array

# Nested dicts (text keys) and lists whose leaves are JSON values or numeric NumPy arrays. Tuples come back as lists.
State = dict[str, Any]

_ARRAY = "$array"
_OUTLINE = "outline"


def separate(state: State) -> tuple[str, dict[str, Array]]:
    """Return `state` as JSON in which each array is `{"$array": KEY}`, and the arrays by key."""
    arrays: dict[str, Array] = {}

    def refer(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"State cannot hold a {type(value).__name__}.")
        key = str(len(arrays))
        arrays[key] = np.asarray(value, order="C")
        return {_ARRAY: key}

    return json.dumps(state, default=refer), arrays


def combine(outline: str | bytes, arrays: dict[str, Array]) -> State:
    """Undo `separate`."""
    state: State = json.loads(outline, object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node)
    return state


def to_bytes(state: State) -> bytes:
    outline, arrays = separate(state)
    return safetensors.numpy.save({**arrays, _OUTLINE: np.frombuffer(outline.encode(), np.uint8)})


def from_bytes(data: bytes) -> State:
    arrays = safetensors.numpy.load(data)
    return combine(arrays.pop(_OUTLINE).tobytes(), arrays)
