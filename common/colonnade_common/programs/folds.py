"""Judging all folds at once, from the shares of their held-out rows' margins, which each party has kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from colonnade_common.arrays import Array
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context
from colonnade_common.models.plan import Forecast, Outline, Outputs, PlannedTask, SomeRows
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.ring import WIDE
from colonnade_common.tasks.binary_tally import BinaryTally
from colonnade_common.tasks.spec import CURVES, JUDGING, THRESHOLD
from colonnade_common.tasks.tally import (
    MARGIN_BITS,
    MARGIN_REACH,
    SHIFT_REACH,
    Findings,
    Scope,
    Tally,
    Truth,
    judge_all,
)
from colonnade_common.tasks.task import Task
from colonnade_common.tasks.thresholds import Rule


@dataclass(frozen=True)
class Judged:
    folds: list[Findings]
    threshold: float | None  # if a rule chose it
    curves: dict[str, Any]  # of all folds together


class Folds(Program[None, Sequence[Truth], Judged | None]):
    """The server puts in each fold's truth, and gets the result."""

    program: Literal["folds"] = "folds"
    task: PlannedTask
    outputs: Outputs
    sizes: list[SomeRows] = Field(min_length=2, max_length=1000)
    repeats: int = Field(ge=1, le=100)  # how many of the folds hold each row out
    rule: Rule | None = None

    @model_validator(mode="after")
    def _has_a_threshold_to_choose(self) -> Self:
        if self.rule and not self.task.has_threshold:
            raise ValueError("its task has no threshold")
        return self

    @property
    def stored(self) -> Mapping[str, Outline]:
        shape = [sum(self.sizes), self.outputs]
        return {"margins": Outline(shape=shape, ring=64, bits=MARGIN_BITS, bound=MARGIN_REACH + SHIFT_REACH)}

    def words(self, kept: Sequence[Array | None]) -> dict[str, Array]:
        """A party that selection left out of a fold has shares of 0."""
        parts = zip(kept, self.sizes, strict=True)
        filled = [np.zeros((size, self.outputs), WIDE) if own is None else own for own, size in parts]
        if [own.shape for own in filled] != [(size, self.outputs) for size in self.sizes]:
            raise ValueError("The folds are not those that were held out.")
        return {"margins": np.concatenate(filled)}

    @property
    def openings(self) -> tuple[Opening, ...]:
        return JUDGING

    @property
    def _pooled(self) -> Scope:
        return Scope(sum(self.sizes), self.outputs, curves=True, repeats=self.repeats)

    def _tallies(self) -> list[Tally[Task]]:
        pooled = [self._pooled] * (self.task.has_threshold and self.keeps(CURVES))
        return [self.task.tally(scope) for scope in (*(Scope(size, self.outputs) for size in self.sizes), *pooled)]

    def _shows(self) -> list[Shown]:
        return [Shown(SERVER, THRESHOLD, bool(self.rule)), *(shown for own in self._tallies() for shown in own.shows())]

    @property
    def _remedy(self) -> str:
        return "Use fewer repeats."

    def _cost(self) -> Forecast:
        return Forecast(
            1e8 + 100 * (sum(self.sizes) + 5000) * self.outputs, sum(own.traffic for own in self._tallies())
        )

    async def _run(self, context: Context[Self, None, Sequence[Truth]]) -> Judged | None:
        margins, threshold = context.shares["margins"], None
        truths: list[Truth | None] = [None] * (len(self.sizes) + 1)
        if folds := context.labels:
            truths = [*folds, replace(folds[0], labels=np.vstack([fold.labels for fold in folds]))]
        if self.rule:
            threshold = await BinaryTally(self.task, self._pooled).threshold(self.rule, margins, truths[-1])
        if threshold:
            truths = [truth and replace(truth, boundary=self.task.boundary(threshold)) for truth in truths]
        edges = np.cumsum([0, *self.sizes])
        parts = [*(margins[start:stop] for start, stop in pairwise(edges)), margins]
        found = await judge_all(list(zip(self._tallies(), parts, truths, strict=False)))
        if not folds:
            return None
        return Judged(found[: len(folds)], threshold, found[-1].curves if len(found) > len(folds) else {})
