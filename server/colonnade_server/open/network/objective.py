"""The loss that the head minimises. Arrays are rows × outputs."""

import math
from dataclasses import dataclass, field

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.tasks.classes import Classification
from colonnade_common.tasks.task import Coding, Room, Task
from colonnade_server.labels.weights import row_weights
from colonnade_server.training import Training


@dataclass(frozen=True)
class Objective:
    """The head learns the coded labels."""

    task: Task
    labels: Floats
    weights: Floats | None
    coding: Coding = field(default_factory=Coding)
    least_loss: float = 0

    def errors(self, margins: Floats, rows: Indices) -> Floats:
        return self.task.errors(margins, self.labels[rows])

    def gradient(self, margins: Floats, rows: Indices) -> Floats:
        """Return the gradient of the batch's mean loss."""
        errors = self.errors(margins, rows).astype(margins.dtype, copy=False)
        errors /= len(rows) if self.task.exclusive else errors.size / (2 if self.task.quadratic else 1)
        return errors if self.weights is None else errors * self.weights[rows]

    def loss(self, margins: Floats) -> float:
        losses = self.task.losses(margins, self.labels)
        mean = float(np.mean(losses if self.weights is None else losses * self.weights))
        return mean * self.coding.loss_unit - self.least_loss


@dataclass(frozen=True)
class ResponseObjective(Objective):
    """The likelihood of randomised responses, given the network's probabilities of the true labels.

    Cross-entropy on the unbiased labels has the same optimum in expectation, but a network finds that it has no floor.
    """

    epsilon: float = 0.0  # of each output; a response is e^ε times as likely when it is the truth

    def errors(self, margins: Floats, rows: Indices) -> Floats:
        responses = self.labels[rows]
        evidence = self.epsilon * (responses if self.task.exclusive else 2 * responses - 1)
        return self.task.predict(margins) - self.task.predict(margins + evidence)

    def loss(self, margins: Floats) -> float:
        responses, chances = self.labels, self.task.predict(margins.astype(np.float64))
        if self.task.exclusive:
            truthful, choices = (chances * responses).sum(axis=1), responses.shape[1]
        else:
            truthful, choices = np.where(responses > 0, chances, 1 - chances), 2
        gain = math.expm1(self.epsilon)
        return float(-np.log((1 + gain * truthful) / (choices + gain)).mean())


def objectives(training: Training) -> tuple[Objective, Objective]:
    """Return the objective on the training rows, and on the validation rows."""
    task, (train, validation, _) = training.division.task, training.taught
    if (epsilon := training.config.privacy.label_epsilon) is not None:
        assert isinstance(task, Classification)
        each = task.epsilon_each(epsilon, train.shape[1])
        first, second = (
            ResponseObjective(task, (y > 0.5).astype(np.float32), None, epsilon=each) for y in (train, validation)
        )
        return first, second
    coding, weights = task.coding(train, train, Room(math.inf, None)), row_weights(training)
    if task.quadratic:  # in the clear, the unit need not be a power of two
        coding = Coding(coding.centre, unit := float(train.std()) or 1, unit * unit)

    def objective(part: str) -> Objective:
        labels, own = getattr(training.taught, part), getattr(weights, part).astype(np.float32) if weights else None
        least = task.least_losses(labels, coding) * (1 if own is None else own[:, :1])
        coded = task.coded(labels, coding).astype(np.float32)
        return Objective(task, coded, own, coding, float(least.sum()) / max(len(labels), 1))

    return objective("train"), objective("validation")
