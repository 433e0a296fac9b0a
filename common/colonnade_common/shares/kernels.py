"""The inner loops, compiled by numba. They see shares and public values alike, and none branches on a mask."""

import numpy as np
from numba import types

from colonnade_common.arrays import Array
from colonnade_common.shares.compiling import aligned, compiled, read, written

_STRETCH = 1024  # of the axis along which a loop is vectorised; this keeps its operands in the cache
_SHORT = 8  # a shorter axis is not worth vectorising


def _check_inner_sizes(left: Array, right: Array) -> None:
    """Compiled loops check no index, and shapes come from the server's plan."""
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != len(right):
        raise ValueError(f"Arrays of shapes {left.shape} and {right.shape} have no product.")


_PRODUCTS = [(read(word, 2), read(word, 2), written(word, 2)) for word in (types.uint32, types.uint64)]


def matmul(left: Array, right: Array) -> Array:
    """Return `left @ right` in their ring. NumPy has no fast path for integers."""
    _check_inner_sizes(left, right)
    rows, columns = len(left), right.shape[1]
    if columns >= _SHORT:
        _add_scaled_rows(aligned(left), aligned(right), product := np.zeros((rows, columns), left.dtype))
    else:
        _add_inner_products(aligned(left), aligned(right.T), product := np.zeros((rows, columns), left.dtype))
    return product


@compiled(*_PRODUCTS)
def _add_scaled_rows(left: Array, right: Array, product: Array) -> None:
    """Eight rows of `right` at a time save stores. Unsigned indices save numba's test for negative ones."""
    (rows, inner), columns = left.shape, right.shape[1]
    for first in range(0, columns, _STRETCH):
        start, stop = np.uint64(first), np.uint64(min(first + _STRETCH, columns))
        for k in range(0, inner - 7, 8):
            r = right[k : k + 8]
            for row in range(rows):
                a, sums = left[row, k : k + 8], product[row]
                a0, a1, a2, a3, a4, a5, a6, a7 = a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]
                for c in range(start, stop):
                    low = a0 * r[0, c] + a1 * r[1, c] + a2 * r[2, c] + a3 * r[3, c]
                    sums[c] += low + a4 * r[4, c] + a5 * r[5, c] + a6 * r[6, c] + a7 * r[7, c]
        for k in range(inner - inner % 8, inner):
            for row in range(rows):
                factor, sums, last = left[row, k], product[row], right[k]
                for c in range(start, stop):
                    sums[c] += factor * last[c]


@compiled(*_PRODUCTS)
def _add_inner_products(left: Array, right: Array, product: Array) -> None:
    for row in range(len(left)):
        for column in range(len(right)):
            total = np.uint64(0)
            for k in range(left.shape[1]):
                total += left[row, k] * right[column, k]
            product[row, column] = total


def add_by_bin(sums: Array, bins: Array, starts: Array, values: Array) -> None:
    """Add each row of `values` to the rows of `sums` that its `bins` name. A column's bins count from its start."""
    if len(bins) != len(values) or sums.shape[1] != values.shape[1] or (starts + bins.max(0) >= len(sums)).any():
        raise ValueError("These bins do not fit their sums.")
    _add_by_bin(aligned(bins), starts.astype(np.int64), aligned(values), sums)


@compiled((read(types.uint8, 2), read(types.int64, 1), read(types.uint32, 2), written(types.uint32, 2)))
def _add_by_bin(bins: Array, starts: Array, values: Array, sums: Array) -> None:
    for row in range(len(bins)):
        for column in range(len(starts)):
            place = np.uint64(starts[column] + bins[row, column])
            for k in range(np.uint64(values.shape[1])):
                sums[place, k] += values[row, k]


def bit_matmul(bits: Array, packed: Array) -> Array:
    """Return `bits @ packed` modulo 2, where each word of `packed` holds 64 columns."""
    _check_inner_sizes(bits, packed)
    product = np.zeros((len(bits), packed.shape[1]), np.uint64)
    if packed.shape[1] >= _SHORT:
        _xor_rows(aligned(bits), aligned(packed), product)
    else:
        _xor_inner_products(aligned(bits), aligned(packed.T), product)
    return product


@compiled((read(types.uint8, 2), read(types.uint64, 2), written(types.uint64, 2)))
def _xor_inner_products(bits: Array, packed: Array, product: Array) -> None:
    for row in range(len(bits)):
        for word in range(len(packed)):
            total = np.uint64(0)
            for k in range(bits.shape[1]):
                total ^= (np.uint64(0) - np.uint64(bits[row, k])) & packed[word, k]
            product[row, word] = total


@compiled((read(types.uint8, 2), read(types.uint64, 2), written(types.uint64, 2)))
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
    _xor_marked(aligned(marks), aligned(words), found := np.zeros((len(marks), marks.shape[2]), words.dtype))
    return found


@compiled(*((read(types.uint8, 3), read(word, 2), written(word, 2)) for word in (types.uint32, types.uint64)))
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
    _add_rotated(aligned(hot), aligned(turns), aligned(np.hstack([table, table])), found)
    return found


@compiled(*((read(w, 2), read(types.uint8, 1), read(w, 2), written(w, 2)) for w in (types.uint32, types.uint64)))
def _add_rotated(hot: Array, turns: Array, twice: Array, found: Array) -> None:
    size = hot.shape[1]
    for row in range(len(hot)):
        for kind in range(len(twice)):
            entries, total = twice[kind, turns[row] % size :], np.uint64(0)
            for j in range(size):
                total += hot[row, j] * entries[j]
            found[kind, row] = total
