"""Scoring rows, and judging a model by counts. Only the scores of test rows and of scored rows are opened."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models import SPECS
from colonnade_common.models.program import Context
from colonnade_common.models.spec import COUNTS, RARE_ROWS, SCORES
from colonnade_common.numeric.comparisons import clamp, floors_of, negative, rounded, shortened, total, truncate
from colonnade_common.numeric.functions import softmax
from colonnade_common.numeric.lookups import one_hot
from colonnade_common.numeric.polynomials import COARSE
from colonnade_common.numeric.products import dot, masked, matmul, number, square, where
from colonnade_common.numeric.ranking import place_of_largest
from colonnade_common.shares.ring import NARROW, ROOM, WIDE, ceil_log2
from colonnade_common.shares.values import Bits, Shared, concatenate, stack

# Thresholds lie evenly on logits from −16 to 16. A bin's number has two halves, each of this many bits.
_REACH, _COARSE_BITS, _FINE_BITS = 16, 5, 6
_COUNTED_CELLS = 1 << 12
_QUANTITY_REACH, _SQUARES_BITS = 1 << 10, 24
_RISK_WIDTH, _PAIRS = 46, 1 << 17


@dataclass(frozen=True)
class Counts:
    """What the server learns of some rows."""

    # Outputs × (absent, present) × rows between neighbouring thresholds. A rare class's would be its rows' scores,
    # so an output that has one is all zeros.
    by_threshold: Floats | None = None
    ordered: Floats | None = None  # for each output, the pairs of rows in which the present one scores higher
    # In survival, `ordered` is the concordant pairs less the discordant.
    decided: Floats | None = None  # outputs × (rows given that output, those given it rightly)
    squared_error: float = 0  # regression, in the label's unit
    boundary: float = 0  # in a binary task, the prediction's margin at the middle threshold

    @property
    def edges(self) -> Floats:
        """The highest margin in each of `by_threshold`'s bins."""
        assert self.by_threshold is not None
        edges: Floats = self.boundary + np.linspace(-_REACH, _REACH, self.by_threshold.shape[-1] + 1)[1:]
        return edges


@dataclass(frozen=True)
class Evaluation:
    margins: Floats | None  # of the test rows, unless they are withheld
    test: Counts | None  # if they are
    validation: Counts | None
    without: list[Counts]  # for each group of clients


async def score(context: Context) -> Floats | None:
    """Return the margins of the plan's test rows, at the server."""
    opened = [await _open(context, margins) async for _, (margins,) in _margins(context, "test", [])]
    return np.vstack([part for part in opened if part is not None]) if context.engine.holds(SERVER) else None


async def evaluate(context: Context) -> Evaluation | None:
    """Return the evaluation, at the server."""
    plan, groups = context.plan, context.plan.groups[1:] * (not context.plan.rehearsal)
    validation = _Tally(context, "validation", None)
    async for rows, (margins,) in _margins(context, "validation", []):
        await validation.add(margins, rows)
    validated = await validation.open()
    test, opened = _Tally(context, "test", validated), []
    without = [_Tally(context, "test", validated, rough=True) for _ in groups]
    async for rows, (margins, *others) in _margins(context, "test", groups):
        if plan.withhold_scores:
            await test.add(margins, rows)
        else:
            opened.append(await _open(context, margins))
        for tally, other in zip(without, others, strict=True):
            await tally.add(other, rows)
    counts = await context.engine.each(tally.open() for tally in (test, *without))
    if not context.engine.holds(SERVER):
        return None
    scores = np.vstack([part for part in opened if part is not None]) if opened else None
    return Evaluation(scores, counts[0], validated, [found for found in counts[1:] if found])


async def _margins(
    context: Context, part: str, without: Sequence[Sequence[str]]
) -> AsyncIterator[tuple[slice, list[Shared]]]:
    model = SPECS[context.plan.model].load()
    for rows in blocks(getattr(context.plan, part), model.scoring_rows(context.plan)):
        inputs = {party: getattr(own.inputs, part)[rows] for party, own in context.own.items()}
        yield rows, await model.margins(context, inputs.__getitem__, rows.stop - rows.start, without)


async def _open(context: Context, margins: Shared) -> Floats | None:
    if context.plan.task == "multiclass":
        # The softmax hides what all of a row's margins have in common.
        margins = await shortened(await rounded(margins, margins.bits, WIDE), ROOM - 1)
        margins -= margins[:, :1]
    return await context.engine.open(margins, to=SERVER, what=SCORES)


class _Tally:
    def __init__(self, context: Context, part: str, validated: Counts | None, *, rough: bool = False) -> None:
        # PR-AUC turns on the order of the few highest scores.
        self._half_bits = _FINE_BITS if context.plan.task == "binary" and not rough else _COARSE_BITS
        self._context, self._part = context, part
        self._shift = float(np.sum(context.labels.shift)) if context.labels else 0
        self._boundary = float(np.clip(context.labels.boundary(validated), -_REACH, _REACH)) if context.labels else 0
        self._sums: dict[str, list[Shared]] = {}

    async def add(self, margins: Shared, rows: slice) -> None:
        for block in blocks(len(margins), _COUNTED_CELLS // margins.shape[1]):
            await self._add(margins[block], slice(rows.start + block.start, rows.start + block.stop))

    async def _add(self, margins: Shared, rows: slice) -> None:
        context, engine, task = self._context, self._context.engine, self._context.plan.task

        def true() -> Floats:
            labels: Floats = getattr(context.server_labels.true, self._part)[rows]
            return labels.clip(-_QUANTITY_REACH, _QUANTITY_REACH)

        if task == "survival":
            self._keep("risks", await shortened(margins[:, 0], _RISK_WIDTH))
            return
        if task == "regression":
            labels = engine.input(SERVER, true, margins.shape, bits=18, bound=_QUANTITY_REACH)
            errors = await rounded(await clamp(margins, -_QUANTITY_REACH, _QUANTITY_REACH), 18, WIDE) - labels
            # A short block's sum would keep more bits, for which the others have no room.
            self._keep("squared_error", await rounded(await total(await square(errors)), _SQUARES_BITS))
            return
        labels = engine.input(SERVER, true, margins.shape, bits=0, bound=1, ring=NARROW)
        if task == "binary":
            margins -= engine.input(
                SERVER, lambda: self._boundary, (1,), bits=margins.bits, bound=_REACH, ring=margins.ring
            )
        if task == "multiclass":
            margins = await shortened(await rounded(margins, margins.bits, WIDE), ROOM - 3)
            hot, (chances, normaliser) = await engine.together(place_of_largest(margins), softmax(margins, 15, COARSE))
            given = await masked(await number(hot, NARROW))
            self._keep("decided", stack([given.value.sum(0), await dot(given, labels, 0)], 1))
            # This rises with the probability, and tells apart both the small ones and those near 1.
            margins = await clamp(margins - normaliser, -_REACH, 0, bits=15) + chances * _REACH
        self._keep("by_threshold", await _histogram(margins, labels, self._half_bits))

    def _keep(self, name: str, value: Shared) -> None:
        self._sums.setdefault(name, []).append(value)

    async def open(self) -> Counts | None:
        if risks := self._sums.get("risks"):
            balance = await _concordance(self._context, concatenate(risks), self._part)
            ordered = await self._context.engine.open(balance, to=SERVER, what=COUNTS)
            return None if ordered is None else Counts(ordered=ordered)
        engine, sums = self._context.engine, {name: stack(parts) for name, parts in self._sums.items()}
        if not sums:
            return None
        if "squared_error" in sums:
            error = await engine.open(await total(sums["squared_error"], 0), to=SERVER, what=COUNTS)
            return None if error is None else Counts(squared_error=float(error[0]))
        rows = getattr(self._context.plan, self._part)
        # No bin has more than all the rows, and neither have all bins together.
        histogram = await truncate(sums["by_threshold"].sum(0).within(rows), 0, WIDE)
        absent, present = histogram[:, 0], histogram[:, 1]
        upper = histogram[:, :, histogram.shape[2] // 2 :].sum(2).within(rows)
        decided = sums["decided"].sum(0) if "decided" in sums else stack([upper.sum(1), upper[:, 1]], 1)
        pairs, shown = await engine.together(
            dot(present, absent.cumsum(1).within(rows) * 2 - absent, 1), where(self._common()[:, None, None], histogram)
        )
        values = shown, pairs.within(rows * rows).scaled(-1), decided
        opened = await engine.each(engine.open(value, to=SERVER, what=COUNTS) for value in values)
        return (
            Counts(opened[0], opened[1], opened[2], boundary=self._boundary + self._shift)
            if engine.holds(SERVER)
            else None
        )

    def _common(self) -> Bits:
        def common() -> Mask:
            present = getattr(self._context.server_labels.true, self._part) > 0.5
            enough: Mask = np.minimum(present.sum(axis=0), (~present).sum(axis=0)) >= RARE_ROWS
            return enough

        return self._context.engine.input_bits(SERVER, common, (self._context.plan.outputs,))


async def _concordance(context: Context, risks: Shared, part: str) -> Shared:
    """Return the comparable pairs in which the earlier event has the higher risk, less those where it has the lower."""
    values, sums = await masked(risks), []

    def signs(rows: slice) -> Floats:
        events, times = getattr(context.server_labels.true, part).T
        # A censoring comes after the events of its time.
        order = 2 * np.unique(times, return_inverse=True)[1] + (events < 0.5)
        before = np.sign(order[rows, None] - order)
        found: Floats = before * np.where(before > 0, events, events[rows, None])
        return found

    for rows in blocks(len(risks), _PAIRS // len(risks)):
        lower = await negative(values[rows][:, None] - values[None])
        weights = context.engine.input(SERVER, partial(signs, rows), lower.shape, bits=0, bound=1)
        sums.append((await where(lower, weights)).sum())
    return concatenate(sums).sum()


async def _histogram(margins: Shared, labels: Shared, half_bits: int) -> Shared:
    """Count by output, label and bin. A bin's number has two halves, whose one-hot rows multiply to its own."""
    engine, half, step_bits = margins.engine, 1 << half_bits, 2 * half_bits - ceil_log2(2 * _REACH)
    step = 2.0**-step_bits
    inside = await clamp(margins, step - _REACH, _REACH - step)
    # A margin of 0 is no positive decision, so a bin holds its upper edge.
    shifted = inside + (_REACH - 2.0**-inside.bits)
    (lower, upper), _ = await floors_of(shifted, [step_bits, step_bits - half_bits], NARROW)
    coarse, fine = await engine.together(
        one_hot(upper.scaled(upper.bits) + labels.narrowed() * half, 2 * half, NARROW), one_hot(lower, half, NARROW)
    )
    coarse_rows, fine_rows = await engine.together(masked(coarse), masked(fine))
    counts = await engine.each(
        matmul(coarse_rows[:, output].T, fine_rows[:, output]) for output in range(labels.shape[1])
    )
    return stack(counts).reshape(-1, 2, half * half)
