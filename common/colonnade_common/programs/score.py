"""Scoring rows with a fitted model."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context, Mapped, Scoring
from colonnade_common.models.plan import Forecast, ScoringPlan
from colonnade_common.models.spec import SCORES
from colonnade_common.numeric.join import JobRows
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.values import Shared


@dataclass(frozen=True)
class Scored(Mapped):
    inputs: Array  # a row for each row to score, or for each of its periods


class Score(ScoringPlan, Program[Scored, None, Floats | None]):
    """The server gets the margins."""

    program: Literal["score"] = "score"

    @property
    def openings(self) -> tuple[Opening, ...]:
        return (SCORES,)

    def _shows(self) -> list[Shown]:
        return [Shown(SERVER, SCORES, self.test * self.outputs)]

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        return self.spec.load().scoring_forecast(self, self.test)

    async def _run(self, context: Context[Self, Scored, None]) -> Floats | None:
        inputs = {party: own.inputs for party, own in context.own.items()}
        opened = [
            await open_scores(context, margins)
            async for _, (margins,) in margins_of(context, inputs, context.rows(self.test))
        ]
        return np.vstack([part for part in opened if part is not None]) if context.engine.holds(SERVER) else None


async def margins_of(
    context: Scoring, inputs: Mapping[str, Array], rows: JobRows, without: Sequence[Sequence[str]] = ()
) -> AsyncIterator[tuple[slice, list[Shared]]]:
    """Yield `Model.margins`, a block of rows at a time."""
    model = context.plan.spec.load()
    for block in blocks(len(rows), model.scoring_rows(context.plan)):
        own = {party: values if party in rows.tables else values[block] for party, values in inputs.items()}
        yield block, await model.margins(context, own.__getitem__, rows[block], without)


async def open_scores(context: Scoring, margins: Shared) -> Floats | None:
    return await context.engine.open(await context.plan.task.told(margins), to=SERVER, what=SCORES)
