"""The rows that a condition on any parties' columns chooses, as a secret 0 or 1 for each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Array, Mask
from colonnade_common.config.analysis import ALL, ANY
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.marking import Marking
from colonnade_common.models.plan import MAX_ROWS, LearningPlan
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import below, negative
from colonnade_common.numeric.products import both, multiply, number, where
from colonnade_common.numeric.ranking import largest
from colonnade_common.numeric.shuffles import Groups
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

_A_BIT = "it is 0 or 1"
TOO_FEW = (
    "job.where chooses too few people, or leaves out too few, so a figure would be about them. It must choose at least "
    "min_rows and twice rare_rows, and leave out at least rare_rows: by default 50 and 10. Change the condition, or "
    "remove it."
)


@dataclass(frozen=True)
class SharedMarks:
    """One party's marks on the job's rows, as `MarkCounts` lists them."""

    clauses: Shared
    blanks: Shared
    piece_blanks: Shared
    cells: list[Shared]
    piece_cells: list[Shared]


@dataclass(frozen=True)
class Subset:
    """Arrays have a row for each of the job's training rows."""

    marks: Mapping[str, SharedMarks]
    rows: Shared | None  # a column, unless all are chosen
    rare_rows: Shared  # the most that any party asks for
    min_rows: Shared
    persons: Groups | None  # if some IDs have several rows

    @classmethod
    async def of(
        cls,
        context: Context[LearningPlan, Any, Any],
        own: Callable[[str], Marking],
        people: Callable[[], Array],
    ) -> Self:
        """Each party calls `own` for itself, and the server `people`, which numbers each row's ID."""
        engine, plan, marks = context.engine, context.plan, {}
        for party, counts in plan.marks.items():
            found, edges = engine.zeros((plan.train, 0)), np.cumsum([0, *counts.widths])
            if edges[-1]:
                cells = partial(lambda party, rows: own(party).marks[rows], party)
                found = await context.rows(plan.train).numbers(party, cells, int(edges[-1]), bits=0, bound=1)
            clauses, blanks, pieces, *rest = (found[:, start:stop] for start, stop in pairwise(edges))
            marks[party] = SharedMarks(clauses, blanks, pieces, rest[: len(counts.cells)], rest[len(counts.cells) :])

        def limits(party: str) -> Array:
            rare = min(max(own(party).rare_rows, RARE_ROWS), MAX_ROWS // 2)
            return np.array([rare, min(max(own(party).min_rows, 2 * rare), MAX_ROWS)])

        given = [engine.input(party, partial(limits, party), (2,), bits=0, bound=MAX_ROWS) for party in plan.marks]
        most = await largest(stack(given, 1))
        persons = await Groups.of(engine, people, plan.train) if plan.repeats > 1 else None
        return cls(marks, await _meeting(plan.condition, marks), most[0], most[1], persons)

    async def chosen(self, marks: Shared) -> Shared:
        return marks if self.rows is None else await multiply(self.rows, marks)

    async def firsts(self, marks: Shared) -> Shared:
        """Keep, in each column, only the first marked row of each person."""
        if not self.persons:
            return marks
        return await where(await negative(await self.persons.earlier(marks) - 1), marks)

    async def is_sound(self) -> bool:
        """Publish whether the condition chooses enough people, and leaves out enough that no difference shows them."""
        if self.rows is None:
            return True
        people = (await self.firsts(concatenate([self.rows, (1 - self.rows).within(1, because=_A_BIT)], 1))).sum(0)
        enough = ~await negative(people - concatenate([self.min_rows, self.rare_rows]))
        return await self.rows.engine.decide(await all_of(enough[None]), what=STOP)

    async def is_few(self, counts: Shared) -> Bits:
        """Return whether each count of people is under `rare_rows`, but not 0."""
        under, none = await counts.engine.together(negative(counts - self.rare_rows), below(counts, [0.5]))
        return await both(under, ~none.reshape(*counts.shape))


def server_marks(context: Context[LearningPlan, Any, Any], marks: Callable[[], Mask], columns: int) -> Shared:
    return context.engine.input(SERVER, marks, (context.plan.train, columns), bits=0, bound=1)


async def any_of(marks: Shared) -> Shared:
    """Return a column that is 1 where any of these is."""
    return await number(~await negative(marks.sum(1, keepdims=True) - 1))


async def _meeting(condition: Sequence[str], marks: Mapping[str, SharedMarks]) -> Shared | None:
    values, used = list[Shared](), dict.fromkeys(marks, 0)
    for step in condition:
        if step in (ALL, ANY):
            first, second = values.pop(), values.pop()
            met = await multiply(first, second)
            values.append(met if step == ALL else (first + second - met).within(1, because=_A_BIT))
        else:
            values.append(marks[step].clauses[:, [used[step]]])
            used[step] += 1
    return values[0] if values else None
