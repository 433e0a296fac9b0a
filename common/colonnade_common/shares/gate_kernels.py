"""The inner loops of comparisons, for `borrows` and `wide_gates`. No data party's loop branches on a mask."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from colonnade_common.arrays import Array
from colonnade_common.shares.compiling import aligned, compiled, read, written
from colonnade_common.shares.ring import BYTE, Ring


def _parity_instruction(_: Any, word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.and_(builder.ctpop(arguments[0]), arguments[0].type(1))

    return word(word), generate


_parity: Any = intrinsic(_parity_instruction)


_DIGIT_WORDS = types.uint16, types.uint32, types.uint64
_ONE = np.uint64(1)


def digit_words(masks: Array, digits: Array, ring: np.dtype[Any]) -> Array:
    """Return digits × masks: words whose bit j says that j ≤ the digit. See `borrows` for the digits and the wires.

    The top bit of a difference is the XOR of the two top bits and the borrow. So a sign bit flips its digit's "less".
    """
    _digit_words(aligned(masks), digits, words := np.empty((len(digits), len(masks)), ring))
    return words


@compiled(*((read(types.uint64, 1), read(types.uint64, 2), written(word, 2)) for word in _DIGIT_WORDS))
def _digit_words(masks: Array, digits: Array, words: Array) -> None:
    for digit in range(len(digits)):
        low, bits, sign, row = digits[digit, 0], digits[digit, 1], digits[digit, 2], words[digit]
        for cell in range(len(masks)):
            value = masks[cell] >> low
            row[cell] = ((_ONE + _ONE << (value & bits)) - _ONE) ^ -np.uint64(value & sign != 0)


def digit_wires(public: Array, words: Array, digits: Array, leaves: Array, leads: bool, wires: Array) -> None:
    """Fill a wire for each leaf, which compares a digit of `public` less an offset with the mask's."""
    _digit_wires(aligned(public), aligned(words), digits, leaves, leads, wires)


@compiled(
    *(
        (read(types.uint64, 1), read(word, 2), *[read(types.uint64, 2)] * 2, types.boolean, written(types.uint8, 2))
        for word in _DIGIT_WORDS
    )
)
def _digit_wires(public: Array, words: Array, digits: Array, leaves: Array, leads: bool, wires: Array) -> None:
    for leaf in range(len(leaves)):
        digit, offset, wire = leaves[leaf, 0], leaves[leaf, 1], wires[leaf]
        low, bits, sign, row = digits[digit, 0], digits[digit, 1], digits[digit, 2] * np.uint64(leads), words[digit]
        for cell in range(len(public)):
            value = public[cell] - offset >> low
            at_most = np.uint64(row[cell]) >> (value & bits)
            less = at_most >> _ONE
            wire[cell] = (less & _ONE ^ np.uint64(value & sign != 0)) | ((at_most ^ less) & _ONE) << np.uint64(4)


def gate_inputs(wires: Array, gates: Array, masks: Array) -> Array:
    """Return gates × cells: each gate's four wires in a byte, under its mask."""
    _gate_inputs(wires, gates, masks, states := np.empty(masks.shape, np.uint8))
    return states


@compiled((read(types.uint8, 2), read(types.int64, 2), read(types.uint8, 2), written(types.uint8, 2)))
def _gate_inputs(wires: Array, gates: Array, masks: Array, states: Array) -> None:
    for gate in range(len(gates)):
        w0, w1, w2, w3 = wires[gates[gate, 0]], wires[gates[gate, 1]], wires[gates[gate, 2]], wires[gates[gate, 3]]
        mask, state = masks[gate], states[gate]
        for cell in range(len(state)):
            state[cell] = (w0[cell] | w1[cell] << 1 | w2[cell] << 2 | w3[cell] << 3) ^ mask[cell]


def gate_outputs(public: Array, dealt: Array, selectors: Array, wires: Array) -> None:
    """Fill a wire for each gate, from its masked inputs and the mask's dealt monomials."""
    _gate_outputs(aligned(public), aligned(dealt), selectors, wires)


@compiled((read(types.uint8, 2), read(types.uint32, 2), read(types.uint32, 2), written(types.uint8, 2)))
def _gate_outputs(public: Array, dealt: Array, selectors: Array, wires: Array) -> None:
    for gate in range(len(public)):
        values, words, wire = public[gate], dealt[gate], wires[gate]
        for cell in range(len(values)):
            value, word = values[cell], words[cell]
            wire[cell] = _parity(word & selectors[value, 0]) | _parity(word & selectors[value, 1]) << np.uint64(4)


_ANSWERS = types.uint8, types.uint32, types.uint64  # a byte holds eight entries of a table of bits
_WORDS, _TESTS = read(types.uint64, 1), read(types.uint64, 2)


def digit_tables(masks: Array, lengths: Array, size: int, shape: tuple[int, ...]) -> Array:
    """Return lengths × cells × digits, the highest first × bytes. Bit j of a table says that j ≤ the digit."""
    _digit_tables(aligned(masks), lengths, size, tables := np.zeros(shape, BYTE))
    return tables


@compiled((_WORDS, _WORDS, types.int64, written(types.uint8, 4)))
def _digit_tables(masks: Array, lengths: Array, size: int, tables: Array) -> None:
    digits = tables.shape[2]
    for length in range(len(lengths)):
        for cell in range(len(masks)):
            value = masks[cell] & lengths[length]
            for place in range(digits):
                digit = np.int64(value >> np.uint64((digits - 1 - place) * size)) & (1 << size) - 1
                for byte in range(digit >> 3):
                    tables[length, cell, place, byte] = 255
                tables[length, cell, place, digit >> 3] = (2 << (digit & 7)) - 1


def states(public: Array, tables: Array, tests: Array, size: int, masks: Array) -> Array:
    """Return tests × cells: whether each digit is less, and above those bits whether it is equal, under the mask."""
    _states(aligned(public), aligned(tables), tests, size, masks, found := np.empty_like(masks))
    return found


@compiled((_WORDS, read(types.uint8, 4), _TESTS, types.int64, read(types.uint16, 2), written(types.uint16, 2)))
def _states(public: Array, tables: Array, tests: Array, size: int, masks: Array, found: Array) -> None:
    digits, last = tables.shape[2], (1 << size) - 1
    for test in range(len(tests)):
        own, length, offset = tables[tests[test, 0]], tests[test, 1], tests[test, 2]
        for cell in range(len(public)):
            value, state = public[cell] - offset & length, 0
            for place in range(digits):
                digit = np.int64(value >> np.uint64((digits - 1 - place) * size)) & last
                above = digit + 1 & last
                at_most = own[cell, place, digit >> 3] >> (digit & 7) & 1
                less = own[cell, place, above >> 3] >> (above & 7) & (above > 0)
                state |= less << place | (at_most ^ less) << digits + place
            found[test, cell] = state ^ masks[test, cell]


def gate_tables(masks: Array, words: Array, tests: Array, digits: int, shape: tuple[int, ...], ring: Ring) -> Array:
    """Return tests × cells × entries. A signed test's answer is flipped by r's sign bit, which is also entry 0."""
    _gate_tables(masks, aligned(words), tests, digits, tables := np.zeros(shape, ring))
    return tables


@compiled(*((read(types.uint16, 2), _WORDS, _TESTS, types.int64, written(word, 3)) for word in _ANSWERS))
def _gate_tables(masks: Array, words: Array, tests: Array, digits: int, tables: Array) -> None:
    for test in range(len(tests)):
        for cell in range(len(words)):
            flip, state = np.int64(words[cell] & tests[test, 3] != 0), ~np.int64(masks[test, cell])
            tables[test, cell, 0] = flip
            for place in range(digits):
                entry = 2 << place | (state >> digits & (1 << place) - 1) << 1 | state >> place & 1
                if tables.itemsize == 1:
                    tables[test, cell, entry >> 3] |= 1 << (entry & 7)
                else:
                    tables[test, cell, entry] = 1 - 2 * flip


def answers(public: Array, words: Array, tables: Array, tests: Array, digits: int, leads: bool) -> Array:
    """Return tests × cells: the sum of each gate's entries at its masked state, flipped by c's sign bit."""
    found = np.empty(public.shape, tables.dtype)
    _answers(aligned(public), aligned(words), aligned(tables), tests, digits, leads, found)
    return found


@compiled(
    *((read(types.uint16, 2), _WORDS, read(w, 3), _TESTS, types.int64, types.int64, written(w, 2)) for w in _ANSWERS)
)
def _answers(public: Array, words: Array, tables: Array, tests: Array, digits: int, leads: int, found: Array) -> None:
    for test in range(len(tests)):
        for cell in range(len(words)):
            flip, state = words[cell] - tests[test, 2] & tests[test, 3] != 0, np.int64(public[test, cell])
            total = np.int64(tables[test, cell, 0])
            for place in range(digits):
                entry = 2 << place | (state >> digits & (1 << place) - 1) << 1 | state >> place & 1
                if tables.itemsize == 1:
                    total += np.int64(tables[test, cell, entry >> 3] >> (entry & 7))
                else:
                    total += np.int64(tables[test, cell, entry])
            total = leads - total if flip else total
            found[test, cell] = total & 1 if tables.itemsize == 1 else total
