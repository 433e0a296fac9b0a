"""Which rows a fit takes, how many cells each term lacks, and which interactions have a cell of few people."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.errors import quote_some
from colonnade_common.models.context import Fitting
from colonnade_common.models.linear.crossing import by_crossing, multiplied, term_counts
from colonnade_common.models.linear.limits import Limits
from colonnade_common.models.linear.notes import LACKING, TOO_FEW_CASES
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.models.linear.spec import FIT, TERMS
from colonnade_common.models.losses import RowWeights, counted_rows
from colonnade_common.models.marking import Marking
from colonnade_common.models.plan import FitPlan
from colonnade_common.models.spec import STOP, WITHHELD
from colonnade_common.models.subset import TOO_FEW, Subset, any_of, server_marks
from colonnade_common.numeric.borrows import all_of
from colonnade_common.numeric.comparisons import negative, rounded
from colonnade_common.numeric.functions import reciprocal
from colonnade_common.numeric.products import matmul, multiply, number, square, where
from colonnade_common.numeric.room import dot_product, product
from colonnade_common.shares.disclosure import RARE_ROWS, Opening, Shown
from colonnade_common.shares.grid import BIT, Whole
from colonnade_common.shares.values import Bits, Shared, concatenate

_ONE_IN = 20  # a term may lack so few of its cells without a choice of `missing`
_LABEL_BITS = 24


def is_chosen(plan: FitPlan) -> bool:
    """Whether the fit takes only some rows, which nobody knows."""
    return bool(plan.condition) or LinearSettings.model_validate(plan.settings).missing == "complete"


def is_analysis(plan: FitPlan) -> bool:
    """Whether the server has shaped the fit, so that every party's `rare_rows` applies to all of its columns."""
    return plan.has_terms or is_chosen(plan)


def _counts(plan: FitPlan, what: Opening) -> Opening:
    return what.on(Whole(-1, plan.train))


def cases_shown(plan: FitPlan) -> list[Shown]:
    shown = [Shown(SERVER, _counts(plan, FIT), 3 * is_chosen(plan))]
    for party in plan.marks:
        terms, _ = term_counts(plan, party)
        for reader in plan.readers(party):
            shown.append(Shown(reader, _counts(plan, TERMS), terms * Limits.of(plan).has_effects))
            shown.append(Shown(reader, WITHHELD.on(BIT), terms * _has_interactions(plan)))
    return shown


def _has_interactions(plan: FitPlan) -> bool:
    return bool(plan.crossings) or any(own.cells for own in plan.marks.values())


@dataclass(frozen=True)
class Cases:
    """Arrays are columns over the training rows."""

    context: Fitting
    subset: Subset
    chosen: Shared | None  # by the condition, and for being complete
    counted: Shared  # those of them that carry any weight
    people: Shared  # the first of those of each ID
    missing: Mapping[tuple[str, str], Floats | None]  # by party and reader: each term's count, or -1 if it is few

    @classmethod
    async def of(cls, context: Fitting) -> Self | str:
        """Return the reason why there can be no fit, if there is one."""
        engine, plan, settings = context.engine, context.plan, LinearSettings.model_validate(context.plan.settings)

        def marking(party: str) -> Marking:
            own = context.own[party].marking
            assert own is not None
            return own

        subset = await Subset.of(context, marking, lambda: np.asarray(context.server_labels.people))
        if not await subset.is_sound():
            return TOO_FEW
        blanks, chosen = await _blanks(plan, subset), subset.rows
        if settings.missing == "complete":
            whole = 1 - await any_of(concatenate(list(blanks.values()), 1))
            chosen = await subset.chosen(whole.within(1, because="it is 0 or 1"))
        counted = server_marks(context, lambda: counted_rows(context)[:, None], 1)
        counted = await multiply(chosen, counted) if chosen else counted
        missing: dict[tuple[str, str], Floats | None] = {}
        cases = cls(context, subset, chosen, counted, await subset.firsts(counted), missing)
        if chosen and not await engine.decide(await cases._are_enough(chosen), what=STOP):
            return TOO_FEW_CASES
        if not (Limits.of(plan).has_effects and any(map(plan.readers, plan.parties))):
            return cases
        lacking = {party: await subset.chosen(own) for party, own in blanks.items() if own.shape[1]}
        for found in await engine.each(cases._open_missing(party, own) for party, own in lacking.items()):
            missing |= found
        if settings.missing or not lacking:
            return cases
        counts = concatenate([own.sum(0) for own in lacking.values()])
        within = await all_of((~await negative(cases.eligible - counts * _ONE_IN))[None])
        return cases if await engine.decide(within, what=STOP) else cases._lacking()

    @property
    def eligible(self) -> Shared:
        """How many rows meet the condition."""
        rows = self.subset.rows
        return rows.sum() if rows else self.context.engine.constant([self.context.plan.train])

    async def _are_enough(self, chosen: Shared) -> Bits:
        """The rules that the server applies to the cohort, for the rows that it cannot see."""
        context, plan, least = self.context, self.context.plan, self.subset.min_rows
        margins = [self.people.sum() - least]
        if plan.task.labels_are == "numbers":
            margins.append(await self._undominated())
        else:

            def classes() -> Mask:
                outputs = plan.task.outputs(context.server_labels.taught.train) > 0.5
                return np.hstack([outputs, ~outputs])

            members = await multiply(self.counted, server_marks(context, classes, 2 * plan.outputs))
            margins.append((await self.subset.firsts(members)).sum(0) - RARE_ROWS)
        if plan.weight_bound:
            values = (await RowWeights.share(context, chosen)).values
            assert values is not None
            weights = await rounded(values.value[:, :1], 16)
            whole, squares = await context.engine.together(
                product(weights.sum(), weights.sum(), bits=8), dot_product(weights.T, weights.T, bits=16)
            )
            margins.append(whole - await product(squares, least, bits=8, clamped=True))
        return await all_of(concatenate([~own for own in await context.engine.each(map(negative, margins))])[None])

    async def _undominated(self) -> Shared:
        """Return what is below 0 if fewer than `RARE_ROWS` rows make up over 95% of the label's variance."""
        context, counted, rows = self.context, self.counted, self.context.plan.train

        def scaled() -> Floats:
            values = context.plan.task.outputs(context.server_labels.true.train)
            values = values - np.median(values)
            return values / (np.abs(values).max() or 1)

        labels = context.engine.input(SERVER, scaled, (rows, 1), bits=_LABEL_BITS, bound=1)
        share, sums = await context.engine.together(
            reciprocal(counted.sum(), least=1, bits=22), matmul(counted.T, labels)
        )
        mean = await product(sums, share, bits=_LABEL_BITS, within=1.01, because="it is a mean")
        squares = await rounded(await square(await multiply(counted, labels - mean)), 56 - rows.bit_length() - 5)
        large = await negative(squares.sum() - squares * (_ONE_IN * (RARE_ROWS - 1)))
        count, theirs = (await number(large)).sum(), (await where(large, squares)).sum()
        passes = await number(~await negative(concatenate([count - RARE_ROWS, squares.sum() * 19 - theirs * 20])))
        return passes.sum() - 1

    async def _suppressed(self, counts: Shared, few: Bits) -> Shared:
        return (await where(~few, counts + 1) - 1).within(self.context.plan.train, because="it counts rows")

    async def _open_missing(self, party: str, blanks: Shared) -> dict[tuple[str, str], Floats | None]:
        engine, plan = self.context.engine, self.context.plan
        if not plan.readers(party):
            return {}
        # The rows that have the cell would follow by subtraction.
        present = ((self.subset.rows or 1) - blanks).within(1, because="a row that is counted meets the condition")
        few = await self.subset.is_few((await self.subset.firsts(concatenate([blanks, present], 1))).sum(0))
        counts = await self._suppressed(blanks.sum(0), ~await all_of(~few.reshape(2, -1).T))
        return {(party, to): await engine.open(counts, to=to, what=_counts(plan, TERMS)) for to in plan.readers(party)}

    def _lacking(self) -> str:
        """Only the server's text is read."""
        context, named = self.context, dict[str, float]()
        for (party, reader), counts in self.missing.items():
            if reader == SERVER and counts is not None and (read := context.legend(party, SERVER)):
                named |= zip(read.terms, counts, strict=False)
        most = sorted((name for name in named if named[name] * _ONE_IN > context.plan.train), key=lambda n: -named[n])
        found = ", ".join(f"{quote_some([name])} lacks {named[name]:,.0f}" for name in most[:8])
        return LACKING.format(which=f"Of {context.plan.train:,} rows, {found}. " * bool(most))

    async def few_left_out(self) -> tuple[Bits, Shared]:
        """Return whether the incomplete people are few, and how many rows they have."""
        assert self.chosen is not None
        lost = ((self.subset.rows or 1) - self.chosen).within(1, because="a chosen row meets the condition")
        return await self.subset.is_few((await self.subset.firsts(lost)).sum()), lost.sum()

    async def open_rows(self) -> dict[str, Any]:
        """Return entries of the server's summary: the rows that meet the condition, those fitted, and their events."""
        if not (chosen := self.chosen):
            return {}
        context, engine, plan = self.context, self.context.engine, self.context.plan
        has_events, (few, _) = plan.task.labels_are == "two classes", await self.few_left_out()
        classes = server_marks(
            context,
            lambda: plan.task.members(context.server_labels.true.train) if has_events else np.zeros(2, np.bool_),
            2,
        )
        inside = await multiply(chosen, classes)
        sides = concatenate([inside, (classes - inside).within(1, because="it is 0 or 1")], 1)
        many = ~concatenate([await self.subset.is_few((await self.subset.firsts(sides)).sum(0)), few])
        counts = await self._suppressed(
            concatenate([chosen.sum(), inside.sum(0)[1]]), concatenate([few, ~await all_of(many[None])])
        )
        if (
            opened := await engine.open(concatenate([self.eligible, counts]), to=SERVER, what=_counts(plan, FIT))
        ) is None:
            return {}
        names = ["eligible", "fitted", *["events"] * has_events]
        return {"rows": {name: int(count) if count >= 0 else None for name, count in zip(names, opened, strict=False)}}

    async def thin_terms(self) -> dict[str, Bits]:
        """Mark each party's terms that are within an interaction of which some cell has few people."""
        context, plan, marks = self.context, self.context.plan, self.subset.marks
        if not (_has_interactions(plan) and any(map(plan.readers, plan.parties))):
            return {}
        pieces = by_crossing(plan, {party: own.piece_cells for party, own in marks.items()})
        interactions = [*([cells] for own in marks.values() for cells in own.cells), *pieces]

        async def has_few(parts: list[Shared]) -> Shared:
            people = await self.subset.firsts(await multiplied([self.counted, *parts], bits=0))
            return (await number(await self.subset.is_few(people.sum(0)))).sum()

        @cache
        def within() -> dict[str, list[bool]]:
            analysis = context.server_labels.analysis
            own = (term for party in marks for term in analysis.terms_of(party) if len(term.factors) > 1)
            wholes = [*own, *analysis.crossings]
            return {term.label: [whole.contains(term) for whole in wholes] for term in analysis.terms or ()}

        def contained(party: str) -> Array:
            read = context.legend(party, SERVER) if party == SERVER or party in context.server_labels.legends else None
            found = np.zeros((term_counts(plan, party)[0], len(interactions)))
            for row, name in zip(found, read.terms if read else (), strict=False):
                row[:] = within().get(name, False)
            return found

        few = concatenate(await context.engine.each(map(has_few, interactions)))[:, None]

        async def marked(party: str) -> Bits:
            shape = term_counts(plan, party)[0], len(few)
            matrix = context.engine.input(SERVER, partial(contained, party), shape, bits=0, bound=1)
            return await negative(-(await matmul(matrix, few))[:, 0])

        parties = [party for party in plan.marks if term_counts(plan, party)[0] and plan.readers(party)]
        return dict(zip(parties, await context.engine.each(map(marked, parties)), strict=True))


async def _blanks(plan: FitPlan, subset: Subset) -> dict[str, Shared]:
    """Return rows × terms for each party. An interaction across parties lacks a cell if one of its pieces does."""
    blanks = {party: own.blanks for party, own in subset.marks.items()}
    pieces = {
        party: [own.piece_blanks[:, [at]] for at in range(len(own.piece_cells))] for party, own in subset.marks.items()
    }
    crossed = await subset.rare_rows.engine.each(any_of(concatenate(own, 1)) for own in by_crossing(plan, pieces))
    return blanks | {SERVER: concatenate([blanks[SERVER], *crossed], 1)}
