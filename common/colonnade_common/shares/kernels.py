"""The inner loops, compiled by numba. They see shares and public values alike, and none branches on a mask."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from colonnade_common.arrays import Array

_Kernel = TypeVar("_Kernel", bound=Callable[..., None])
_STRETCH = 1024  # of the axis along which a loop is vectorised; this keeps its operands in the cache
_SHORT = 8  # a shorter axis is not worth vectorising


def _compiled(*signatures: tuple[Any, ...]) -> Callable[[_Kernel], _Kernel]:
    def compile_(function: _Kernel) -> _Kernel:
        try:
            return cast(_Kernel, numba.njit(list(signatures), cache=True, nogil=True)(function))
        except RuntimeError:  # there is no folder in which numba may keep its cache
            return cast(_Kernel, numba.njit(list(signatures), nogil=True)(function))

    return compile_


def _in(kind: Any, axes: int) -> Any:
    return types.Array(kind, axes, "C", readonly=True)


def _out(kind: Any, axes: int) -> Any:
    return types.Array(kind, axes, "C")


def _aligned(array: Array) -> Array:
    return array if array.flags.c_contiguous and array.flags.aligned else np.array(array, order="C")


def _check_inner_sizes(left: Array, right: Array) -> None:
    """Compiled loops check no index, and shapes come from the server's plan."""
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != len(right):
        raise ValueError(f"Arrays of shapes {left.shape} and {right.shape} have no product.")


_PRODUCTS = [(_in(word, 2), _in(word, 2), _out(word, 2)) for word in (types.uint32, types.uint64)]


def _parity_instruction(_: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.and_(builder.ctpop(arguments[0]), arguments[0].type(1))

    return word(word), generate


_parity: Any = intrinsic(_parity_instruction)


def matmul(left: Array, right: Array) -> Array:
    """Return `left @ right` in their ring. NumPy has no fast path for integers."""
    _check_inner_sizes(left, right)
    rows, columns = len(left), right.shape[1]
    if columns >= _SHORT:
        _add_scaled_rows(_aligned(left), _aligned(right), product := np.zeros((rows, columns), left.dtype))
    else:
        _add_inner_products(_aligned(left), _aligned(right.T), product := np.zeros((rows, columns), left.dtype))
    return product


@_compiled(*_PRODUCTS)
def _add_scaled_rows(left: Array, right: Array, product: Array) -> None:
    rows, inner = left.shape
    for start in range(0, right.shape[1], _STRETCH):
        stop = start + _STRETCH
        for k in range(0, inner - 3, 4):
            r0, r1 = right[k, start:stop], right[k + 1, start:stop]
            r2, r3 = right[k + 2, start:stop], right[k + 3, start:stop]
            for row in range(rows):
                l0, l1, l2, l3 = left[row, k], left[row, k + 1], left[row, k + 2], left[row, k + 3]
                sums = product[row, start:stop]
                for column in range(len(sums)):
                    sums[column] += l0 * r0[column] + l1 * r1[column] + l2 * r2[column] + l3 * r3[column]
        for k in range(inner - inner % 4, inner):
            r0 = right[k, start:stop]
            for row in range(rows):
                l0, sums = left[row, k], product[row, start:stop]
                for column in range(len(sums)):
                    sums[column] += l0 * r0[column]


@_compiled(*_PRODUCTS)
def _add_inner_products(left: Array, right: Array, product: Array) -> None:
    for row in range(len(left)):
        for column in range(len(right)):
            total = np.uint64(0)
            for k in range(left.shape[1]):
                total += left[row, k] * right[column, k]
            product[row, column] = total


def bit_matmul(bits: Array, packed: Array) -> Array:
    """Return `bits @ packed` modulo 2, where each word of `packed` holds 64 columns."""
    _check_inner_sizes(bits, packed)
    product = np.zeros((len(bits), packed.shape[1]), np.uint64)
    if packed.shape[1] >= _SHORT:
        _xor_rows(_aligned(bits), _aligned(packed), product)
    else:
        _xor_inner_products(_aligned(bits), _aligned(packed.T), product)
    return product


@_compiled((_in(types.uint8, 2), _in(types.uint64, 2), _out(types.uint64, 2)))
def _xor_inner_products(bits: Array, packed: Array, product: Array) -> None:
    for row in range(len(bits)):
        for word in range(len(packed)):
            total = np.uint64(0)
            for k in range(bits.shape[1]):
                total ^= (np.uint64(0) - np.uint64(bits[row, k])) & packed[word, k]
            product[row, word] = total


@_compiled((_in(types.uint8, 2), _in(types.uint64, 2), _out(types.uint64, 2)))
def _xor_rows(bits: Array, packed: Array, product: Array) -> None:
    for row in range(len(bits)):
        for k in range(bits.shape[1]):
            chosen = np.uint64(0) - np.uint64(bits[row, k])
            for word in range(packed.shape[1]):
                product[row, word] ^= chosen & packed[k, word]


def xor_marked(marks: Array, words: Array) -> Array:
    """Return tables × rows: the XOR of the `words` (tables × entries) at the `marks` (tables × entries × rows)."""
    if marks.ndim != 3 or marks.shape[:2] != words.shape:
        raise ValueError(f"Arrays of shapes {marks.shape} and {words.shape} have no product.")
    _xor_marked(_aligned(marks), _aligned(words), found := np.zeros((len(marks), marks.shape[2]), words.dtype))
    return found


@_compiled(*((_in(types.uint8, 3), _in(word, 2), _out(word, 2)) for word in (types.uint32, types.uint64)))
def _xor_marked(marks: Array, words: Array, found: Array) -> None:
    for table in range(len(marks)):
        sums = found[table]
        for entry in range(marks.shape[1]):
            word, own = words[table, entry], marks[table, entry]
            for row in range(len(sums)):
                sums[row] ^= own[row] * word


def rotated_lookup(hot: Array, turns: Array, table: Array) -> Array:
    """Return, for each row of `hot` and each row of `table`, the sum over j of hot[j] × table[(j + turn) mod N]."""
    found = np.empty((len(table), len(hot)), hot.dtype)
    _add_rotated(_aligned(hot), _aligned(turns), _aligned(np.hstack([table, table])), found)
    return found


@_compiled(*((_in(w, 2), _in(types.uint8, 1), _in(w, 2), _out(w, 2)) for w in (types.uint32, types.uint64)))
def _add_rotated(hot: Array, turns: Array, twice: Array, found: Array) -> None:
    size = hot.shape[1]
    for row in range(len(hot)):
        for kind in range(len(twice)):
            entries, total = twice[kind, turns[row] % size :], np.uint64(0)
            for j in range(size):
                total += hot[row, j] * entries[j]
            found[kind, row] = total


def one_hot_digits(words: Array, digits: int) -> Array:
    _one_hot_digits(_aligned(words), hot := np.empty((len(words), digits), np.uint16))
    return hot


@_compiled((_in(types.uint64, 1), _out(types.uint16, 2)))
def _one_hot_digits(words: Array, hot: Array) -> None:
    for row in range(len(words)):
        for digit in range(hot.shape[1]):
            hot[row, digit] = np.uint64(1) << (words[row] >> np.uint64(4 * digit) & np.uint64(15))


def digit_states(public: Array, offsets: Array, hot: Array, selectors: Array, padding: int) -> Array:
    """Compare each digit of `public − offset` with the mask's. See `comparisons` for the states and the selectors."""
    states = np.zeros((len(offsets), len(public), -(-len(selectors) // 4)), np.uint8)
    _digit_states(_aligned(public), offsets, _aligned(hot), selectors, states)
    states[:, :, -1] ^= padding
    return states.reshape(-1, states.shape[2])


@_compiled(
    (_in(types.uint64, 1), _in(types.uint64, 1), _in(types.uint16, 2), _in(types.uint16, 3), _out(types.uint8, 3))
)
def _digit_states(public: Array, offsets: Array, hot: Array, selectors: Array, states: Array) -> None:
    for which in range(len(offsets)):
        for row in range(len(public)):
            word, state = public[row] - offsets[which], np.uint64(0)
            for digit in range(len(selectors)):
                value, dealt = word >> np.uint64(4 * digit) & np.uint64(15), hot[row, digit]
                less, equal = _parity(dealt & selectors[digit, value, 0]), _parity(dealt & selectors[digit, value, 1])
                state |= (less | equal << np.uint64(4)) << np.uint64(digit % 4)
                if digit % 4 == 3 or digit == len(selectors) - 1:
                    states[which, row, digit // 4], state = state, np.uint64(0)


def gate_states(public: Array, dealt: Array, selectors: Array, padding: int) -> Array:
    """Turn each masked state of four digits into one digit of the next level's states."""
    states = np.zeros((len(public), -(-public.shape[1] // 4)), np.uint8)
    _gate_states(_aligned(public), _aligned(dealt), selectors, states)
    states[:, -1] ^= padding
    return states


@_compiled((_in(types.uint8, 2), _in(types.uint32, 2), _in(types.uint32, 2), _out(types.uint8, 2)))
def _gate_states(public: Array, dealt: Array, selectors: Array, states: Array) -> None:
    for row in range(len(public)):
        for gate in range(public.shape[1]):
            value, word = public[row, gate], dealt[row, gate]
            less, equal = _parity(word & selectors[value, 0]), _parity(word & selectors[value, 1])
            states[row, gate // 4] |= (less | equal << np.uint64(4)) << np.uint64(gate % 4)
