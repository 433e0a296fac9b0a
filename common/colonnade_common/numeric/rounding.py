"""Rounding and clamping to a grid, on shares. The results are the places on it."""

import math
from itertools import pairwise

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.numeric.comparisons import clamp, floors_of, rounded, shortened
from colonnade_common.numeric.grids import Digits, Steps
from colonnade_common.numeric.products import masked, multiply
from colonnade_common.shares.ring import ROOM, WIDE, ceil_log2
from colonnade_common.shares.values import Shared, concatenate

_BLOCK_CELLS = 1 << 12  # each is compared with every octave


async def step_places(x: Shared, grid: Steps) -> Shared:
    x, room = await rounded(x, max(x.bits, 0), WIDE), ROOM - 2 - grid.per_unit.bit_length()
    if x.width > room:
        low, high = math.floor(grid.low), math.ceil(grid.high)
        x = await clamp(x, low, high, bits=min(x.bits, room - max(-low, high).bit_length()))
    return await clamp(x * grid.per_unit, *grid.span, bits=0)


async def digit_places(x: Shared, grid: Digits) -> Shared:
    cells = (await shortened(await rounded(x, x.bits, WIDE), ROOM - 4)).reshape(-1)
    parts = [await _digit_places(cells[part], grid) for part in blocks(len(cells), _BLOCK_CELLS)]
    return concatenate(parts).reshape(*x.shape)


async def _digit_places(x: Shared, grid: Digits) -> Shared:
    """A value's octave gives its step, and the places of the octaves under it. Beyond the range it has no step."""
    size, step = grid.octave_places, grid.least_step
    starts = [edge for octave in range(1, grid.octaves) if (edge := size * step * 2**octave) <= x.bound]
    edges = [0, *starts, grid.largest, math.inf]
    scales = [*(2.0**-octave / step for octave in range(len(starts) + 1)), 0]
    offsets = [*(size * octave for octave in range(len(starts) + 1)), grid.span[1]]
    ranges = list(pairwise(edges))
    if grid.signed:
        ranges += [(-high, -low) for low, high in ranges]
        scales, offsets = scales * 2, offsets + [-offset for offset in offsets]
    factor = await masked(x)
    hot = (await floors_of(factor, [], WIDE, ranges=ranges))[1].number()
    scale = hot.times(np.array(scales)[:, None], len(starts) + ceil_log2(step)).sum(0)
    steps = (await multiply(factor, scale)).within(2 * size, because="an octave has only so many steps")
    return await rounded(steps, 0) + (hot * np.array(offsets)[:, None]).sum(0)
