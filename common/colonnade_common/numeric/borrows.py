"""Comparing public words c with the dealer's words r, in a few rounds.

For each digit of r the dealer shares a word whose bit j says that j ≤ that digit. Two neighbouring bits of a share then
are shares of whether c's digit is less, and whether it is equal. Such a pair is a *wire*: a byte with "less" in bit 0,
and "equal" in bit 4. A gate joins four wires. It opens their eight bits under a uniform byte, whose products are dealt.
Tests of one c share the digits and the gates that they have in common.

Where few bytes more would save a round, a single wide gate serves instead (`wide_gates`).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import TypeVar

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.numeric.wide_gates import MOST_INPUTS, Test, wide_and, wide_gate
from colonnade_common.shares import gate_kernels
from colonnade_common.shares.engine import Engine, Form, xors
from colonnade_common.shares.ring import BYTE, WIDE, Ring
from colonnade_common.shares.values import Bits

ROUND_BYTES = 1 << 18  # take about as long as a round, on loopback or on a slow line
_Key = TypeVar("_Key", bound=Hashable)
_STATES, _PRODUCTS = xors(BYTE), xors(np.dtype("<u4"))
_DIGIT_SIZES = 4, 5, 6
_FAN_IN = 4
_GROUP, _GROUP_BYTES = 8, 5  # of a long AND, and what each of its inputs then costs
_PADDING, _IS_EQUAL = 0, 0x10  # wire 0 fills up a gate, as a digit that is always equal

# A gate's two outputs, as sums modulo 2 of products of its eight bits. The highest unequal digit decides.
_LESS = (0b0000_1000, 0b1000_0100, 0b1100_0010, 0b1110_0001)
_EQUAL = (0b1111_0000,)
_MONOMIALS = sorted({part for term in _LESS + _EQUAL for part in range(256) if part & term == part})  # 31 of them


@dataclass(frozen=True)
class _Circuit:
    form: Form  # of a digit's dealt word
    digits: Array  # × (its lowest bit, a mask of its bits, a mask of the sign bit above them or 0)
    leaves: Array  # × (digit, offset): wires 1 and up
    levels: list[Array]  # gates × 4 wires; their outputs are the next wires
    outputs: Array

    @cached_property
    def cell_bytes(self) -> int:
        gate = 2 * _STATES.size + _PRODUCTS.size
        return len(self.digits) * self.form.size + sum(map(len, self.levels)) * gate


async def borrows(engine: Engine, words: Array, tests: Sequence[Test]) -> Array:
    """Return XOR shares of tests × cells. `words` are flat and wide: c at a data party, and r at the dealer."""
    if not any(test.bits for test in tests):
        return np.zeros((len(tests), len(words)), BYTE)
    circuit = _circuit(tests := tuple(tests))
    if (rounds_saved := len(circuit.levels) - 1) > 0:
        gate = wide_gate(tests, None)
        if (gate.cell_bytes - circuit.cell_bytes) * len(words) < rounds_saved * ROUND_BYTES:
            return await gate.answers(engine, words)
    digits, form = circuit.digits, circuit.form
    dealt = await engine.deal(
        lambda: gate_kernels.digit_words(words, digits, form.ring), (len(digits), len(words)), form
    )
    wires = _wires(engine, len(circuit.leaves), circuit.levels, len(words))
    if not engine.deals:
        gate_kernels.digit_wires(words, dealt, digits, circuit.leaves, engine.leads, wires[1:])
    await _pass_gates(engine, wires, circuit.levels)
    found: Array = wires[circuit.outputs] & 1
    return found


async def counted_borrows(engine: Engine, words: Array, tests: Sequence[Test], ring: Ring) -> Array | None:
    """As `borrows`, but as numbers in `ring`, if that is worth the round that it saves."""
    tests = tuple(tests)
    if not (circuit := _circuit(tests)).levels:
        return None
    gate, others = (
        wide_gate(tests, ring),
        [(circuit.cell_bytes, len(circuit.levels)), (wide_gate(tests, None).cell_bytes, 1)],
    )
    if any((gate.cell_bytes - size) * len(words) > rounds * ROUND_BYTES for size, rounds in others):
        return None
    return await gate.answers(engine, words)


async def all_of(bits: Bits) -> Bits:
    """Return the AND along the last axis, by the gates' "equal" output."""
    engine, (*shape, count) = bits.engine, bits.shape
    if engine.plain:
        return Bits(engine, np.atleast_1d(bits.share.all(axis=-1)).view(BYTE))
    if _FAN_IN < count <= MOST_INPUTS and math.prod(shape) << count - 3 < ROUND_BYTES:
        return Bits(engine, (await wide_and(engine, bits.share.reshape(-1, count))).reshape(shape or [1]))
    if count > _FAN_IN**2 and _GROUP_BYTES * bits.share.size < ROUND_BYTES:
        groups = np.minimum(np.arange(-(-count // _GROUP) * _GROUP), count - 1).reshape(-1, _GROUP)
        return await all_of(await all_of(bits[..., groups]))
    levels, [output] = _levels((tuple(range(1, count + 1)),), count + 1)
    wires = _wires(engine, count, levels, math.prod(shape))
    wires[1 : count + 1] = bits.share.reshape(-1, count).T * _IS_EQUAL
    await _pass_gates(engine, wires, levels)
    return Bits(engine, (wires[output] >> 4 & 1).reshape(shape or [1]))


def _wires(engine: Engine, leaves: int, levels: list[Array], cells: int) -> Array:
    wires = np.zeros((1 + leaves + sum(map(len, levels)), cells), BYTE)
    if engine.leads:
        wires[_PADDING] = _IS_EQUAL
    return wires


async def _pass_gates(engine: Engine, wires: Array, levels: list[Array]) -> None:
    monomials, selectors = _gate_tables()
    first = len(wires) - sum(map(len, levels))
    for gates in levels:
        mask = engine.random((len(gates), wires.shape[1]), _STATES)
        public = await engine.exchange(mask if engine.deals else gate_kernels.gate_inputs(wires, gates, mask), _STATES)
        dealt = await engine.deal(lambda mask=mask: monomials.take(mask), mask.shape, _PRODUCTS)  # type: ignore[misc]
        if not engine.deals:
            gate_kernels.gate_outputs(public, dealt, selectors, wires[first:])
        first += len(gates)


@cache
def _gate_tables() -> tuple[Array, Array]:
    """Return the monomials of each mask, and for each masked byte those that sum to either output."""
    bytes_ = np.arange(256)
    monomials, selectors = np.zeros(256, np.uint32), np.zeros((256, 2), np.uint32)
    for place, part in enumerate(_MONOMIALS):
        monomials[bytes_ & part == part] |= 1 << place
        for output, terms in enumerate((_LESS, _EQUAL)):
            for rest in (term & ~part for term in terms if term & part == part):
                selectors[bytes_ & rest == rest, output] ^= 1 << place
    return monomials, selectors


@lru_cache(4096)
def _circuit(tests: tuple[Test, ...]) -> _Circuit:
    """Larger digits take more bytes, so they serve only where they save a level of gates."""
    longest = max(test.bits for test in tests)
    size = next((size for count in (1, _FAN_IN) for size in _DIGIT_SIZES if longest <= count * size), _DIGIT_SIZES[0])
    digits: dict[tuple[int, int, int], int] = {}
    leaves: dict[tuple[int, int], int] = {}

    def leaf(test: Test, low: int) -> int:
        high = min(low + size, test.bits)
        sign = (test.signed and high == test.bits) << high - low - 1
        digit = _numbered(digits, (low, (sign or 1 << high - low) - 1, sign), 0)
        return _numbered(leaves, (digit, test.offset % (1 << high)), 1)

    rows = tuple(tuple(leaf(test, low) for low in range(0, test.bits, size)) or (_PADDING,) for test in tests)
    form = xors(np.dtype(f"<u{(1 << size) // 8}"))
    return _Circuit(form, np.array([*digits], WIDE), np.array([*leaves], WIDE), *_levels(rows, 1 + len(leaves)))


@lru_cache(1024)
def _levels(rows: tuple[tuple[int, ...], ...], wires: int) -> tuple[list[Array], Array]:
    """Return the fewest gates that join each row of wires, lowest first, into one; and those last wires."""
    depth = ((max(map(len, rows)) - 1).bit_length() + 1) // 2
    levels = []
    for later in reversed(range(depth)):
        gates: dict[tuple[int, ...], int] = {}
        rows = tuple(_joined(row, _FAN_IN**later, gates, wires) for row in rows)
        levels.append(np.array([*gates], np.int64))
        wires += len(gates)
    return levels, np.array([wire for [wire] in rows])


def _joined(row: tuple[int, ...], most: int, gates: dict[tuple[int, ...], int], first: int) -> tuple[int, ...]:
    outputs: list[int] = []
    while (excess := len(outputs) + len(row) - most) > 0:
        count = min(excess + 1, _FAN_IN)
        outputs.append(_numbered(gates, row[:count] + (_PADDING,) * (_FAN_IN - count), first))
        row = row[count:]
    return (*outputs, *row)


def _numbered(known: dict[_Key, int], key: _Key, first: int) -> int:
    return known.setdefault(key, first + len(known))
