"""Keeping a tree's leaves in the order that the columns' owners ask for, as XGBoost does.

Under a split on such a column, one side's leaves stay below the middle of the two children's values, and the other
side's above it. Which splits those are stays in shares.
"""

import numpy as np

from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.products import where
from colonnade_common.shares.values import Bits, Shared, stack

_BETWEEN = "it lies between two values of nodes"


async def ordered_leaves(values: Shared, orders: Bits, low: float, high: float) -> Shared:
    """`values` is trees × nodes, from `low` to `high`, and `orders` is (rising, falling) × trees × inner nodes."""
    trees, inner = orders.shape[1:]
    bounds = values.engine.constant(np.broadcast_to(np.array([low, high])[:, None, None], (2, trees, 1)), values.bits)
    for level in range(inner.bit_length()):
        parents, both_sides = slice((1 << level) - 1, (2 << level) - 1), np.arange(2 << level) // 2
        bounds = bounds[:, :, both_sides]
        children = await _held(values[:, parents.stop : 2 * parents.stop + 1], bounds)
        middles = (children[:, 0::2] + children[:, 1::2]).scaled(-1)[:, both_sides]
        # Under a rising split, the middle is the left child's upper bound and the right child's lower one.
        own = orders[:, :, parents]
        moved = stack([own[::-1], own], 3).reshape(2, trees, -1)
        bounds = (bounds + await where(moved, middles[None] - bounds)).within(bounds.bound, because=_BETWEEN)
    return await rounded(await _held(children, bounds), values.bits)


async def _held(values: Shared, bounds: Shared) -> Shared:
    gaps = bounds - values[None]
    moves = await where(await negative(stack([-gaps[0], gaps[1]])), gaps)
    return (values + moves.sum(0)).within(bounds.bound, because=_BETWEEN)
