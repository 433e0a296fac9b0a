"""The server's part of a linear fit: its own coefficients, the intercept, and when to stop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.job import Task
from colonnade_common.data.partition import Partition
from colonnade_common.models.linear.settings import LinearSettings
from colonnade_common.statistics.block import GRADIENT, Block, affordable_memory
from colonnade_common.statistics.columns import row_blocks
from colonnade_common.storage.state import State
from colonnade_server.losses import mean_loss, probabilities
from colonnade_server.statistics.lbfgs import Search

_ROWS_TO_WHITEN = 20  # to a column
_QUIET_STEPS = 3
# A class that is certain or absent has its optimum at infinity. Once its odds are this small, it no longer counts.
_CERTAIN = 1e-8


@dataclass(frozen=True)
class Plan:
    """What every party needs to know. Apart from `residual_scale`, it depends on shapes and settings alone."""

    outputs: int
    l2: float
    residual_scale: float
    memory: int
    curvature: float
    whiten: bool

    @classmethod
    def make(cls, task: Task, labels: Floats, *, columns: Sequence[int], l2: float) -> "Plan":
        rows, outputs = labels.shape
        memory = affordable_memory(max(rows, *columns) * outputs)
        if task == "regression":
            # The loss only falls, so the residuals are never longer than those of the mean.
            largest, curvature, whiten = _deviation(labels), 1.0, sum(columns) < rows
        else:
            largest = max(labels.max(), 1 - labels.min(), 1)  # labels with privacy noise lie outside 0 to 1
            # On fewer rows the classes nearly separate, so the guess is far off and whitening slows the search.
            curvature, whiten = 0.1, _ROWS_TO_WHITEN * sum(columns) < rows
        return cls(outputs, l2, 2.0 ** math.ceil(math.log2(largest)), memory, curvature, whiten)


@dataclass(frozen=True)
class Step:
    weights: Floats  # of each party's vectors
    move: Floats  # its change to the margins of the training and validation rows
    fitted: Floats  # the training rows' predictions after it
    residuals: Floats


@dataclass
class Descent:
    """Each iteration calls `advance`, gets the clients' answers to its result, and calls `record`."""

    task: Task
    features: Partition[Floats]
    labels: Partition[Floats]
    settings: LinearSettings
    own: Block
    intercept: Block
    search: Search
    curve: list[dict[str, float]] = field(default_factory=list)
    quiet: int = 0  # steps in a row that hardly moved

    @classmethod
    def start(
        cls, task: Task, features: Partition[Floats], labels: Partition[Floats], settings: LinearSettings, plan: Plan
    ) -> "Descent":
        rows, outputs = labels.train.shape
        own = Block.start(
            features.train,
            outputs=outputs,
            l2=plan.l2,
            curvature=plan.curvature,
            memory=plan.memory,
            whiten=plan.whiten,
        )
        intercept = Block.intercept(rows=rows, outputs=outputs, curvature=plan.curvature, memory=plan.memory)
        margins = np.tile(_prior(task, labels.train), (rows + len(labels.validation), 1))
        return cls(task, features, labels, settings, own, intercept, Search.start(margins, memory=plan.memory))

    @property
    def converged(self) -> bool:
        return self.quiet >= _QUIET_STEPS

    @property
    def finished(self) -> bool:
        return self.converged or self.search.iteration >= self.settings.max_iterations

    @property
    def offset(self) -> Floats:
        """The intercept of each output."""
        offset: Floats = _prior(self.task, self.labels.train) + self.intercept.standardised()[0]
        return offset

    def advance(self) -> Step:
        """Choose the next step."""
        labels = self.labels.train
        weights, move = self.search.next_step(self.task, labels)
        fitted = probabilities(self.task, (self.search.margins + move)[: len(labels)])
        return Step(weights, move, fitted, fitted - labels)

    def record(self, step: Step, answers: Sequence[tuple[Floats, Floats]]) -> None:
        """Take the step. Each answer is a client's inner products, and the scores of its gradient."""
        train, scaling, total = self.features.train, self.own.scaling, step.residuals.sum(axis=0, keepdims=True)
        gradient = sum(train[rows].T @ step.residuals[rows] for rows in row_blocks(train))
        gradient = (gradient - scaling.mean[:, None] * total) * scaling.factor[:, None]
        products = self.own.update(step.weights, gradient) + self.intercept.update(step.weights, total)
        predictor = self.own.predictor(GRADIENT)
        scores = np.vstack([predictor.scores(train), predictor.scores(self.features.validation)])
        scores += self.intercept.standardised(GRADIENT)
        for their_products, their_scores in answers:
            products += their_products
            scores += their_scores
        moved = self.search.iteration == 0 or self._distance(step) > self.settings.tolerance
        self.quiet = 0 if moved else self.quiet + 1
        self.search.record(step.move, scores, products)
        self.curve.append(self._losses())

    def _distance(self, step: Step) -> float:
        move = step.move[: len(step.fitted)]
        if self.task == "regression":
            return float(np.abs(move).max()) / _deviation(self.labels.train)
        if self.task == "multiclass":  # only differences between classes matter
            move = move - (step.fitted * move).sum(axis=1, keepdims=True)
        return float(np.abs(move).max(initial=0, where=np.abs(step.residuals) > _CERTAIN))

    def _losses(self) -> dict[str, float]:
        train, validation = np.split(self.search.margins, [len(self.labels.train)])
        entry = {"step": self.search.iteration, "train_loss": mean_loss(self.task, train, self.labels.train)}
        if len(validation):
            entry["validation_loss"] = mean_loss(self.task, validation, self.labels.validation)
        return entry

    def state(self) -> State:
        parts = {"own": self.own.state(), "intercept": self.intercept.state(), "search": self.search.state()}
        return {**parts, "curve": self.curve, "quiet": self.quiet}

    @classmethod
    def from_state(
        cls, task: Task, features: Partition[Floats], labels: Partition[Floats], settings: LinearSettings, state: State
    ) -> "Descent":
        parts = Block.from_state(state["own"]), Block.from_state(state["intercept"]), Search.from_state(state["search"])
        return cls(task, features, labels, settings, *parts, state["curve"], state["quiet"])


def _deviation(labels: Floats) -> float:
    return float(labels.std()) or 1.0


def _prior(task: Task, labels: Floats) -> Floats:
    """Return the best margins without any column."""
    mean: Floats = labels.mean(axis=0)
    if task == "regression":
        return mean
    share = np.clip(mean, _CERTAIN / 1000, 1 - _CERTAIN / 1000)
    logs: Floats = np.log(share)
    return logs - (logs.mean() if task == "multiclass" else np.log1p(-share))
