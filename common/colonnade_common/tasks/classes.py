"""Two classes, several classes, and several labels. The loss is cross-entropy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.numeric.comparisons import rounded, shortened
from colonnade_common.numeric.functions import sigmoid_and_softplus, softmax
from colonnade_common.numeric.polynomials import Precision
from colonnade_common.numeric.products import masked, multiply
from colonnade_common.numeric.room import dot_product
from colonnade_common.shares.ring import NARROW, ROOM, WIDE
from colonnade_common.shares.values import Shared
from colonnade_common.tasks.binary_tally import BinaryTally
from colonnade_common.tasks.class_tally import ClassTally, SoftmaxTally
from colonnade_common.tasks.tally import Scope, Tally
from colonnade_common.tasks.task import HALF, Outcome, Room, Task, Threshold, numbers, weighted_mean

_RARE_COMBINATION = 5
_LEAST_SHARE = 1e-6


@dataclass(frozen=True)
class Classification(Task):
    """Each output is the logit of a class of its own."""

    effect = "Odds ratio"
    has_classes = True
    boosted_curvature: ClassVar[float] = 0.26

    def choices(self, outputs: int) -> int:
        """Return among how many values a label is randomised."""
        return 2

    def epsilon_each(self, epsilon: float, outputs: int) -> float:
        """The labels of a row share its ε."""
        return epsilon / outputs

    def count_outputs(self, classes: Sequence[str]) -> int:
        return len(classes)

    def members(self, labels: Floats) -> Mask:
        return labels > HALF

    def strata(self, labels: Floats) -> Indices:
        flags = np.packbits(labels > HALF, axis=1)
        return np.unique(flags.view(f"S{flags.shape[1]}").ravel(), return_inverse=True)[1]

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        share = weighted_mean(coded, weights).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
        return self.margins(share)

    def predict(self, margins: Floats) -> Floats:
        return np.exp(margins - np.logaddexp(0, margins))

    def margins(self, scores: Floats) -> Floats:
        inside = scores.clip(1e-12, 1 - 1e-12)
        logits: Floats = np.log(inside / (1 - inside))
        return logits

    def losses(self, margins: Floats, coded: Floats) -> Floats:
        losses: Floats = np.logaddexp(0, margins) - coded * margins
        return losses

    def decide(self, scores: Floats, threshold: Threshold = HALF) -> Mask:
        """Return which outputs are predicted."""
        return np.greater(scores, threshold)

    def boundary(self, threshold: Threshold) -> Floats:
        return self.margins(np.asarray(threshold))

    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        if epsilon is None:
            return 1
        each = self.epsilon_each(epsilon, outputs)
        # Unbiased responses are at most 1 + (choices − 1) / (e^ε − 1).
        return 1 + (self.choices(outputs) - 1) / (each + each * each / 2)

    async def chances(self, margins: Shared, bits: int, precision: Precision) -> tuple[Shared, Shared]:
        """Return the probabilities, and the logarithm of their normaliser."""
        return await sigmoid_and_softplus(margins, bits, precision)

    async def judge(self, margins: Shared, labels: Shared, *, bits: int, precision: Precision, room: Room) -> Outcome:
        chances, losses = await self._cross_entropy(margins, labels, bits, precision)
        why = "a probability lies between 0 and 1, and so does a label without fractional bits"
        errors = (chances - labels).within(1.01 + labels.bound * bool(labels.bits), because=why)
        return Outcome(chances.broadcast(*labels.shape), errors, losses)

    async def _cross_entropy(
        self, margins: Shared, labels: Shared, bits: int, precision: Precision
    ) -> tuple[Shared, Shared]:
        return await sigmoid_and_softplus(margins, bits, precision, labels)

    async def curvature(self, predicted: Shared, bits: int) -> Shared:
        return await rounded(await _variance(predicted), bits)

    async def derivatives(self, outcome: Outcome, bits: int) -> Sequence[Shared]:
        # Twice the diagonal bounds the softmax's whole hessian.
        spread = (await _variance(outcome.predicted.narrowed())).scaled(self.exclusive)
        return await spread.engine.each(rounded(value, bits, NARROW) for value in (outcome.errors, spread))

    def tally(self, scope: Scope) -> Tally[Task]:
        return ClassTally(self, scope)


@dataclass(frozen=True)
class Multilabel(Classification):
    name = "multilabel"
    words = "Predicts each of {classes} labels."
    labels_are = "flags"

    def strata(self, labels: Floats) -> Indices:
        strata = super().strata(labels)
        return np.where(np.bincount(strata)[strata] < _RARE_COMBINATION, -1, strata)

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return _by_class("label", classes, labels.astype(int))

    def score_columns(
        self, scores: Floats, classes: Sequence[str], threshold: Threshold, measured: Floats | None
    ) -> dict[str, Array]:
        decided = self.decide(scores, threshold).astype(int)
        return _by_class("prediction", classes, decided) | _by_class("score", classes, scores)

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        labels, scores = (numbers(columns, *(f"{kind}_{name}" for name in classes)) for kind in ("label", "score"))
        return labels, scores


@dataclass(frozen=True)
class Binary(Classification):
    """The classes are the negative, then the positive. The one output is the positive's."""

    name = "binary"
    words = "Tells {positive} from {negative}."
    method = "A logistic regression"
    labels_are = "two classes"
    has_threshold = has_likelihood = True

    def count_outputs(self, classes: Sequence[str]) -> int:
        return 1

    def members(self, labels: Floats) -> Mask:
        return np.column_stack([labels[:, 0] <= HALF, labels[:, 0] > HALF])

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return {"label": named(classes, self.members(labels))}

    def score_columns(
        self, scores: Floats, classes: Sequence[str], threshold: Threshold, measured: Floats | None
    ) -> dict[str, Array]:
        decided = self.decide(scores, threshold).astype(np.float64)
        return {"prediction": named(classes, self.members(decided)), "score": scores[:, 0]}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        return one_hot_of(columns["label"], classes)[:, 1:], numbers(columns, "score")

    def tally(self, scope: Scope) -> Tally[Task]:
        return BinaryTally(self, scope)


@dataclass(frozen=True)
class Multiclass(Classification):
    name = "multiclass"
    words = "Predicts one of {classes} classes."
    labels_are = "classes"
    exclusive = True
    boosted_curvature = 0.51

    def choices(self, outputs: int) -> int:
        return outputs

    def epsilon_each(self, epsilon: float, outputs: int) -> float:
        return epsilon

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        logarithms = np.log(weighted_mean(coded, weights).clip(_LEAST_SHARE, 1 - _LEAST_SHARE))
        centred: Floats = logarithms - logarithms.mean()
        return centred

    def predict(self, margins: Floats) -> Floats:
        return np.exp(_log_softmax(margins))

    def margins(self, scores: Floats) -> Floats:
        logarithms: Floats = np.log(scores.astype(np.float64).clip(1e-50))
        return logarithms

    def losses(self, margins: Floats, coded: Floats) -> Floats:
        losses: Floats = -np.sum(coded * _log_softmax(margins), axis=1, keepdims=True)
        return losses

    def decide(self, scores: Floats, threshold: Threshold = HALF) -> Mask:
        """Return the class that is likeliest for its threshold."""
        likeliest: Mask = np.arange(scores.shape[1]) == (scores / threshold).argmax(axis=1)[:, None]
        return likeliest

    def explained(self, scores: Floats) -> Floats:
        """The likeliest class's lead over the others' mean."""
        lead: Floats = scores.shape[1] * super().explained(scores) - 1
        return lead

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return {"label": named(classes, self.members(labels))}

    def score_columns(
        self, scores: Floats, classes: Sequence[str], threshold: Threshold, measured: Floats | None
    ) -> dict[str, Array]:
        return {"prediction": named(classes, self.decide(scores, threshold)), **_by_class("score", classes, scores)}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        return one_hot_of(columns["label"], classes), numbers(columns, *(f"score_{name}" for name in classes))

    async def chances(self, margins: Shared, bits: int, precision: Precision) -> tuple[Shared, Shared]:
        return await softmax(await shortened(margins, ROOM - 3), bits, precision)

    async def _cross_entropy(
        self, margins: Shared, labels: Shared, bits: int, precision: Precision
    ) -> tuple[Shared, Shared]:
        most, why = math.inf if labels.bits else margins.bound, "a row has one class"
        (chances, normaliser), hit = await margins.engine.together(
            self.chances(margins, bits, precision),
            dot_product(margins, labels, bits=min(bits, margins.bits), within=most, because=why),
        )
        return chances, normaliser - hit[:, None]

    async def told(self, margins: Shared) -> Shared:
        """The softmax hides what all of a row's margins have in common."""
        margins = await shortened(await rounded(margins, margins.bits, WIDE), ROOM - 1)
        return margins - margins[:, :1]

    def tally(self, scope: Scope) -> Tally[Task]:
        return SoftmaxTally(self, scope)


def named(classes: Sequence[str], members: Mask) -> Array:
    names: Array = np.array(classes)[members.argmax(axis=1)]
    return names


def one_hot_of(cells: Sequence[str], classes: Sequence[str]) -> Floats:
    places = {name: place for place, name in enumerate(classes)}
    rows: Floats = np.eye(len(classes))[[places[cell] for cell in cells]]
    return rows


def _by_class(prefix: str, classes: Sequence[str], values: Array) -> dict[str, Array]:
    return {f"{prefix}_{name}": column for name, column in zip(classes, values.T, strict=True)}


def _log_softmax(margins: Floats) -> Floats:
    result: Floats = margins - np.logaddexp.reduce(margins, axis=1, keepdims=True)
    return result


async def _variance(chances: Shared) -> Shared:
    factor = await masked(chances)
    return (chances - await multiply(factor, factor)).within(0.251, because="p(1 − p) is at most a quarter")
