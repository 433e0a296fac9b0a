"""Smooth functions as piecewise polynomials: split the argument, look up its piece's coefficients, and evaluate.

The coefficients multiply shares, so every party must have the very same ones. They are fitted in decimal
arithmetic, which unlike `math.exp` is the same on every platform.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from functools import cache

import numpy as np

from colonnade_common.arrays import Array
from colonnade_common.numeric.comparisons import Range, floors_of, half_step
from colonnade_common.numeric.lookups import look_up
from colonnade_common.numeric.products import Switch, dot, masked, powers
from colonnade_common.shares.ring import BYTE, NARROW, SPARE_BITS, WIDE, Ring, ceil_log2, size_of
from colonnade_common.shares.values import Shared, stack

Function = Callable[[Decimal], Decimal]

# Chebyshev-Lobatto points, by degree. They include both ends, so the pieces meet.
_NODES = [[Decimal(n / 4) for n in nodes] for nodes in ([0], [0, 4], [0, 2, 4], [0, 1, 3, 4])]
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
class Table:
    words: Array  # powers, from the 0th up, × pieces
    bits: int
    bound: float


@dataclass(frozen=True)
class Location:
    point: Shared  # x, rounded to what the polynomials can tell apart
    place: Shared  # the number of its piece, counted from zero, modulo 256
    fraction: Shared  # of the way through that piece, from 0 to 1


async def locate(
    x: Shared, step: float, precision: Precision, ring: Ring, ranges: Sequence[Range] = ()
) -> tuple[Location, Switch]:
    """Pieces are `step` long, a power of two. Also return whether the point lies in each range."""
    coarse, fine = -ceil_log2(step), precision.bits - ceil_log2(step)
    (point, start), on = await floors_of(x, [fine, coarse], ring, ranges=ranges, nudge=half_step(x, fine))
    fraction = (point - start).narrowed(precision.ring).scaled(coarse).within(1, because="it is what a floor dropped")
    return Location(point, start.scaled(coarse).narrowed(BYTE), fraction), on


async def piecewise(
    x: Shared, functions: Sequence[Function], start: float, length: int, precision: Precision
) -> list[Shared]:
    """Return each function of x, with nearly all of the ring's bits, where x lies within `length` above `start`.

    `length` is a power of two, and a piece begins at `start`. Elsewhere the results are arbitrary, within their bounds.
    """
    step = length / precision.pieces
    at, _ = await locate(x, step, precision, precision.ring)
    tables = [fit(function, start, length, precision) for function in functions]
    return await evaluate(tables, at.place - start / step, at.fraction)


async def evaluate(tables: Sequence[Table], place: Shared, fraction: Shared) -> list[Shared]:
    engine, degree = place.engine, len(tables[0].words) - 1
    # Each term has its own share of the fractional bits, so they are multiplied as bare words.
    words, t = await engine.together(
        look_up(place, np.vstack([table.words for table in tables])), masked(Shared(engine, fraction.share, 0, 0))
    )
    coefficients = Shared(engine, words, 0, 0).reshape(len(tables), degree + 1, *place.shape)
    _, *higher = await powers(t, degree)
    factors, higher_powers = await engine.together(masked(coefficients[:, 1:]), masked(stack(higher)))
    sums = coefficients[:, 0] + await dot(factors, t[None].joined(higher_powers)[None], axis=1)
    return [Shared(engine, share, table.bits, table.bound) for share, table in zip(sums.share, tables, strict=True)]


@cache
def fit(function: Function, start: float, length: int, precision: Precision, *, fading: bool = False) -> Table:
    """A `fading` function is 0 all through its first piece."""
    with localcontext(Context(prec=30)):
        step, nodes = (
            Decimal(length) / precision.pieces,
            {node for own in _NODES[: precision.degree + 1] for node in own},
        )
        pieces = [
            {node: function(Decimal(start) + (piece + node) * step) for node in nodes}
            for piece in range(precision.pieces)
        ]
        bound = _OVERSHOOT * float(max(abs(value) for values in pieces for value in values.values()))
        bits = size_of(precision.ring) - SPARE_BITS - ceil_log2(bound)
        words = [[word % (1 << size_of(precision.ring)) for word in _interpolate(v, bits, precision)] for v in pieces]
    if fading:
        words[0] = [0] * (precision.degree + 1)
    return Table(np.array(words, precision.ring).T, bits, bound)


def _interpolate(values: dict[Decimal, Decimal], bits: int, precision: Precision) -> list[int]:
    """Round the coarsest coefficient first, so that the finer ones make up for it."""
    words = []
    for power in reversed(range(precision.degree + 1)):
        nodes, unit = _NODES[power], Decimal(2) ** (power * precision.bits - bits)
        leading = sum(values[node] / math.prod(node - other for other in nodes if other != node) for node in nodes)
        words.append(round(leading / unit))
        values = {node: value - words[-1] * unit * math.prod([node] * power) for node, value in values.items()}
    return words[::-1]
