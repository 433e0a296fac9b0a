"""The loss that the head minimises. Arrays are rows × outputs."""

import math
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.jobs.settings import Task
from colonnade_server.labels.weights import row_weights
from colonnade_server.losses import mean_loss, probabilities
from colonnade_server.training import Training


@dataclass(frozen=True)
class Objective:
    """In regression the head predicts the standardised label: `(label − centre) / scale`."""

    task: Task
    labels: Floats
    weights: Floats | None
    centre: float = 0.0
    scale: float = 1.0

    def errors(self, margins: Floats, rows: Indices) -> Floats:
        return probabilities(self.task, margins) - self.labels[rows]

    def gradient(self, margins: Floats, rows: Indices) -> Floats:
        """Return the gradient of the batch's mean loss."""
        errors = self.errors(margins, rows)
        errors /= len(rows) if self.task == "multiclass" else errors.size / (2 if self.task == "regression" else 1)
        return errors if self.weights is None else errors * self.weights[rows]

    def loss(self, margins: Floats) -> float:
        return mean_loss(self.task, margins, self.labels, self.weights) * self.scale**2


@dataclass(frozen=True)
class ResponseObjective(Objective):
    """The likelihood of randomised responses, given the network's probabilities of the true labels.

    Cross-entropy on the unbiased labels has the same optimum in expectation, but a network finds that it has no floor.
    """

    epsilon: float = 0.0  # of each output; a response is e^ε times as likely when it is the truth

    def errors(self, margins: Floats, rows: Indices) -> Floats:
        responses = self.labels[rows]
        evidence = self.epsilon * (responses if self.task == "multiclass" else 2 * responses - 1)
        return probabilities(self.task, margins) - probabilities(self.task, margins + evidence)

    def loss(self, margins: Floats) -> float:
        responses, chances = self.labels, probabilities(self.task, margins.astype(np.float64))
        if self.task == "multiclass":
            truthful, choices = (chances * responses).sum(axis=1), responses.shape[1]
        else:
            truthful, choices = np.where(responses > 0, chances, 1 - chances), 2
        gain = math.expm1(self.epsilon)
        return float(-np.log((1 + gain * truthful) / (choices + gain)).mean())


def objectives(training: Training) -> tuple[Objective, Objective]:
    """Return the objective on the training rows, and on the validation rows."""
    task, (train, validation, _) = training.division.task, training.taught
    if (epsilon := training.config.privacy.label_epsilon) is not None:
        each = epsilon / train.shape[1] if task == "multilabel" else epsilon
        first, second = (
            ResponseObjective(task, (y > 0.5).astype(np.float32), None, epsilon=each) for y in (train, validation)
        )
        return first, second
    centre, scale = (float(train.mean()), float(train.std()) or 1.0) if task == "regression" else (0.0, 1.0)
    weights = row_weights(training)

    def objective(part: str) -> Objective:
        scaled = ((getattr(training.taught, part) - centre) / scale).astype(np.float32)
        return Objective(task, scaled, getattr(weights, part).astype(np.float32) if weights else None, centre, scale)

    return objective("train"), objective("validation")
