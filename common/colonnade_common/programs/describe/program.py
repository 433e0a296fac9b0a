"""Counts, means and variances of each party's columns, overall and in each class.

A figure is suppressed on shares, before anything is opened, if it would be about a few people, or would give such a
figure by subtraction. Arrays have a row for all rows together, and then one for each class. Whether a figure is shown
is decided once overall and once for all classes: those are the two *scopes*.
"""

import math
from dataclasses import dataclass
from typing import Literal, Self, cast

import numpy as np
from pydantic import model_validator

from colonnade_common.arrays import Floats, Indices, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.data.fine_bins import Slots
from colonnade_common.models.context import Context
from colonnade_common.models.marking import Marking
from colonnade_common.models.plan import MAX_ROWS, Forecast
from colonnade_common.models.spec import INFORMATION, QUARTILES, STOP, SURVIVAL_CURVES, TABLE_ONE
from colonnade_common.models.subset import Subset
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.columns import Columns, Layout
from colonnade_common.numeric.comparisons import negative
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.grids import Digits
from colonnade_common.numeric.products import masked, matmul, number, where
from colonnade_common.numeric.room import product
from colonnade_common.programs.describe.curves import curves_shown, open_curves
from colonnade_common.programs.describe.groups import Members
from colonnade_common.programs.describe.information import information_values
from colonnade_common.programs.describe.quartiles import GRID, REACH, quartiles
from colonnade_common.programs.figures import Figures, Marks
from colonnade_common.shares.disclosure import EVERYONE, RARE_ROWS, Opening, Shown
from colonnade_common.shares.grid import BIT, Grid, Whole
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

CURVES, REFUSED = "(curves)", "(refused)"  # among the figures, in place of a party
INFORMING = "(information) "  # and in front of a party
REMEDY = "Leave some columns out with `exclude`."
MAX_NUMBERS, MAX_LEVELS = 1024, 2048  # at one party
_POWER_BITS = {1: 32, 2: 48, 4: 55}
_MEANS, _VARIANCES = Digits(2, significant=14), Digits(2, octaves=47, significant=12, signed=False)
_LEAST_VARIANCE = 2.0**-42  # below this, rounding would spoil it
_FEWEST_EFFECTIVE = 4.5  # (Σx²)² / Σx⁴, where four equal rows make up 95% of the squares
_BLOCK_CELLS = 1 << 20
_SHORT = "a column's squares add up to at most 1"


@dataclass(frozen=True)
class Terms:
    """One party's own."""

    numbers: Floats  # rows × columns of numbers, with a mean square of at most 1, and 0 where a cell is missing
    # Rows × (whether the party holds the row; for each column of numbers whether its cell is present, then whether it
    # also differs from the commonest value, then also from the next; the levels of the other columns).
    marks: Mask
    level_columns: Indices  # within a column, the levels stand from the table's rarest up
    barred: Mask  # the means, the counts of missing cells and the levels that single out a row of the table
    dividing: Mask  # likewise: those of the columns of few values that decide a row's group
    steps: Floats  # the numbers again, in the steps to which quartiles are rounded, and NaN where a cell is missing
    marking: Marking
    slots: Slots  # rows × columns of numbers in bins, if the job wants those


class Describe(Figures[Terms]):
    """`columns` counts each party's columns of numbers, and `widths` the levels of its other columns.

    A party's figures are: the rows; those that it lacks; the means; the variances; the missing cells; the levels'
    counts; the quartiles. One that is suppressed is NaN. The server's `CURVES` are as `open_curves` gives them.
    """

    program: Literal["describe"] = "describe"
    own_figures = "rows of Table 1"

    @property
    def openings(self) -> tuple[Opening, ...]:
        return TABLE_ONE, QUARTILES, INFORMATION, SURVIVAL_CURVES, STOP

    @model_validator(mode="after")
    def _has_its_groups(self) -> Self:
        levels = [size for own in self.marks.values() for size in own.cells]
        if not self.marks or levels not in ([], [self.outputs - 1]) or levels == [1]:
            raise ValueError("its groups do not fit its marks")
        if any(self.binned.values()) and (levels or self.outputs != 3):
            raise ValueError("it has bins, but not two classes")
        return self

    @property
    def is_shaped(self) -> bool:
        """Whether a condition or a column decides who is in a group."""
        return bool(self.condition) or self.is_divided

    @property
    def is_divided(self) -> bool:
        """Whether some party's column gives the groups."""
        return any(own.cells for own in self.marks.values())

    @property
    def curve_times(self) -> int:
        return self.times * self.keeps(SURVIVAL_CURVES) * (SERVER in self.shown)

    def _shows(self) -> list[Shown]:
        shown = [
            Shown(EVERYONE, STOP, bool(self.condition)),
            *curves_shown(self, self.curve_times, self.outputs if self.is_divided else 1),
        ]
        for party, reader in ((own, reader) for own in self.parties for reader in self.readers(own)):
            for grid, count in self.grids(party):
                shown += [
                    Shown(reader, TABLE_ONE.on(grid), self.outputs * count),
                    Shown(reader, TABLE_ONE.on(BIT), 2 * count),
                ]
            count = self.columns[party] * self.keeps(QUARTILES)
            shown += [
                Shown(reader, QUARTILES.on(GRID), 3 * self.outputs * count),
                Shown(reader, QUARTILES.on(BIT), 2 * count),
                Shown(reader, INFORMATION, self._informing(party)),
                Shown(reader, INFORMATION.on(BIT), self._informing(party)),
            ]
        return shown

    def _informing(self, party: str) -> int:
        return self.binned.get(party, 0) * self.keeps(INFORMATION)

    @property
    def _remedy(self) -> str:
        return REMEDY

    def grids(self, party: str) -> list[tuple[Grid, int]]:
        """Return the precision of each kind of `party`'s figures, and how many there are for one group."""
        counts, numbers = Whole(0, self.train), self.columns[party]
        return [(counts, 2), (_MEANS, numbers), (_VARIANCES, numbers), (counts, numbers + self.widths[party])]

    def _cost(self) -> Forecast:
        levels = max(self.widths.values())
        if levels > MAX_LEVELS or max(self.columns.values()) > MAX_NUMBERS:
            return Forecast(math.inf, math.inf)
        terms = {party: 6 * self.columns[party] + self.widths[party] for party in self.parties}
        whole = max((8 * table.rows * terms[party] for party, table in self.tables.items()), default=0)
        picked = 8 * self.train * max(terms.values())
        memory = 1e8 + picked + 80 * levels * levels + 3e3 * max(terms.values()) * self.outputs
        longest = {party: self.tables[party].rows if party in self.tables else self.train for party in self.parties}
        ranked = (
            self.outputs * self.keeps(QUARTILES) * sum(longest[party] * self.columns[party] for party in self.parties)
        )
        curves = self.train * (self.outputs + self.times / 20) * bool(self.times)
        binned = 300 * self.train * sum(map(self._informing, self.parties))
        memory += 60 * self.outputs * max(longest.values()) * bool(ranked) + 1e3 * curves
        return Forecast(
            memory,
            whole + len(self.parties) * (4 * picked + 24 * levels * levels) + 16 * ranked + 2e3 * curves + binned,
        )

    async def _run(self, context: Context[Self, Terms, Marks]) -> dict[str, Floats]:
        def marking(party: str) -> Marking:
            return context.own[party].marking

        subset = await Subset.of(context, marking, lambda: context.server_labels.people)
        if not await subset.is_sound():
            return {REFUSED: np.empty(0)}
        found, read = {}, [party for party in self.parties if self.readers(party)]
        if not read:
            return {}
        members = await Members.of(context, subset, marking)
        for party in read:
            own = _Party(context, party, members)
            values, shown, middles = await own.figures()
            informs = await own.information(shown) if self._informing(party) else None
            for reader in self.readers(party):
                if informs and (informing := await self._opened_information(*informs, reader)) is not None:
                    found[INFORMING + party] = informing
                figures = await self._opened(party, values, shown, reader)
                middle = await self._opened_quartiles(*middles, reader) if middles else None
                if figures is not None:
                    none = np.full((3 * self.columns[party], self.outputs), np.nan)
                    found[party] = np.vstack([figures, none if middle is None else middle])
        # The classes of survival are its outcomes, and a curve for each would mean nothing.
        curved = members if self.is_divided else members.overall()
        if self.curve_times and (curves := await open_curves(context, curved, self.times)) is not None:
            found[CURVES] = curves
        return found

    async def _opened_information(self, values: Shared, shown: Bits, reader: str) -> Floats | None:
        mark, found = await shown.engine.each(
            shown.engine.open(own, to=reader, what=INFORMATION) for own in (shown, values)
        )
        return None if mark is None or found is None else np.where(mark, found, np.nan)

    async def _opened_quartiles(self, values: Shared, shown: Bits, reader: str) -> Floats | None:
        engine, scopes = shown.engine, _scope_of(self.outputs)
        kept = await where(shown[scopes][..., None], values)
        marks, steps = await engine.together(
            engine.open(shown, to=reader, what=QUARTILES), engine.open(kept, to=reader, what=QUARTILES.on(GRID))
        )
        if marks is None or steps is None:
            return None
        return (
            np.where((marks[scopes] > 0)[..., None] & (np.abs(steps) < REACH), steps, np.nan)
            .reshape(self.outputs, -1)
            .T
        )

    async def _opened(self, party: str, values: list[Shared], shown: Bits, reader: str) -> Floats | None:
        engine, grids = shown.engine, self.grids(party)
        marks, parts = await engine.together(
            engine.open(shown, to=reader, what=TABLE_ONE),
            engine.each(
                engine.open(value, to=reader, what=TABLE_ONE.on(grid))
                for value, (grid, _) in zip(values, grids, strict=True)
            ),
        )
        if marks is None:
            return None
        rows, means, variances, counts = cast(list[Floats], parts)
        variances = np.where(variances < _LEAST_VARIANCE, np.nan, variances)
        figures = np.hstack([rows, means * math.sqrt(self.mass(party)), variances * self.mass(party), counts])
        return np.where(marks[_scope_of(self.outputs)] > 0, figures, np.nan).T


def _scope_of(groups: int) -> Indices:
    return np.arange(groups).clip(max=1)


async def _all(*conditions: Bits) -> Bits:
    shape = np.broadcast_shapes(*(condition.shape for condition in conditions))
    return await all_of(stack([condition.broadcast(*shape) for condition in conditions], -1))


async def _either(first: Bits, second: Bits) -> Bits:
    return ~await _all(~first, ~second)


class _Party:
    def __init__(self, context: Context[Describe, Terms, Marks], party: str, members: Members) -> None:
        self._context, self._engine, self._plan, self._party = context, context.engine, context.plan, party
        self._own, self._members = cast(Terms, context.own.get(party)), members  # only its owner reads the first
        # A site may ask for larger cells than the labels need, but not for smaller.
        own = self._engine.input(
            party, lambda: np.clip(self._own.marking.rare_rows, RARE_ROWS, MAX_ROWS), (1,), bits=0, bound=MAX_ROWS
        )
        self._rare_rows = members.subset.rare_rows if self._plan.is_shaped else own

    async def figures(self) -> tuple[list[Shared], Bits, tuple[Shared, Bits] | None]:
        """Return the figures of each kind in `Describe.grids`, with 0 for those suppressed; and which are shown.

        Also return the quartiles, and which of those are to be shown.
        """
        engine, plan, width = self._engine, self._plan, self._plan.columns[self._party]
        barred = engine.input_bits(self._party, lambda: self._own.barred, (2 * width + plan.widths[self._party],))
        dividing = engine.input_bits(self._party, lambda: self._own.dividing, barred.shape)
        # The rows that a condition chooses are a class too.
        allowed = stack([~barred if plan.condition else engine.constant_bits(np.ones(barred.shape)), ~barred])
        rows, people = await self._counts()
        sizes, middles = self._members.rows.value.sum(0), None
        held, present, levels = rows[:, :1], rows[:, 1 : 1 + width], rows[:, 1 + 3 * width :]
        values = [concatenate([sizes[:, None], sizes[:, None] - held], 1), *[engine.zeros((plan.outputs, 0))] * 2]
        sized, whole = await self._shown_of_sizes(people[:, 0])
        shown = [concatenate([sized, whole], 1)]
        if width:
            values[1], values[2], dominated = await self._moments(present)
            *numbers, varied = await self._shown_of_numbers(
                people[:, : 1 + 3 * width], dominated, await _all(allowed[:, : 2 * width], ~dividing[: 2 * width])
            )
            shown += numbers
            if plan.keeps(QUARTILES):
                job, groups = self._context.rows(plan.train), self._members.rows.value
                middles = (
                    await quartiles(job, self._party, lambda: self._own.steps, groups, present),
                    await _all(varied, whole),
                )
        if levels.shape[1]:
            rest = slice(2 * width, None)
            shown.append(await self._shown_of_levels(people[:, 1 + 3 * width :], allowed[:, rest], dividing[rest]))
        values.append(concatenate([held - present, levels], 1))
        marks, edges = concatenate(shown, 1), np.cumsum([0, *(value.shape[1] for value in values)])
        marks = concatenate([marks[:, :2], await _all(marks[:, 2:], whole)], 1)
        by_group = marks[_scope_of(plan.outputs)]
        kept = (
            where(by_group[:, edge : edge + value.shape[1]], value) for value, edge in zip(values, edges, strict=False)
        )
        return await engine.each(kept), marks, middles

    async def information(self, shown: Bits) -> tuple[Shared, Bits]:
        """Return the information values, with 0 for those suppressed; and which are shown."""
        rows, columns = self._context.rows(self._plan.train), self._plan.binned[self._party]
        values, is_safe = await information_values(
            rows, self._party, lambda: self._own.slots, columns, self._members, self._rare_rows
        )
        return await where(is_shown := await _all(is_safe, shown[1, 1]), values), is_shown

    async def _shown_of_sizes(self, held: Shared) -> tuple[Bits, Bits]:
        """Return scopes × 1: whether the groups' sizes are shown, and whether anything else of this party can be.

        The server knows the sizes of its classes, and whom a client lacks in each. Of other groups it does not.
        """
        members, sound = self._members, await self._members.are_sound(self._rare_rows)
        if not self._plan.is_shaped:
            return self._engine.constant_bits(np.ones((2, 1))), sound
        people = members.firsts.value.sum(0)
        sized, few = await self._engine.together(self._are_many(people[:, None]), members.subset.is_few(people - held))
        sized = await _all(sized, sound)
        return sized, await _all(sized, await members.by_scope(~few[:, None]))

    async def _sums(self, terms: Shared, *, of_people: bool = False) -> Shared:
        """Add up in each group. With `of_people`, the sums over each person's first row follow."""
        members = self._members
        groups = (members.rows.joined(members.firsts, 1) if of_people else members.rows).T
        parts = blocks(self._plan.train, _BLOCK_CELLS // (terms.shape[1] + len(groups)))
        return stack([await matmul(groups[:, rows], terms[rows]) for rows in parts]).sum(0)

    async def _counts(self) -> tuple[Shared, Shared]:
        """Return how many rows have each mark, and how many people."""
        plan, party = self._plan, self._party
        width = 1 + 3 * plan.columns[party] + plan.widths[party]
        marks = await self._context.rows(plan.train).numbers(
            party, lambda rows: self._own.marks[rows], width, bits=0, bound=1
        )
        counts = (await self._sums(marks, of_people=plan.repeats > 1)).within(plan.train, because="it counts rows")
        return counts[: plan.outputs], counts[-plan.outputs :]

    async def _power_sums(self, power: int) -> Shared:
        plan, party = self._plan, self._party

        def own(rows: slice) -> Floats:
            powers: Floats = (self._own.numbers[rows] / math.sqrt(plan.mass(party))) ** power
            return powers

        terms = await self._context.rows(plan.train).numbers(
            party, own, plan.columns[party], bits=_POWER_BITS[power], bound=1
        )
        return (await self._sums(terms)).within(1.01 * (math.sqrt(plan.train) if power == 1 else 1), because=_SHORT)

    async def _moments(self, present: Shared) -> tuple[Shared, Shared, Bits]:
        """Return the means and the variances, and whether a few rows make up most of a column's squares."""
        engine, reach = self._engine, 1.02 * math.sqrt(self._plan.train)
        sums, squares, fourths = [await self._power_sums(power) for power in _POWER_BITS]
        inverse = await masked(await reciprocal(stack([present, present - 1]), least=1, bits=22))
        means = await product(sums, inverse[0], bits=44, within=1.02, because=_SHORT)
        # In this form, an error in the mean enters only by its square.
        again = await product(present, means, bits=44, within=reach, because=_SHORT)
        spread = squares - await product(means, sums * 2 - again, bits=48, within=1.05, because=_SHORT)
        variances, squared = await engine.together(
            product(spread, inverse[1], bits=52, within=1.1, because=_SHORT),
            product(squares[0], squares[0], bits=_POWER_BITS[4], within=1.03, because=_SHORT),
        )
        return means, variances, await negative(squared - fourths[0].times(_FEWEST_EFFECTIVE, 1))

    async def _are_many(self, people: Shared) -> Bits:
        """Return scopes × counts."""
        return await self._members.by_scope(~await negative(people - self._rare_rows))

    async def _shown_of_numbers(self, people: Shared, dominated: Bits, allowed: Bits) -> list[Bits]:
        width = len(dominated)
        missing = people[:, :1] - people[:, 1 : 1 + width]
        many, is_complete = await self._engine.together(
            self._are_many(concatenate([people[:, 1:], missing], 1)), negative(missing[0] - 1)
        )
        present, varied, varied_more, lacking = (many[:, k * width : (k + 1) * width] for k in range(4))
        counted = await _either(is_complete, await _all(lacking, present, allowed[:, width:]))
        # The overall mean is that of the classes, weighted by their present cells. So it would give the missing ones.
        overall = self._engine.constant_bits(np.ones(width))
        # If nearly all of a class had one value, its mean would be about the few others.
        middles = await _all(present, varied, allowed[:, :width], stack([overall, counted[1]]))
        means = await _all(middles, ~dominated)
        # And its deviation would count them, if nearly all had one of two.
        return [means, await _all(means, varied_more), counted, middles]

    async def _shown_of_levels(self, people: Shared, allowed: Bits, dividing: Bits) -> Bits:
        """A small level goes. If those that go are few together, so does the level that is next rarest in the table.

        In a `dividing` column all go with it, since the groups' sizes are sums of its levels.
        """
        party, count = self._party, people.shape[1]

        def comes_earlier(_: str, rows: slice) -> Mask:
            columns, places = self._own.level_columns, np.arange(count)
            earlier: Mask = (columns[rows, None] == columns) & (places < places[rows, None])
            return earlier

        earlier = await Columns.share(
            self._engine, Layout([[party]], {party: count}), comes_earlier, rows=count, bits=0, bound=1
        )
        many, shown = await self._are_many(people), list[Bits]()
        for scope in range(2):
            large = await _all(many[scope], allowed[scope], *shown)
            small, marks = await self._engine.together(where(~large[None], people), number(large))
            before, after = await self._engine.together(
                earlier.times(concatenate([small, marks[None]]).T), earlier.premultiplied(small)
            )
            rest = (before[:, :-1].T + small + after).within(self._plan.train, because="it counts people")
            is_whole = await negative(rest[0] - 1)
            is_hidden = await _either((await self._are_many(rest))[scope], ~await negative(before[:, -1] - 1))
            shown.append(await _all(large, await _either(is_whole, await _all(is_hidden, ~dividing))))
        return stack(shown)
