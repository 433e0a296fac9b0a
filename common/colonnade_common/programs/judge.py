"""Judging a saved model on new labelled rows, as a whole and by group. No score is opened."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from colonnade_common.arrays import Array, Floats, Mask
from colonnade_common.models.context import Context, Mapped
from colonnade_common.models.plan import MAX_ROWS, Forecast, JoiningPlan, ModelPlan, SomeRows
from colonnade_common.numeric.ranking import largest
from colonnade_common.programs.evaluate import predicted
from colonnade_common.programs.program import Program
from colonnade_common.programs.score import margins_of
from colonnade_common.shares.disclosure import RARE_ROWS, Opening, Shown
from colonnade_common.shares.values import Shared, concatenate, stack
from colonnade_common.tasks.group_tally import GroupTally, People
from colonnade_common.tasks.spec import CURVES, EVALUATING
from colonnade_common.tasks.tally import Findings, Scope, Tally, Truth, judge_all
from colonnade_common.tasks.task import Task

MAX_GROUPS = 60  # five years of months


@dataclass(frozen=True)
class Judged(Mapped):
    """What one party puts in."""

    inputs: Array  # of the job's rows, or of its joined table
    rare_rows: int
    members: Mask | None = None  # the same rows × groups, if a client's column gives those


@dataclass(frozen=True)
class Outcomes:
    truth: Truth
    shift: Floats | float  # as `Labels.shift`
    people: People | None = None  # if a client's column gives the groups
    unlabelled: Collection[int] = ()  # the server's groups whose errors are suppressed

    def truth_of(self, rows: slice, group: int) -> Truth:
        """With all labels 0, no figure is about one class of a group. Nor is any other party told of that."""
        return replace(self.truth, labels=self.truth.labels[rows] * (group not in self.unlabelled))


class Judge(JoiningPlan, ModelPlan, Program[Judged, Outcomes, list[Findings | None]]):
    """The server gets the findings on all rows, and then on each group that is not suppressed."""

    program: Literal["judge"] = "judge"
    test: SomeRows
    # The server's own groups stand one after another. Any rows after them are in none.
    sizes: list[Annotated[int, Field(ge=RARE_ROWS, le=MAX_ROWS)]] = Field([], max_length=MAX_GROUPS + 1)
    divider: tuple[str, Annotated[int, Field(ge=2, le=MAX_GROUPS + 1)]] | None = None  # or a client, and its groups

    @model_validator(mode="after")
    def _has_its_groups(self) -> Self:
        if sum(self.sizes) > self.test or (
            self.divider and (self.sizes or self.divider[0] not in self.tables or not self.task.has_threshold)
        ):
            raise ValueError("its groups do not fit its rows")
        return self

    @property
    def joined_rows(self) -> int:
        return self.test

    @property
    def counted_rows(self) -> int:
        return self.test

    @property
    def openings(self) -> tuple[Opening, ...]:
        return EVALUATING

    def _tallies(self) -> list[Tally[Task]]:
        whole = Scope(self.test, self.outputs, errors=True, rates=True, repeats=self.repeats)
        scopes = replace(whole, curves=self.keeps(CURVES)), *(replace(whole, rows=size) for size in self.sizes)
        return [self.task.tally(scope) for scope in scopes]

    def _hidden(self) -> list[GroupTally]:
        return [GroupTally(self.task, Scope(self.test, 1), self.divider[1])] if self.divider else []

    def _shows(self) -> list[Shown]:
        return [shown for tally in (*self._tallies(), *self._hidden()) for shown in tally.shows()]

    @property
    def _remedy(self) -> str:
        return "Evaluate fewer rows at a time."

    def _cost(self) -> Forecast:
        cost, groups = self.spec.load().scoring_forecast(self, self.test), self.divider[1] if self.divider else 0
        traffic = sum(tally.traffic for tally in (*self._tallies(), *self._hidden()))
        memory = 1e8 + (self.test + 5000) * (100 * self.outputs + 400 * bool(groups) + 40 * groups)
        return Forecast(cost.memory + memory, cost.traffic + traffic, cost.disk)

    async def _run(self, context: Context[Self, Judged, Outcomes]) -> list[Findings | None]:
        inputs, given = {party: own.inputs for party, own in context.own.items()}, context.labels
        raw = concatenate([own async for _, (own,) in margins_of(context, inputs, context.rows(self.test))])
        margins = await predicted(raw, given.shift if given else 0)
        parts = [slice(None), *(slice(*ends) for ends in pairwise(np.cumsum([0, *self.sizes])))]
        truths = [given.truth_of(part, group) if given else None for group, part in enumerate(parts, -1)]
        found = await judge_all(list(zip(self._tallies(), (margins[part] for part in parts), truths, strict=True)))
        return [*found, *await self._by_client(context, margins)]

    async def _by_client(self, context: Context[Self, Judged, Outcomes], margins: Shared) -> list[Findings | None]:
        if not self.divider:
            return []
        engine, (client, groups), given = context.engine, self.divider, context.labels

        def marks(rows: slice) -> Mask:
            own = context.own[client].members
            assert own is not None
            return own[rows]

        def rare_rows(party: str) -> Shared:
            def own() -> int:
                return min(max(context.own[party].rare_rows, RARE_ROWS), MAX_ROWS)

            return engine.input(party, own, (1,), bits=0, bound=MAX_ROWS)

        members = await context.rows(self.test).numbers(client, marks, groups, bits=0, bound=1)
        least = await largest(stack([rare_rows(party) for party in self.parties], 1))
        truth, people = (given.truth, given.people) if given else (None, None)
        return await self._hidden()[0].judge_groups(margins, truth, members, least, people)
