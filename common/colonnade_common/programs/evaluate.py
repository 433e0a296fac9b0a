"""Judging a model on its held-out rows. Only the test rows' scores are opened, unless they are withheld."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from colonnade_common.arrays import Floats, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context, Holding, Labels
from colonnade_common.models.plan import Forecast, JoiningPlan, ModelPlan, Rows
from colonnade_common.models.spec import COUNTS, SCORES
from colonnade_common.programs.program import Program
from colonnade_common.programs.score import margins_of, open_scores
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.values import Shared
from colonnade_common.tasks.tally import REACH, Counts, Judged, Tally

_COUNTED_CELLS = 1 << 12


@dataclass(frozen=True)
class Evaluation:
    margins: Floats | None  # of the test rows, unless they are withheld
    test: Counts | None  # if they are
    validation: Counts | None
    without: list[Counts]  # for each group of clients


class Evaluate(JoiningPlan, ModelPlan, Program[Holding, Labels, Evaluation | None]):
    """The server gets the evaluation."""

    program: Literal["evaluate"] = "evaluate"
    validation: Rows = 0
    test: Rows = 0
    withhold_scores: bool = False  # of the test rows, whose metrics then come from counts
    rehearsal: bool = False  # only its counts are wanted, and nothing without a client

    @model_validator(mode="after")
    def _rehearsal_opens_no_score(self) -> Self:
        if self.rehearsal and not self.withhold_scores:
            raise ValueError("its rehearsal would open too much")
        return self

    @property
    def joined_rows(self) -> int:
        return self.train + self.validation + self.test

    @property
    def openings(self) -> tuple[Opening, ...]:
        return SCORES, COUNTS

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        cost = self.spec.load().scoring_forecast(self, self.validation + self.test * len(self.groups))
        tallies = self.task.tally_bytes(self.validation) + len(self.groups) * self.task.tally_bytes(self.test)
        return replace(cost, traffic=cost.traffic + tallies)

    async def _run(self, context: Context[Self, Holding, Labels]) -> Evaluation | None:
        held_out = context.rows(self.validation + self.test, start=self.train)
        groups = self.groups[1:] * (not self.rehearsal)
        validation, inputs = _tally(context, "validation", None), {p: o.inputs for p, o in context.own.items()}
        async for rows, (margins,) in margins_of(
            context, {p: o.validation for p, o in inputs.items()}, held_out[: self.validation]
        ):
            await _add(validation, margins, rows)
        validated = await validation.open() if self.validation else None
        test, opened = _tally(context, "test", validated), []
        without = [_tally(context, "test", validated, rough=True) for _ in groups]
        tested = margins_of(
            context, {party: own.test for party, own in inputs.items()}, held_out[self.validation :], groups
        )
        async for rows, (margins, *others) in tested:
            if self.withhold_scores:
                await _add(test, margins, rows)
            else:
                opened.append(await open_scores(context, margins))
            for tally, other in zip(without, others, strict=True):
                await _add(tally, other, rows)
        tallies = [*[test] * self.withhold_scores, *without] if self.test else []
        counts = [found for found in await context.engine.each(tally.open() for tally in tallies) if found]
        if not context.engine.holds(SERVER):
            return None
        scores = np.vstack([part for part in opened if part is not None]) if opened else None
        return Evaluation(scores, counts.pop(0) if counts and self.withhold_scores else None, validated, counts)


def _tally(
    context: Context[Evaluate, Holding, Labels], part: str, validated: Counts | None, *, rough: bool = False
) -> Tally:
    plan, labels = context.plan, context.labels
    rows = Judged(
        context.engine,
        COUNTS,
        getattr(plan, part),
        plan.outputs,
        rough,
        lambda: getattr(context.server_labels.true, part),
    )
    if labels:
        boundary = float(np.clip(labels.boundary(validated), -REACH, REACH))
        rows = replace(rows, coding=labels.coding, boundary=boundary, shift=float(np.sum(labels.shift)))
    return plan.task.tally(rows)


async def _add(tally: Tally, margins: Shared, rows: slice) -> None:
    for block in blocks(len(margins), _COUNTED_CELLS // margins.shape[1]):
        await tally.add(margins[block], slice(rows.start + block.start, rows.start + block.stop))
