"""Growing trees on shares, a level at a time. Trees are full: "no split" is one more candidate.

Nobody learns a histogram, a split or which rows a node holds. Nodes are numbered level by level, left to right.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import blocks
from colonnade_common.models.trees.monotone import ordered_leaves
from colonnade_common.models.trees.settings import TreesSettings
from colonnade_common.numeric.binary import binary, xor_of_marked
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import BitColumns, Columns
from colonnade_common.numeric.comparisons import absolute, below, clamp, negative, shortened, truncate
from colonnade_common.numeric.functions import inverse_root, normalise
from colonnade_common.numeric.polynomials import Precision
from colonnade_common.numeric.products import Masked, both, masked, multiply, square, switch, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.numeric.room import bits_left
from colonnade_common.shares.ring import NARROW, WIDE, Ring, ceil_log2
from colonnade_common.shares.values import Bits, Joinable, Shared, concatenate, stack

LEAF_REACH = 8.0
WHOLE_DIGITS = 4  # of a leaf plus its reach
_HIGHEST_LEAF = LEAF_REACH - 2.0**-8
CANDIDATE_CELLS = 1 << 15  # nodes × candidates that are ranked at once
_LEAST_WEIGHT = 2.0**-7  # of a child, whatever min_child_weight says
_ROOTS = Precision(NARROW, pieces=16, degree=2, bits=7)
_SUM_WIDTH, _LEAST_SUM_WIDTH = 30, 6  # an l2 that leaves the sums less is refused as too large
_GAIN_WIDTH, _ROOT_BITS = 40, 13
_SOME_ROWS = "it is a sum over some of the rows"


@dataclass(frozen=True)
class Block:
    """Whether some rows go left at each candidate, as bits and, for training rows, as numbers."""

    rows: slice
    bits: BitColumns
    numbers: Columns | None


@dataclass(frozen=True)
class Trees:
    choices: Bits  # trees × inner nodes × candidates, one-hot
    leaves: Bits  # trees × leaves × the binary digits of each leaf plus `LEAF_REACH`
    gains: Shared  # trees × inner nodes


@dataclass(frozen=True)
class Grower:
    settings: TreesSettings
    blocks: Sequence[Block]
    gradient_sum: float  # no node's gradients add up to more, in absolute value
    hessian_sum: float
    leaf_bits: int
    orders: Bits | None = None  # (rising, falling) × candidates, if any party has set `monotone`

    @property
    def _least_weight(self) -> float:
        """Limits beyond the weight of all rows are alike, and would only take up bits."""
        return min(max(self.settings.min_child_weight, _LEAST_WEIGHT), 2 * self.hessian_sum + 1)

    def _apart(self, sums: Shared) -> tuple[Shared, Shared]:
        """Return the gradients' sums and the hessians', which stand along the last axis."""
        gradient = sums[..., 0].within(self.gradient_sum, because=_SOME_ROWS)
        return gradient, sums[..., 1].within(self.hessian_sum, because=_SOME_ROWS)

    async def grow(self, derivatives: Sequence[Shared], allowed: Bits | None) -> tuple[Trees, list[Bits]]:
        """Return the trees, and for each block the rows of each inner node's left child.

        `derivatives` has trees × (gradient, hessian) × rows for each block of training rows, and `allowed` the
        candidates on which each tree may split.
        """
        engine, trees = derivatives[0].engine, len(derivatives[0])
        factors = [await masked(block) for block in derivatives]
        members = [engine.constant_bits(np.ones((trees, 1, block.bits.rows))) for block in self.blocks]
        lefts: list[list[Bits]] = [[] for _ in self.blocks]
        choices, totals = [], []
        # Trees × nodes × (gradient, hessian) × candidates: the sums over the rows that would go left.
        sums = await self._histograms(factors, None)
        for level in range(self.settings.depth):
            if level:
                found = await self._histograms(factors, [left[-1] for left in lefts])
                sums = _siblings(found, sums - found).within(found.bound, because=_SOME_ROWS)
            penalty_bits = ceil_log2(sums.bound + 2 * self.settings.l2) - ceil_log2(sums.bound)
            coarse = await shortened(sums, max(_SUM_WIDTH - penalty_bits, _LEAST_SUM_WIDTH))
            hot = await self._choose(coarse, allowed)
            for index, block in enumerate(self.blocks):
                goes = await block.bits.chosen(hot.reshape(-1, hot.shape[-1]))
                left = goes.reshape(trees, 1 << level, -1)
                lefts[index].append(left := await both(members[index], left) if level else left)
                members[index] = _siblings(left, members[index] ^ left)
            choices.append(hot)
            totals.append(coarse[..., 0])
        last = (await where(hot[:, :, None], coarse)).sum(3).within(coarse.bound, because="one candidate is chosen")
        totals.append(_siblings(last, totals[-1] - last).within(coarse.bound, because=_SOME_ROWS))
        chosen = concatenate(choices, 1)
        leaves, gains = await self._leaves_and_gains(concatenate(totals, 1), chosen)
        return Trees(chosen, leaves, gains), [concatenate(left, 1) for left in lefts]

    async def _histograms(self, derivatives: Sequence[Masked], members: Sequence[Bits] | None) -> Shared:
        parts = []
        for index, factor in enumerate(derivatives):
            values, numbers = factor.value[:, None], self.blocks[index].numbers
            if members:
                values = await (await switch(members[index][:, :, None], NARROW)).times(factor[:, None])
            assert numbers is not None
            sums = await numbers.premultiplied(values.reshape(-1, len(numbers)))
            parts.append((await truncate(sums, sums.bits, WIDE)).reshape(*values.shape[:3], -1))
        return sum(parts[1:], parts[0]).within(max(self.gradient_sum, self.hessian_sum), because=_SOME_ROWS)

    async def _choose(self, sums: Shared, allowed: Bits | None) -> Bits:
        trees, nodes, _, candidates = sums.shape
        flat, tree_of = sums.reshape(-1, 2, candidates), np.repeat(np.arange(trees), nodes)
        chosen = [
            await self._best(flat[part], allowed[tree_of[part]] if allowed else None)
            for part in blocks(len(flat), CANDIDATE_CELLS // candidates)
        ]
        return concatenate(chosen).reshape(trees, nodes, candidates)

    async def _best(self, sums: Shared, allowed: Bits | None) -> Bits:
        """Return a one-hot row for each node's candidate of highest gain.

        With A and B the children's hessians plus l2, a split's score G_L² / A + G_R² / B is G² / (A + B), which is
        the same for all candidates, plus D² / (AB (A + B)), where D = G_L B − G_R A. So |D| / √(AB) ranks them, with
        one root for each, and nothing cancels.
        """
        engine, l2 = sums.engine, self.settings.l2
        least = self._least_weight + l2
        gradient, hessian = self._apart(sums.transpose(0, 2, 1))
        heaviest = self.hessian_sum + l2 + 1
        left, a, both_sides = await engine.together(
            masked(gradient), masked(hessian + l2), masked(hessian[:, :1] + 2 * l2)
        )
        b = both_sides - a
        weights = a[None].joined(b[None]).within(heaviest, because=_SOME_ROWS)
        product = (await multiply(a, b)).within((heaviest + l2) ** 2 / 4, because="A + B is the node's weight and 2 l2")
        difference = await multiply(left, both_sides) - await multiply(left[:, :1], a)
        difference = difference.within(self.gradient_sum * heaviest, because="the children share no row")
        bound = 1.02 * self.gradient_sum * math.sqrt(heaviest / least)

        async def usable() -> Bits:
            light, in_order = await engine.together(below(weights, [least]), self._in_order(difference))
            found = await all_of(stack([~light[0, 0], ~light[0, 1], *in_order, *([allowed] if allowed else [])], -1))
            no_split = np.broadcast_to(np.arange(found.shape[1]) == 0, found.shape)
            return (found & ~no_split) ^ engine.constant_bits(no_split)

        async def size() -> Shared:
            root_bits = _ROOT_BITS + max(ceil_log2(product.bound) // 2, 0)
            bits = min(difference.bits, bits_left(4 * bound, taken=root_bits))
            return await where(*await engine.together(usable(), absolute(difference, bits)))

        scaled, sizes = await engine.together(normalise(product, least=least * least / 4), size())
        roots, sizes = await engine.together(scaled.inverse_root(_ROOT_BITS, _ROOTS), multiply(sizes, scaled.power(-1)))
        ranks = (await multiply(sizes, roots)).within(bound, because="|D| ≤ G max(A, B), and neither is below `least`")
        return await place_of_largest(ranks)

    async def _in_order(self, difference: Shared) -> list[Bits]:
        """D is negative just where the left child would score higher than the right."""
        if self.orders is None:
            return []
        rising, falling = self.orders[0][None], self.orders[1][None]
        return [~(falling ^ await both(await negative(difference), rising ^ falling))]

    async def _leaves_and_gains(self, totals: Shared, choices: Bits) -> tuple[Bits, Shared]:
        engine, settings, inner = totals.engine, self.settings, (1 << self.settings.depth) - 1
        gradient, hessian = self._apart(totals)
        weight = self._least_weight
        roots, heavy = await engine.together(
            inverse_root(hessian + settings.l2, least=weight + settings.l2, bits=20), negative(hessian - weight)
        )
        root, kept = await engine.together(masked(await shortened(roots, 31)), where(~heavy, gradient))
        standard = await shortened(await multiply(kept, root), 30)  # G / √(H + l2)

        async def leaves() -> Bits:
            nodes = slice(inner if self.orders is None else 0, None)
            steps = await shortened(await multiply(standard[:, nodes], root[:, nodes]), 40)
            steps = steps.times(-settings.learning_rate, 19 - ceil_log2(settings.learning_rate))
            steps = await clamp(steps, -LEAF_REACH, _HIGHEST_LEAF, bits=self.leaf_bits)
            if self.orders is not None:
                orders = (await both(choices[None], self.orders[:, None, None])).parity(3)
                steps = await ordered_leaves(steps, orders, -LEAF_REACH, _HIGHEST_LEAF)
            return await binary(steps + LEAF_REACH, WHOLE_DIGITS + self.leaf_bits)

        async def gains() -> Shared:
            # Far beyond any real score, which is about the number of rows at the most.
            reach = 8 * math.sqrt(self.gradient_sum)
            scores = await shortened(await square(await clamp(standard, -reach, reach)), _GAIN_WIDTH)
            return scores[:, 1::2] + scores[:, 2::2] - scores[:, :inner]

        return await engine.together(leaves(), gains())


def _siblings(left: Joinable, right: Joinable) -> Joinable:
    return stack([left, right], 2).reshape(len(left), -1, *left.shape[2:])


async def leaf_values(lefts: Bits, leaves: Bits, ring: Ring) -> Shared:
    """Return trees × rows: each row's leaf, from the rows of each inner node's left child.

    A row gets the last leaf's digits, XOR a jump for each turn to the left: from the last leaf under that node, to the
    last under its left child.
    """
    count = leaves.shape[1]
    spans = [(count >> level, node) for level in range(count.bit_length() - 1) for node in range(1 << level)]
    last = np.array([(node + 1) * span - 1 for span, node in spans])
    jumps = leaves[:, last - np.array([span // 2 for span, _ in spans])] ^ leaves[:, last]
    marks = concatenate([lefts, lefts.engine.constant_bits(np.ones((len(lefts), 1, lefts.shape[2])))], 1)
    words = await xor_of_marked(marks, concatenate([jumps, leaves[:, -1:]], 1), ring)
    return (words.scaled(WHOLE_DIGITS - leaves.shape[2]) - LEAF_REACH).within(LEAF_REACH, because="leaves are clamped")
