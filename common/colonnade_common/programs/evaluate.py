"""Judging a model on its held-out rows. No row's score is opened, unless every site allows that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from colonnade_common.arrays import Array, Floats
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context, Holding, Labels
from colonnade_common.models.plan import Forecast, JoiningPlan, ModelPlan, Rows
from colonnade_common.models.spec import SCORES
from colonnade_common.numeric.join import JobRows
from colonnade_common.programs.program import Program
from colonnade_common.programs.score import margins_of, open_scores
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.values import Shared, concatenate
from colonnade_common.tasks.binary_tally import BinaryTally
from colonnade_common.tasks.spec import CURVES, JUDGING, RELIANCE, THRESHOLD
from colonnade_common.tasks.tally import MARGIN_BITS, SHIFT_REACH, Findings, Scope, Tally, Truth, held, judge_all
from colonnade_common.tasks.task import Task, Threshold
from colonnade_common.tasks.thresholds import Rule

PRESENCE = "ok", "partial"


@dataclass(frozen=True)
class Evaluation:
    """All but `kept` is the server's."""

    findings: dict[str, Findings]  # by the names of `Evaluate.tallies`
    threshold: Threshold | None
    margins: Floats | None  # of the test rows, unless they are withheld
    kept: Array | None  # this party's shares of the test rows' margins


class Evaluate(JoiningPlan, ModelPlan, Program[Holding, Labels, Evaluation]):
    program: Literal["evaluate"] = "evaluate"
    validation: Rows = 0
    test: Rows = 0
    withhold_scores: bool = False
    rehearsal: bool = False  # only the test rows' metrics are wanted
    fold: bool = False  # and those only once all folds are done
    rule: Rule | None = None  # by which the validation rows choose the threshold
    by_presence: bool = False  # also judge the rows that the optional clients hold, and the others

    @model_validator(mode="after")
    def _opens_what_it_can(self) -> Self:
        if (self.rehearsal and not self.withhold_scores) or (self.fold and not self.rehearsal):
            raise ValueError("its rehearsal would open too much")
        if self.rule and not (self.task.has_threshold and self.validation):
            raise ValueError("it has no rows to choose a threshold by")
        return self

    @property
    def joined_rows(self) -> int:
        return self.train + self.validation + self.test

    @property
    def openings(self) -> tuple[Opening, ...]:
        return SCORES, *JUDGING

    @property
    def blanked(self) -> list[list[str]]:
        return self.groups[1:] * (not self.rehearsal and self.keeps(RELIANCE))

    def tallies(self) -> dict[str, Tally[Task]]:
        test, scopes = Scope(self.test, self.outputs), {}
        if self.validation and not self.rehearsal:
            scopes["validation"] = replace(test, rows=self.validation)
        if self.test and not self.fold:
            scopes["test"] = test if self.rehearsal else replace(test, errors=True, curves=self.keeps(CURVES))
            scopes |= dict.fromkeys(PRESENCE * self.by_presence, replace(test, subset=True))
            scopes |= {f"without {group[0]}": replace(test, blanked=True) for group in self.blanked}
        return {name: self.task.tally(scope) for name, scope in scopes.items()}

    def _shows(self) -> list[Shown]:
        return [
            Shown(SERVER, SCORES, self.test * self.outputs * (not self.withhold_scores)),
            Shown(SERVER, THRESHOLD, bool(self.rule)),
            *(shown for tally in self.tallies().values() for shown in tally.shows()),
        ]

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        cost = self.spec.load().scoring_forecast(self, rows := self.validation + self.test * len(self.groups))
        traffic = sum(tally.traffic for tally in self.tallies().values())
        return Forecast(cost.memory + 1e8 + 100 * (rows + 5000) * self.outputs, cost.traffic + traffic, cost.disk)

    async def _run(self, context: Context[Self, Holding, Labels]) -> Evaluation:
        rows, labels = context.rows(self.validation + self.test, start=self.train), context.labels
        margins, threshold, scores = dict[str, Shared](), labels.threshold if labels else None, None
        shift = labels.shift if labels else 0
        if self.validation and (self.rule or not self.rehearsal):
            [raw] = await _margins(context, "validation", rows[: self.validation], ())
            margins["validation"] = await predicted(raw, shift)
        if self.rule:
            truth = truth_of(self.task, labels, "validation") if labels else None
            tally = BinaryTally(self.task, Scope(self.validation, 1))
            threshold = await tally.threshold(self.rule, margins["validation"], truth)
        if self.test:
            tested = await _margins(context, "test", rows[self.validation :], self.blanked)
            scores = None if self.withhold_scores else await open_scores(context, tested[0])
            names = ["test", *(f"without {group[0]}" for group in self.blanked)]
            margins |= zip(names, await context.engine.each(predicted(raw, shift) for raw in tested), strict=True)
            margins |= dict.fromkeys(PRESENCE, margins["test"])

        def truth_for(name: str) -> Truth | None:
            if not labels:
                return None
            own = truth_of(self.task, replace(labels, threshold=threshold or labels.threshold), name)
            return replace(own, among=np.equal(labels.partial, name == "partial")) if name in PRESENCE else own

        tallies = self.tallies()
        found = await judge_all([(tally, margins[name], truth_for(name)) for name, tally in tallies.items()])
        kept = margins["test"].share if self.test else None
        return Evaluation(dict(zip(tallies, found, strict=False)), threshold, scores, kept)


def truth_of(task: Task, labels: Labels, part: str) -> Truth:
    """Of the validation rows, or else of the test rows."""
    return Truth(
        labels.true.validation if part == "validation" else labels.true.test,
        labels.coding,
        task.prior(labels.taught.train, labels.training_weights) + labels.shift,
        task.boundary(labels.threshold),
    )


async def _margins(
    context: Context[Evaluate, Holding, Labels], part: str, rows: JobRows, without: Sequence[Sequence[str]]
) -> list[Shared]:
    inputs = {party: getattr(own.inputs, part) for party, own in context.own.items()}
    found = [margins async for _, margins in margins_of(context, inputs, rows, without)]
    return [concatenate(blocks) for blocks in zip(*found, strict=True)]


async def predicted(margins: Shared, shift: Floats | float) -> Shared:
    """Take back what class weights have added. Only the server's `shift` counts."""
    own = np.clip(shift, -SHIFT_REACH, SHIFT_REACH)
    added = margins.engine.input(SERVER, lambda: own, margins.shape[1:], bits=MARGIN_BITS, bound=SHIFT_REACH)
    return await held(margins) + added
