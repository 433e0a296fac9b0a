"""The columns that moved a score most, for any model.

A column's move is the row's margin, less its margin with that one cell blank. Moves are ranked on shares. Of each
winner only a code is opened: its party, the number that this party gave it, and its sign.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from colonnade_common.arrays import Array, Floats, Indices, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context, InputMap, Mapped, Separable
from colonnade_common.models.plan import Forecast, ScoringPlan
from colonnade_common.models.spec import MAX_REASON_TEXTS, MAX_REASONS, REASONS
from colonnade_common.numeric.columns import Layout
from colonnade_common.numeric.comparisons import negative, rounded, shortened
from colonnade_common.numeric.join import JobRows
from colonnade_common.numeric.products import dot, masked, switch, where
from colonnade_common.numeric.ranking import arg_max
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.ring import WIDE
from colonnade_common.shares.values import Shared, concatenate, stack

MAX_EXPLAINED = 500  # columns in all: each takes one more score of every row
_CODES_A_PARTY = MAX_REASON_TEXTS + 1
_MARGIN_WIDTH = 47  # which leaves room for weights up to the number of outputs, and for comparing


@dataclass(frozen=True)
class Reasons:
    """Rows × reasons, the largest move first."""

    signs: Indices  # 1 if the column raised the score, −1 if it lowered it, and 0 if no further column moves it
    parties: Indices  # among the plan's
    texts: Indices


@dataclass(frozen=True)
class Variants(Mapped):
    """What one party puts into the search for reasons."""

    inputs: Callable[[slice], list[Array]]  # of some scored rows: as they are, then with each column blank in turn
    texts: Sequence[int]  # for each column, the number of its text; 0 stands for the party's name
    held: Mask  # the scored rows that this party supplies


def left_out(inputs: InputMap, blanked: list[Array], columns: Sequence[Collection[str]]) -> list[Array]:
    """Return `Variants.inputs`, from those of some rows as they are and then with each of the `columns` blank."""
    if not isinstance(inputs, Separable):
        return blanked
    return [blanked[0], *(inputs.without(blanked[0], names) for names in columns)]


class Explain(ScoringPlan, Program[Variants, Floats, Reasons | None]):
    """With several outputs, the server puts in weights of their margins. It gets the reasons."""

    program: Literal["explain"] = "explain"
    reasons: int = Field(ge=1, le=MAX_REASONS)  # for each row
    adverse: bool = False  # only moves that raised the score count
    explained: dict[str, Annotated[int, Field(ge=0, le=MAX_EXPLAINED)]]  # each party's columns, as read

    @model_validator(mode="after")
    def _reasons_fit_the_columns(self) -> Self:
        if not (
            set(self.explained) == set(self.parties)
            and all(len({self.explained[party] for party in group}) == 1 for group in self.groups)
            and self.reasons <= self.layout.width <= MAX_EXPLAINED
        ):
            raise ValueError("its reasons do not fit its columns")
        return self

    @property
    def layout(self) -> Layout:
        return Layout(self.groups, self.explained)

    @property
    def openings(self) -> tuple[Opening, ...]:
        return (REASONS,)

    def _shows(self) -> list[Shown]:
        return [Shown(SERVER, REASONS, self.test * self.reasons)]

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        cost = self.spec.load().scoring_forecast(self, self.test * (1 + self.layout.width))
        joined = max((table.rows * self.columns[party] for party, table in self.joined.items()), default=0)
        return replace(cost, traffic=cost.traffic + 8 * joined * self.layout.width)

    async def _run(self, context: Context[Self, Variants, Floats]) -> Reasons | None:
        opened = []
        copies = (1 + self.layout.width) * max(self.periods.values(), default=1)
        for rows in blocks(self.test, max(self.spec.load().scoring_rows(self) // copies, 1)):
            winners = await _winners(await _moves(context, rows), _codes(context, rows), self)
            opened.append(await context.engine.open(winners, to=SERVER, what=REASONS))
        if not context.engine.holds(SERVER):
            return None
        codes = np.vstack([part for part in opened if part is not None]).astype(np.int64)
        return Reasons(np.sign(codes), *np.divmod(np.maximum(np.abs(codes) - 1, 0), _CODES_A_PARTY))


_Context = Context[Explain, Variants, Floats]


async def _moves(context: _Context, rows: slice) -> Shared:
    """Return rows × columns."""
    engine, plan, count = context.engine, context.plan, rows.stop - rows.start
    copies = 1 + plan.layout.width

    @cache
    def inputs(party: str) -> Array:
        (whole, *blanked), span = context.own[party].inputs(rows), plan.layout.spans[party]
        return np.concatenate([*[whole] * (1 + span.start), *blanked, *[whole] * (copies - 1 - span.stop)])

    # A client with periods brings all of them for each copy of each row.
    tables = {party: copies * count * periods for party, periods in plan.periods.items()}
    places = {
        party: np.arange(0, tables[party], plan.periods[party]) + np.tile(own[rows] % plan.periods[party], copies)
        for party, own in context.places.items()
    }
    [margins] = await plan.spec.load().margins(context, inputs, JobRows.of(engine, copies * count, tables, places), [])
    margins = await shortened(await rounded(margins, margins.bits, WIDE), _MARGIN_WIDTH)
    margins = margins.reshape(copies, count, plan.outputs)
    moves = margins[:1] - margins[1:]
    if plan.outputs == 1:
        return moves[:, :, 0].T
    shape = count, plan.outputs
    weights = engine.input(SERVER, lambda: context.server_labels[rows], shape, bits=0, bound=plan.outputs)
    why = "a row's weights are one 1, or else outputs − 1 and −1 for each of the others"
    return (await dot(moves, weights[None], 2)).within(2 * plan.outputs * moves.bound, because=why).T


def _codes(context: _Context, rows: slice) -> Shared:
    """Return rows × columns. Of a relay group, the member that supplies a row gives its codes."""
    plan, count = context.plan, rows.stop - rows.start
    most = len(plan.parties) * _CODES_A_PARTY

    def own(party: str) -> Array:
        variants = context.own[party]
        return np.outer(variants.held[rows], 1 + plan.parties.index(party) * _CODES_A_PARTY + np.array(variants.texts))

    def shared(party: str) -> Shared:
        return context.engine.input(party, partial(own, party), (count, plan.explained[party]), bits=0, bound=most)

    return concatenate([sum(map(shared, others), shared(first)) for first, *others in plan.groups], 1)


async def _winners(moves: Shared, codes: Shared, plan: Explain) -> Shared:
    """Return the signed codes of the largest moves in each row, and 0 in place of a move of 0."""
    engine = moves.engine
    factor = await masked(moves)
    lowering = await switch(await negative(factor))
    below, flipped = await engine.together(lowering.times(factor), lowering.times(codes))
    sizes = (moves - below * (2 - plan.adverse)).within(moves.bound, because="a move only loses its sign, or goes")
    signed = await masked((codes - flipped * 2).within(codes.bound, because="only signs change"))
    found, largest = [], []
    for _ in range(plan.reasons):
        hot, best = await arg_max(sizes)
        chosen, remaining = await engine.together(switch(hot), masked(sizes))
        found.append((await chosen.times(signed)).sum(1).within(codes.bound, because="one is chosen"))
        largest.append(best)
        sizes = await (~chosen).times(remaining)
    return await where(await negative(-stack(largest, 1)), stack(found, 1))
