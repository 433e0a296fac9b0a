"""Fitting, evaluating and scoring a model on shares."""

import logging
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.natural_units import contrasts_of
from colonnade_common.federation.policy import Policy
from colonnade_common.interruption import in_thread, on_rows
from colonnade_common.link.link import gather
from colonnade_common.models.context import Fitted, Holding, Labels, Progress, Shares
from colonnade_common.models.marking import Marking, carrying
from colonnade_common.models.plan import size_in_words
from colonnade_common.models.stored import outlines, state_of, words_of
from colonnade_common.programs.fit import Fit
from colonnade_common.programs.program import Program, Result
from colonnade_common.programs.score import Score, Scored
from colonnade_common.progress import Report, progress
from colonnade_common.storage.state import State
from colonnade_common.tasks.task import Threshold
from colonnade_common.wire.job_pb2 import Checkpoint, Width
from colonnade_server import relay
from colonnade_server.errors import ToldError
from colonnade_server.labels.weights import calibrating_shift, row_weights
from colonnade_server.pace import Pace
from colonnade_server.stages import programs
from colonnade_server.stages.judging import default_threshold, judged
from colonnade_server.stages.planning import plan_evaluation, plan_fit
from colonnade_server.stages.published import legends_of, named_figures
from colonnade_server.training import Scoring, Trained, Training

log = logging.getLogger(__name__)


async def train(training: Training) -> Trained:
    planned = await Planned.with_clients(training)
    return await planned.evaluated(await planned.fit(), training.threshold)


async def own_holding(training: Training) -> Holding:
    """Fit the server's map of its inputs. A resumed job must have the very same one, and so must each client."""
    model, rows = training.config.spec.load(), training.features.rows.map(np.asarray)
    if restored := training.checkpoints.restored("inputs"):
        inputs = model.load_inputs(restored)
    else:
        settings = training.config.model_settings
        own = rows.train[:, len(centres := training.features.centres) :]
        about = None
        if training.config.spec.takes_constraints:
            about = training.features.described(training.config.server, rare_rows=Policy().rare_rows)
        fit = partial(model.fit_inputs, settings, own, at_server=True, privacy=ColumnPrivacy(), about=about)
        inputs = carrying(await in_thread(fit), centres)
        for first, *others in training.groups:
            await relay.hand_over(training.links[first], [training.links[name] for name in others])
        await training.checkpoints.save("inputs", list(training.links.values()), inputs.state())
    applied = await in_thread(rows.map, lambda part: inputs.apply(part, ()))
    contrasts = contrasts_of(training.features, training.config.server.reference)
    marking = Marking.of(training.marks, contrasts, rare_rows=Policy().rare_rows) if training.marks else None
    return Holding(inputs, applied, training.features.names, contrasts, marking)


@dataclass(frozen=True)
class Planned:
    """A fit that is ready to run."""

    training: Training
    own: Mapping[str, Holding]
    labels: Labels
    plan: Fit
    notes: list[str]

    @classmethod
    def of(cls, training: Training, own: Mapping[str, Holding], clients: Mapping[str, Width]) -> Self:
        labels = replace(_labels(training), legends=legends_of(clients, training.links))
        return cls(training, own, labels, *plan_fit(training, own[SERVER], clients, labels))

    @classmethod
    async def with_clients(cls, training: Training) -> Self:
        own = await own_holding(training)
        return cls.of(training, {SERVER: own}, await programs.widths_of(training.links))

    @cached_property
    def _saved(self) -> State:
        return self.training.checkpoints.restored("train") or {"step": 0, "outlines": {}, "words": None}

    @cached_property
    def start(self) -> Fit:
        """The plan as it is sent, from any checkpoint on."""
        return Fit.following(self.plan.model_dump(), step=self._saved["step"], shares=self._saved["outlines"])

    @property
    def is_on_shares(self) -> bool:
        return len(self.own) < len(self.plan.parties)

    async def fit(self, *, quietly: bool = False) -> Fitted:
        """Of several fits that run side by side, one shows its progress."""
        training, attempt, step = self.training, self.training.attempt, self.training.config.spec.step
        if self.is_on_shares and not quietly:
            cost = self.plan.forecast()
            disk = f", and each party will keep {size_in_words(cost.disk)} on disk" if cost.disk else ""
            log.info("Training on shares will send about %s on each link%s.", size_in_words(cost.traffic), disk)
        if self.start.step:
            log.info("Resuming after %s %d.", step.lower(), self.start.step)
        with nullcontext() if quietly else progress(step if attempt else f"Alone: {step.lower()}") as report:
            fit = await self._run(
                self.start, self._saved["words"], _Steps(training, report, on_shares=len(self.own) == 1)
            )
        if fit.refusal:
            public = "stopped the job: its rows are too few, or it has too many missing cells."
            raise ToldError(fit.refusal, public=public)
        return fit

    async def evaluated(self, fit: Fitted, threshold: Threshold | None) -> Trained:
        training, plan = replace(self.training, threshold=threshold), self.plan
        labels = replace(self.labels, threshold=default_threshold(training, self.labels.shift))
        if training.attempt:
            await training.attempt.enter("evaluate")
        evaluation = plan_evaluation(training, plan, outlines(fit.shares))
        found = await replace(self, labels=labels)._run(evaluation, words := words_of(fit.shares))
        if training.budget:
            training.budget.note(plan.left_out)
        model = {
            "plan": evaluation.model_dump(exclude={"tables"}),
            "shares": words,
            "centre": labels.offset,
            "unit": labels.coding.unit,
        }
        state, results = {"inputs": self.own[SERVER].input_map.state(), "model": model}, judged(training, found, labels)
        notes = [*fit.notes.get(SERVER, []), *self.notes]
        return Trained(
            state, fit.curve, fit.summaries[SERVER], results, plan.settings, notes, named_figures(fit.published)
        )

    async def _run(
        self, plan: Program[Holding, Labels, Result], words: State | None, steps: Progress | None = None
    ) -> Result:
        training, places = self.training, self.training.division.order.joined
        return await programs.run(
            training.attempt,
            plan,
            self.own,
            self.labels,
            places=places,
            words=words,
            progress=steps,
            scratch=training.folder,
        )


async def score(state: State, rows: Scoring) -> Floats:
    return await score_with(state, rows, {})


async def score_with(state: State, rows: Scoring, sent: Mapping[str, Scored]) -> Floats:
    """`sent` has the inputs of clients that have sent them in the clear."""
    model = state["model"]
    plan = Score.following(model["plan"], test=len(rows.features), periods=rows.periods)
    inputs = plan.spec.load().load_inputs(state["inputs"])
    own = {SERVER: Scored(inputs, await on_rows(plan.test, inputs.apply, rows.features, ())), **sent}
    margins = await programs.run(
        rows.attempt, plan, own, places=rows.places, words=model["shares"], scratch=rows.scratch
    )
    unscaled: Floats = margins * model["unit"] + model["centre"]
    return unscaled


def _labels(training: Training) -> Labels:
    task, true = training.division.task, training.division.labels
    coding = task.coding(true.train, training.table_labels, training.config.spec.load().ROW_ROOM)
    weights, shift = row_weights(training), calibrating_shift(training)
    taught = training.taught.map(lambda part: task.coded(part, coding))
    threshold, people = default_threshold(training, shift), training.division.order.people.train
    labels = Labels(taught, true, coding, weights, training.seed, threshold, shift, training.partial, people=people)
    config = training.config
    return replace(
        labels, groups=training.clusters, analysis=config.analysis, times=config.server.times, strata=training.strata
    )


class _Steps(Progress):
    def __init__(self, training: Training, report: Report | None, *, on_shares: bool) -> None:
        super().__init__()
        self._checkpoints, self._report = training.checkpoints, report
        # Clients that sent their inputs in the clear have nothing to keep.
        self._links = list(training.links.values()) if on_shares else []
        attempt = training.attempt if on_shares and report else None
        self._pace = Pace(attempt.tally, training.config.spec.step) if attempt else None

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        def snapshot() -> State:
            return {"step": step, **state_of(shares())}

        if self._report:
            self._report(step, total, "")
        if self._pace:
            self._pace.step_done(total - step)
        if not await self._checkpoints.save_if_due(self._links, snapshot):
            await gather(link.send(Checkpoint(stage="train")) for link in self._links)
