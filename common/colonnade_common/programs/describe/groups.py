"""The groups of Table 1, on shares: all chosen rows, and then each class or each level of some party's column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.marking import Marking
from colonnade_common.models.subset import Subset, server_marks
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.products import Masked, both, dot, masked, multiply, square, where
from colonnade_common.numeric.room import product
from colonnade_common.programs.figures import Figures, Marks
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

_ONE_GROUP = "a row is in one group"


@dataclass(frozen=True)
class Members:
    """Arrays have a column for all chosen rows, and then one for each group."""

    subset: Subset
    rows: Masked
    firsts: Masked  # only each person's first row in a group
    is_empty: Bits
    squares: Shared | None  # of each person's number of rows, added up, if some have several
    leaves_few: Bits  # the condition leaves out a few of its people, and the server could tell which

    @classmethod
    async def of(
        cls, context: Context[Figures[Any], Any, Marks], subset: Subset, own: Callable[[str], Marking]
    ) -> Self:
        engine, plan = context.engine, context.plan
        if owner := next((party for party, counts in plan.marks.items() if counts.cells), None):
            levels = subset.marks[owner].cells[0]

            def commonest() -> Floats:
                sizes = own(owner).marks[:, -levels.shape[1] : -1].sum(axis=0)
                return np.append(np.arange(len(sizes)) == sizes.argmax(), -1.0)

            # The last group has no level. A small one would follow by subtraction, so it joins the commonest.
            few = await negative((await subset.firsts(await subset.chosen(levels[:, -1:]))).sum() - subset.rare_rows)
            moved = await where(few, engine.input(owner, commonest, levels.shape[1:], bits=0, bound=1))
            whole = (levels + await multiply(levels[:, -1:], moved[None])).within(1, because=_ONE_GROUP)
        else:
            whole = server_marks(context, lambda: context.server_labels.groups[:, 1:] > 0, plan.outputs - 1)
        groups, leaves_few = await subset.chosen(whole), engine.constant_bits(np.zeros(plan.outputs))
        # The server has its own columns' sums over its whole groups, so the difference would be those people's cells.
        if owner in (None, SERVER) and plan.outputs > 1 and set(plan.condition) & set(plan.marks) - {SERVER}:
            left = await subset.firsts((whole - groups).within(1, because="a chosen row is in its group"))
            leaves_few = concatenate([leaves_few[:1], await subset.is_few(left.sum(0))])
        rows = concatenate([subset.rows or engine.constant(np.ones((plan.train, 1))), groups], 1)
        marks = await masked(rows)
        firsts, squares = marks, None
        if subset.persons:
            firsts, squares = (
                await masked(await subset.firsts(rows)),
                await dot(marks, await subset.persons.totals(rows), 0),
            )
            squares = squares.within(plan.train**2, because="the people's rows add up to all")
        return cls(subset, marks, firsts, await negative(rows.sum(0) - 1), squares, leaves_few)

    def overall(self) -> "Members":
        squares = self.squares[:1] if self.squares else None
        return Members(
            self.subset, self.rows[:, :1], self.firsts[:, :1], self.is_empty[:1], squares, self.leaves_few[:1]
        )

    async def are_sound(self, rare_rows: Shared) -> Bits:
        """Return scopes × 1: whether the groups can have figures at all.

        People with n rows each count as (Σn)² / Σn², since one with most of a group's rows would be its median.
        """
        sound = ~self.leaves_few
        if self.squares:
            needed = await product(self.squares, rare_rows, bits=0, clamped=True)
            sound = await both(sound, ~await negative(await square(self.rows.value.sum(0)) - needed))
        return await self.by_scope(sound[:, None])

    async def by_scope(self, holds: Bits) -> Bits:
        """From groups × tests, return whether each holds overall, and in every group that has anybody."""
        if len(holds) == 1:
            return stack([holds[0], holds.engine.constant_bits(np.zeros(holds.shape[1]))])
        fails = await both(~holds[1:], ~self.is_empty[1:, None])
        return stack([holds[0], await all_of(~fails.T)])
