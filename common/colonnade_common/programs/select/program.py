"""Selection on shares: a screen of each column by itself, and then the joint elimination."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from colonnade_common.arrays import Floats, Indices, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.plan import Forecast, LearningPlan, Outputs
from colonnade_common.models.spec import STOP
from colonnade_common.numeric.columns import MEMORY_BYTES, Columns, Layout
from colonnade_common.numeric.comparisons import rounded
from colonnade_common.numeric.products import dot, masked, number
from colonnade_common.numeric.ranking import top
from colonnade_common.programs.program import Program
from colonnade_common.programs.select.cohort import BITS, centred_columns
from colonnade_common.programs.select.elimination import eliminate, fit_all, tested_columns
from colonnade_common.programs.select.inputs import CandidateColumns, Targets
from colonnade_common.programs.select.settings import MAX_SURVIVORS, SelectSettings
from colonnade_common.programs.select.spec import COLUMN_COUNTS, F_STATISTICS, KEPT, MOST_DECISIONS, OPENS
from colonnade_common.shares.disclosure import EVERYONE, Opening, Shown
from colonnade_common.shares.grid import Whole
from colonnade_common.shares.values import Bits, Shared, concatenate

_UNIT = "the columns and the targets are no longer than 1"
_TIE_BITS = 26  # copies of a column differ by rounding alone, and stay in order
_BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Selection:
    counts: dict[str, dict[str, int]]  # by stage and party
    eliminated: bool
    # For each party here: the places of its candidates that stay, and the F of each survivor before the first drop.
    kept: dict[str, Indices]
    survivors: dict[str, Indices]
    f_statistics: dict[str, list[float | None]]


class Select(LearningPlan, Program[CandidateColumns, Targets, Selection]):
    """The server puts in its orthonormal targets."""

    program: Literal["select"] = "select"
    own_figures = "F statistics"
    settings: SelectSettings
    outputs: Outputs  # the targets

    on_cluster = True

    @property
    def survivors(self) -> int:
        return min(self.settings.keep or 1, sum(self.widths.values()))

    @property
    def elimination_room(self) -> int:
        """The most survivors that the elimination takes."""
        return max(min(self.train - self.outputs - 1, MAX_SURVIVORS), 0)

    @property
    def openings(self) -> tuple[Opening, ...]:
        return OPENS

    def _shows(self) -> list[Shown]:
        width, parties = sum(self.widths.values()), len(self.parties)
        screens, eliminates = (
            self.survivors < width,
            self.settings.eliminate and self.survivors <= self.elimination_room,
        )
        left = {party: min(own, self.survivors) * eliminates for party, own in self.widths.items()}
        return [
            Shown(EVERYONE, STOP, MOST_DECISIONS * eliminates),
            Shown(
                EVERYONE, COLUMN_COUNTS.on(Whole(0, max(self.widths.values()))), parties * (screens + 2 * eliminates)
            ),
            *(Shown(party, KEPT, self.widths[party] * screens + 2 * left[party]) for party in self.parties),
            *(Shown(party, F_STATISTICS, left[party]) for party in self.shown),
        ]

    @property
    def _remedy(self) -> str:
        return "Lower keep under [select], or set eliminate = false there."

    def _cost(self) -> Forecast:
        width, joint = sum(self.widths.values()), min(self.survivors, self.elimination_room) + self.outputs
        matrix = 16 * self.train * joint
        disk = matrix if matrix > MEMORY_BYTES else 0
        memory = 4e8 + 2 * matrix - disk + 200 * joint * joint + 300 * width * self.outputs
        return Forecast(
            memory,
            8 * matrix + 40 * self.train * width + 4e3 * width + joint * joint * (2e3 + 300 * self.outputs),
            disk,
        )

    async def _run(self, context: Context[Self, CandidateColumns, Targets]) -> Selection:
        return await _select(context)


_Context = Context[Select, CandidateColumns, Targets]


async def _select(context: _Context) -> Selection:
    engine, plan, settings = context.engine, context.plan, context.plan.settings
    survivors: dict[str, Indices] = {party: np.arange(plan.widths[party]) for party in context.own}
    counts = {"candidates": dict(plan.widths), "screened": dict(plan.widths)}
    if (keep := plan.survivors) < sum(plan.widths.values()):
        counts["screened"], survivors = await _tell_owners(
            context, context.layout, await _screen(context, survivors, keep)
        )
    if not settings.eliminate or keep > plan.elimination_room:
        return Selection({**counts, "kept": counts["screened"]}, False, survivors, survivors, {})

    layout = Layout(plan.groups, counts["screened"])
    fitted = await fit_all(await _gram(context, layout, survivors), plan.outputs)
    counts["independent"], independent = await _tell_owners(context, layout, fitted.alive)
    count, tested = sum(counts["independent"].values()), await tested_columns(fitted)

    def freedom(columns: int) -> float:
        return (plan.train - columns - plan.outputs) / plan.outputs

    def threshold(columns: int) -> Shared:
        def ratio() -> float:
            from scipy.special import fdtri  # a fifth of a second that only the server pays

            return min(
                fdtri(plan.outputs, plan.train - columns - plan.outputs, 1 - settings.alpha) / freedom(columns), 1e6
            )

        return engine.input(SERVER, ratio, (1,), bits=tested.ratios.bits, bound=1e6)

    statistics: dict[str, list[float | None]] = {}
    for party in plan.shown:
        if (own := await engine.open(tested.ratios[layout.spans[party]], to=party, what=F_STATISTICS)) is not None:
            values = (own.clip(0) * freedom(count)).tolist()
            statistics[party] = [value if place in independent[party] else None for place, value in enumerate(values)]
    counts["kept"], kept = await _tell_owners(context, layout, await eliminate(fitted, tested, count, threshold))
    return Selection(counts, True, {party: survivors[party][kept[party]] for party in kept}, survivors, statistics)


def _targets(context: _Context, rows: slice) -> Shared:
    shape = context.plan.outputs, rows.stop - rows.start
    return context.engine.input(SERVER, lambda: context.server_labels.values[rows].T, shape, bits=BITS, bound=1)


async def _screen(context: _Context, candidates: Mapping[str, Indices], keep: int) -> Bits:
    """A column's own F (one-way ANOVA, for classes) grows with the length of its correlations with the targets."""
    targets, parts = await masked(_targets(context, slice(0, context.plan.train))), []
    for party in context.plan.parties:
        async for columns in centred_columns(context, party, candidates, context.plan.widths[party]):
            parts.append(await columns.correlations(targets))
    correlations = await masked(concatenate(parts, 1))
    scores = await rounded((await dot(correlations, correlations, 0)).within(1.03, because=_UNIT), _TIE_BITS)
    keys = scores.scaled(_TIE_BITS + len(scores).bit_length()).padded(0) + np.arange(len(scores))[::-1]
    return await top(keys, keep)


async def _gram(context: _Context, layout: Layout, survivors: Mapping[str, Indices]) -> Shared:
    """Return the inner products among all parties' survivors, and then the targets."""
    engine, plan, size = context.engine, context.plan, layout.width
    parts = [
        await columns.of_unit_length()
        for party in plan.parties
        async for columns in centred_columns(context, party, survivors, layout.widths[party])
    ]
    whole = concatenate(parts, 1)

    async def computed(group: Sequence[str], rows: slice) -> Shared:
        return whole[rows, layout.spans[group[0]]]

    def values(party: str, rows: slice) -> Floats:
        return context.own[party].values(rows, survivors[party])

    matrix = await Columns.share(
        engine, layout, values, rows=context.rows(plan.train), bits=BITS, bound=whole.bound, computed=computed
    )
    products = engine.zeros((size + plan.outputs, size))
    for rows in blocks(plan.train, _BLOCK_CELLS // (size + plan.outputs)):
        products += await matrix[rows].premultiplied(concatenate([whole[rows].T, _targets(context, rows)]))
    among_targets = concatenate([products[size:].T, engine.constant(np.eye(plan.outputs))])
    return concatenate([products, among_targets], 1).within(1.001, because=_UNIT)


async def _tell_owners(context: _Context, layout: Layout, marked: Bits) -> tuple[dict[str, int], dict[str, Indices]]:
    """Open each party's marks to it, and their counts to everyone."""
    engine, spans, numbers = context.engine, layout.spans, await number(marked)
    opened = await engine.each(engine.open(marked[span], to=party, what=KEPT) for party, span in spans.items())
    counts = await engine.publish(concatenate([numbers[span].sum() for span in spans.values()]), what=COLUMN_COUNTS)
    own: dict[str, Indices] = {
        party: np.flatnonzero(marks) for party, marks in zip(spans, opened, strict=True) if marks is not None
    }
    return dict(zip(spans, counts, strict=True)), own
