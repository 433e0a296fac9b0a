"""The groups of Table 1, on shares: all chosen rows, and then each class or each level of some party's column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.models.context import Context
from colonnade_common.models.marking import Marking
from colonnade_common.models.subset import Subset, server_marks
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.products import Masked, both, masked, multiply, where
from colonnade_common.programs.figures import Figures, Marks
from colonnade_common.shares.values import Bits, concatenate, stack

_ONE_GROUP = "a row is in one group"


@dataclass(frozen=True)
class Members:
    """Arrays have a column for all chosen rows, and then one for each group."""

    subset: Subset
    rows: Masked
    firsts: Masked  # only each person's first row in a group
    is_empty: Bits

    @classmethod
    async def of(
        cls, context: Context[Figures[Any], Any, Marks], subset: Subset, own: Callable[[str], Marking]
    ) -> Self:
        engine, plan = context.engine, context.plan
        if owner := next((party for party, counts in plan.marks.items() if counts.cells), None):
            levels = await subset.chosen(subset.marks[owner].cells[0])

            def commonest() -> Floats:
                sizes = own(owner).marks[:, -levels.shape[1] : -1].sum(axis=0)
                return np.append(np.arange(len(sizes)) == sizes.argmax(), -1.0)

            # The last group has no level. A small one would follow by subtraction, so it joins the commonest.
            few = await negative((await subset.firsts(levels[:, -1:])).sum() - subset.rare_rows)
            moved = await where(few, engine.input(owner, commonest, levels.shape[1:], bits=0, bound=1))
            groups = (levels + await multiply(levels[:, -1:], moved[None])).within(1, because=_ONE_GROUP)
        else:
            groups = await subset.chosen(
                server_marks(context, lambda: context.server_labels.groups[:, 1:] > 0, plan.outputs - 1)
            )
        rows = concatenate([subset.rows or engine.constant(np.ones((plan.train, 1))), groups], 1)
        marks = await masked(rows)
        firsts = await masked(await subset.firsts(rows)) if subset.persons else marks
        return cls(subset, marks, firsts, await negative(rows.sum(0) - 1))

    def overall(self) -> "Members":
        return Members(self.subset, self.rows[:, :1], self.firsts[:, :1], self.is_empty[:1])

    async def by_scope(self, holds: Bits) -> Bits:
        """From groups × tests, return whether each holds overall, and in every group that has anybody."""
        if len(holds) == 1:
            return stack([holds[0], holds.engine.constant_bits(np.zeros(holds.shape[1]))])
        fails = await both(~holds[1:], ~self.is_empty[1:, None])
        return stack([holds[0], await all_of(~fails.T)])
