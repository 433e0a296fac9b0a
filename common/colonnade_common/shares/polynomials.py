"""Smooth functions as piecewise polynomials: split the argument, look up its piece's coefficients, and evaluate.

The coefficients multiply shares, so every party must have the very same ones. They are fitted in decimal and rational
arithmetic, which unlike `math.exp` is the same on every platform.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.shares.lookups import look_up, split
from colonnade_common.shares.products import Masked, dot, masked, powers
from colonnade_common.shares.ring import NARROW, SPARE_BITS, WIDE, Ring, ceil_log2, size_of
from colonnade_common.shares.values import Shared, stack

Function = Callable[[Decimal], Decimal]

# Chebyshev-Lobatto points, by degree. They include both ends, so the pieces meet.
_NODES = [[Fraction(n, 4) for n in nodes] for nodes in ([0], [0, 4], [0, 2, 4], [0, 1, 3, 4])]
_OVERSHOOT = 1.01


@dataclass(frozen=True)
class Precision:
    ring: Ring
    pieces: int
    degree: int
    bits: int  # of the place within a piece; its highest power must fit the ring


FINE = Precision(WIDE, pieces=64, degree=3, bits=15)  # errors of a few millionths
COARSE = Precision(NARROW, pieces=32, degree=2, bits=7)  # errors of about a thousandth, for a quarter of the bytes


@dataclass(frozen=True)
class _Table:
    words: Array  # powers, from the 0th up, × pieces
    bits: int
    bound: float


async def piecewise(
    x: Shared, functions: Sequence[Function], start: float, length: int, precision: Precision
) -> list[Shared]:
    """Return each function of x, with nearly all of the ring's bits, where x lies within `length` above `start`.

    `length` is a power of two. Elsewhere the results are arbitrary, but within their bounds.
    """
    engine, degree = x.engine, precision.degree
    tables = [_fit(function, start, length, precision) for function in functions]
    in_pieces = (x - start).scaled(ceil_log2(precision.pieces / length)).padded(precision.bits)
    low = in_pieces.bits - precision.bits
    nearest = in_pieces + 2.0 ** -(precision.bits + 1) if low else in_pieces
    fraction, place = await split(nearest, low, in_pieces.bits, precision.ring)
    words, t = await engine.together(look_up(engine, place, np.vstack([t.words for t in tables])), masked(fraction))
    # Each term has its own share of the fractional bits, so they are multiplied as bare words.
    coefficients = Shared(engine, words, 0, 0).reshape(len(tables), degree + 1, *x.shape)
    _, *higher = (Shared(engine, power.share, 0, 0) for power in await powers(t, degree))
    factors, higher_powers = await engine.together(masked(coefficients[:, 1:]), masked(stack(higher)))
    first_power = Masked(Shared(engine, t.value.share, 0, 0), t.public, t.mask)[None]
    sums = coefficients[:, 0] + await dot(factors, first_power.joined(higher_powers)[None], axis=1)
    return [Shared(engine, share, table.bits, table.bound) for share, table in zip(sums.share, tables, strict=True)]


@cache
def _fit(function: Function, start: float, length: int, precision: Precision) -> _Table:
    step = Fraction(length, precision.pieces)
    with localcontext(Context(prec=30)):
        pieces = [
            {
                node: Fraction(function(Decimal(float(Fraction(start) + (piece + node) * step))))
                for node in {node for nodes in _NODES for node in nodes}
            }
            for piece in range(precision.pieces)
        ]
    bound = _OVERSHOOT * float(max(abs(value) for values in pieces for value in values.values()))
    bits = size_of(precision.ring) - SPARE_BITS - ceil_log2(bound)
    words = [[word % (1 << size_of(precision.ring)) for word in _interpolate(v, bits, precision)] for v in pieces]
    return _Table(np.array(words, precision.ring).T, bits, bound)


def _interpolate(values: dict[Fraction, Fraction], bits: int, precision: Precision) -> list[int]:
    """Round the coarsest coefficient first, so that the finer ones make up for it."""
    words = []
    for power in reversed(range(precision.degree + 1)):
        nodes, unit = _NODES[power], Fraction(2) ** (power * precision.bits - bits)
        leading = sum(values[node] / math.prod(node - other for other in nodes if other != node) for node in nodes)
        words.append(round(leading / unit))
        values = {node: value - words[-1] * unit * node**power for node, value in values.items()}
    return words[::-1]
