"""The loss that the head minimises. Arrays are rows × outputs."""

import math
from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.job import Task
from colonnade_common.data.tables.cells import quote, quote_some
from colonnade_common.errors import ConfigError
from colonnade_server.losses import mean_loss, probabilities
from colonnade_server.session import Session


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


def objectives(session: Session) -> tuple[Objective, Objective]:
    """Return the objective on the training rows, and on the validation rows."""
    task, train = session.task, session.labels.train
    # Randomised labels lie outside 0 … 1. The server's baseline gets the true ones.
    if (epsilon := session.config.privacy.label_epsilon) is not None and train.min() < 0:
        each = epsilon / train.shape[1] if task == "multilabel" else epsilon
        responses = session.labels.map(lambda labels: (labels > 0.5).astype(np.float32))
        return ResponseObjective(task, responses.train, None, epsilon=each), ResponseObjective(
            task, responses.validation, None, epsilon=each
        )
    centre, scale = (float(train.mean()), float(train.std()) or 1.0) if task == "regression" else (0.0, 1.0)
    by_class = _class_weights(session)

    def objective(labels: Floats) -> Objective:
        weights = None if by_class is None else _weigh(task, labels, by_class) / _weigh(task, train, by_class).mean()
        scaled = ((labels - centre) / scale).astype(np.float32)
        return Objective(task, scaled, None if weights is None else weights.astype(np.float32), centre, scale)

    return objective(train), objective(session.labels.validation)


def _class_weights(session: Session) -> Floats | None:
    """Return the weight of each output's absence and presence (2 × outputs)."""
    setting, classes = session.config.splitnn.class_weight, session.classes
    if setting is None:
        return None
    if session.task == "regression":
        raise ConfigError("regression has no classes to weigh. Remove class_weight under [splitnn].")
    if setting == "balanced":
        share = session.labels.train.mean(axis=0).clip(1e-6, 1 - 1e-6)
        return np.stack([1 / (1 - share), 1 / share])
    if unknown := [name for name in setting if name not in classes]:
        raise ConfigError(
            f"class_weight under [splitnn] names {quote(unknown[0])}, but the classes are {quote_some(classes)}."
        )
    named = np.array([setting.get(name, 1.0) for name in classes])
    return named[:, None] if session.task == "binary" else np.stack([np.ones_like(named), named])


def _weigh(task: Task, labels: Floats, by_class: Floats) -> Floats:
    absent, present = by_class
    weights: Floats = labels @ present[:, None] if task == "multiclass" else labels * present + (1 - labels) * absent
    return weights
