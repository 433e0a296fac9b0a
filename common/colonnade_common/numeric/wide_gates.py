"""The tests of `borrows` in a single gate, whose dealt table grows with 2 to the number of digits. Small arrays use it.

The highest unequal digit decides. So the answer is a sum over the digits, of whether this one is less and all above it
are equal. The parties open those bits under a uniform mask. For each digit the dealer shares a one-hot table over the
masked bits that its term reads. It can share the tables as numbers, which saves the round that turns a bit into one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares import gate_kernels
from colonnade_common.shares.engine import Engine, sums, xors
from colonnade_common.shares.ring import BYTE, WIDE, Ring

_STATES = xors(np.dtype("<u2"))
_MOST_DIGITS, _LEAST_SIZE, _MOST_SIZE = 8, 3, 13
MOST_INPUTS = 12  # of an AND


class Test(NamedTuple):
    """Whether c − `offset` < r in their low `bits`; or, if `signed`, the top one of those bits of c − `offset` − r."""

    bits: int
    offset: int = 0
    signed: bool = False


@dataclass(frozen=True)
class WideGate:
    lengths: Array  # masks of the low bits that are compared; tests of one length share their digits' tables
    tests: Array  # × (a place in `lengths`, that mask, the offset, a mask of the sign bit or 0)
    digits: int
    size: int  # of a digit, in bits
    ring: Ring | None  # of the answers, unless they are bits

    @property
    def _entries(self) -> int:
        """Bits go eight to a byte."""
        return 2 << self.digits if self.ring else 1 << self.digits - 2

    @cached_property
    def cell_bytes(self) -> int:
        table = self._entries * (self.ring or BYTE).itemsize
        return (len(self.lengths) * self.digits << self.size - 3) + len(self.tests) * (table + 2 * _STATES.size)

    async def answers(self, engine: Engine, words: Array) -> Array:
        """Return shares of tests × cells. `words` are flat and wide: c at a data party, and r at the dealer."""
        tests, shape = self.tests, (len(self.tests), len(words))
        of_digits = len(self.lengths), len(words), self.digits, 1 << self.size - 3
        tables = await engine.deal(
            lambda: gate_kernels.digit_tables(words, self.lengths, self.size, of_digits), of_digits, xors(BYTE)
        )
        mask = engine.random(shape, _STATES)
        states = mask if engine.deals else gate_kernels.states(words, tables, tests, self.size, mask)
        public = await engine.exchange(states, _STATES)
        form, of_gates = sums(self.ring) if self.ring else xors(BYTE), (*shape, self._entries)
        tables = await engine.deal(
            lambda: gate_kernels.gate_tables(mask, words, tests, self.digits, of_gates, form.ring), of_gates, form
        )
        if engine.deals:
            return np.zeros(shape, form.ring)
        return gate_kernels.answers(public, words, tables, tests, self.digits, engine.leads)


@lru_cache(4096)
def wide_gate(tests: Sequence[Test], ring: Ring | None) -> WideGate:
    """Return the gate that takes the fewest bytes."""
    own = [(1 << test.bits - test.signed) - 1 for test in tests]
    lengths, longest = sorted(set(own)), max(own).bit_length()
    rows = [
        (lengths.index(length), length, test.offset % (1 << test.bits), (length + 1) * test.signed)
        for test, length in zip(tests, own, strict=True)
    ]
    gates = (
        WideGate(np.array(lengths, WIDE), np.array(rows, WIDE), digits, size, ring)
        for digits in range(2, _MOST_DIGITS + 1)
        if (size := max(-(-longest // digits), _LEAST_SIZE)) <= _MOST_SIZE
    )
    return min(gates, key=lambda gate: gate.cell_bytes)


async def wide_and(engine: Engine, bits: Array) -> Array:
    """Return XOR shares of the AND of each row of 3 to `MOST_INPUTS` bits, by the one-hot table of their mask."""
    (cells, count), rows = bits.shape, np.arange(len(bits))
    mask, all_set = engine.random((cells,), _STATES), (1 << count) - 1
    public = await engine.exchange(bits @ (1 << np.arange(count, dtype=mask.dtype)) ^ mask, _STATES)

    def hot() -> Array:
        table, places = np.zeros((cells, 1 << count - 3), BYTE), ~mask & all_set
        table[rows, places >> 3] = 1 << (places & 7)
        return table

    table, places = await engine.deal(hot, (cells, 1 << count - 3), xors(BYTE)), public & all_set
    found: Array = (table[rows, places >> 3] >> (places & 7) & 1).astype(BYTE)
    return found
