"""What every task provides.

Arrays have a row for each person. `labels` are as the server read them: a column for each output, and then the task's
`measured` column. In survival, those of `FollowUp` may follow. `coded` labels are those that a model learns from.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask
from colonnade_common.shares.values import Shared
from colonnade_common.tasks import TaskName

if TYPE_CHECKING:
    from colonnade_common.numeric.polynomials import Precision
    from colonnade_common.tasks.tally import Scope, Tally

# None where the rows leave a metric undefined, such as the AUC of one class.
Metrics = dict[str, float | None]
Threshold = float | list[float]  # one, or under class weights one for each output
HALF = 0.5


@dataclass(frozen=True)
class Room:
    """The most that a model's arithmetic takes of one row."""

    gradient: float
    curvature: float | None = 1  # none, if the model uses no curvature


@dataclass(frozen=True)
class Coding:
    """How the server's labels are scaled for a model. A prediction's margin is the model's × `unit` + `centre`."""

    centre: float = 0
    unit: float = 1  # a power of two
    loss_unit: float = 1  # the task's loss over that of the coded labels
    loss_power: int = 0  # this power of two in `loss_unit` is public, so that penalties keep their meaning


@dataclass(frozen=True)
class Outcome:
    """Some rows' margins, judged on shares."""

    predicted: Shared  # what the curvature follows from, such as probabilities
    errors: Shared  # the gradient of each row's loss; in least squares, half of it
    losses: Shared


@dataclass(frozen=True)
class Task(ABC):
    """Its fields are the keys of [job] that it takes."""

    name: ClassVar[TaskName]
    words: ClassVar[str]  # what a model does, for a report; `{positive}`, `{negative}` and `{classes}` are filled in
    effect: ClassVar[str]  # what a linear model's effect is called
    method: ClassVar[str] = "A linear model"  # and the model itself
    labels_are: ClassVar[Literal["two classes", "classes", "flags", "numbers"]]
    measured: ClassVar[Literal["time", "exposure"] | None] = None  # the key of [server] that names a further column
    has_classes: ClassVar[bool] = False  # its loss is a cross-entropy, so classes can be weighed or randomised
    has_threshold: ClassVar[bool] = False
    exclusive: ClassVar[bool] = False  # its outputs share one softmax
    quadratic: ClassVar[bool] = False  # its loss is the squared error, and its effects are in the label's unit
    by_row: ClassVar[bool] = True  # its loss is a sum over rows, so every model can learn it
    dispersed: ClassVar[bool] = False  # the labels' variance is estimated, and scales the standard errors
    has_likelihood: ClassVar[bool] = False  # that its loss or its residuals give
    may_separate: ClassVar[bool] = True  # without a penalty, its loss may have no minimum
    boosted_curvature: ClassVar[float] = 1  # the most that `derivatives` gives

    @property
    def canonical(self) -> bool:
        """Whether its observed curvature is the expected one."""
        return True

    @classmethod
    def job_keys(cls) -> list[str]:
        return [field.name for field in fields(cls)]

    def state(self) -> str | dict[str, Any]:
        return {"name": self.name, **asdict(self)} if self.job_keys() else self.name

    # The labels, at the server.

    def fault(self, values: Floats) -> str | None:
        """Say what is wrong with a label column of numbers, if anything. It completes "the label …"."""
        return None

    def outputs(self, labels: Floats) -> Floats:
        """Return a column for each of the model's outputs."""
        return labels

    def count_outputs(self, classes: Sequence[str]) -> int:
        return 1

    def members(self, labels: Floats) -> Mask:
        """Return rows × classes."""
        return np.zeros((len(labels), 0), np.bool_)

    def strata(self, labels: Floats) -> Indices:
        """Number the kinds of row that a split keeps in proportion."""
        return np.zeros(len(labels), np.intp)

    def coding(self, train: Floats, table: Floats, room: Room) -> Coding:
        """What is public follows from the server's whole `table`, so that it says nothing of the cohort."""
        return Coding()

    def coded(self, labels: Floats, coding: Coding) -> Floats:
        return labels

    def least_losses(self, labels: Floats, coding: Coding) -> Floats:
        """Return what each row's loss leaves out for being constant: that of a perfect prediction."""
        return np.zeros((len(labels), 1))

    def likelihood(self, labels: Floats, coding: Coding) -> tuple[float, Floats]:
        """The log-likelihood is the sum of these constants, one for each row, less this factor times the loss."""
        return 1, np.zeros(len(labels))

    @abstractmethod
    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        """Return the best constant margin for each output."""

    def average(self, labels: Floats) -> Floats:
        """Return the scores of a model without columns."""
        mean: Floats = labels.mean(axis=0)
        return mean

    # In the clear.

    def predict(self, margins: Floats) -> Floats:
        """Return the scores: the inverse of the link."""
        return margins

    def margins(self, scores: Floats) -> Floats:
        return scores

    def constant_margins(self, scores: Floats) -> Floats:
        """Return margins from which `predict` gives these scores, one for each output."""
        return np.log(scores.clip(1e-12)) if self.exclusive else self.margins(scores)

    def errors(self, margins: Floats, coded: Floats) -> Floats:
        """As `Outcome.errors`."""
        return self.predict(margins) - coded

    def losses(self, margins: Floats, coded: Floats) -> Floats:
        raise NotImplementedError

    def explained(self, scores: Floats) -> Floats:
        """Return whole weights of the margins whose sum the reasons explain: the output with the highest score."""
        highest: Floats = np.eye(scores.shape[1])[scores.argmax(axis=1)]
        return highest

    def boundary(self, threshold: Threshold) -> Floats | float:
        """Return the margins at which a class is predicted."""
        return 0

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        """Return the labels as predictions.csv has them."""
        return {"label": labels[:, 0]}

    def score_columns(
        self, scores: Floats, classes: Sequence[str], threshold: Threshold, measured: Floats | None
    ) -> dict[str, Array]:
        return {"prediction": scores[:, 0]}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        """Return the labels and the scores of predictions.csv."""
        return numbers(columns, "label"), numbers(columns, "prediction")

    # On shares.

    def coded_width(self, outputs: int) -> int:
        return outputs

    @abstractmethod
    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        """Return how far from zero a coded training label can be."""

    def steepest(self, room: Room) -> float:
        """Return the most that a row's loss can curve, in any direction among its margins."""
        return self.boosted_curvature

    async def judge(self, margins: Shared, labels: Shared, *, bits: int, precision: "Precision", room: Room) -> Outcome:
        """One row of margins stands for all."""
        raise NotImplementedError

    async def curvature(self, predicted: Shared, bits: int) -> Shared:
        """Return each margin's own expected second derivative."""
        raise NotImplementedError

    async def observed_curvature(self, predicted: Shared, bits: int) -> Shared:
        """As `curvature`, for the label that the row has."""
        return await self.curvature(predicted, bits)

    async def derivatives(self, outcome: Outcome, bits: int) -> Sequence[Shared]:
        """Return the gradient and the curvature as XGBoost takes them, in 32-bit words."""
        raise NotImplementedError

    async def residuals(self, margins: Shared, labels: Shared) -> Shared:
        """Return each row's Pearson residual, if the task is `dispersed`."""
        raise NotImplementedError

    async def told(self, margins: Shared) -> Shared:
        """Return as much of the margins as the scores tell."""
        return margins

    @abstractmethod
    def tally(self, scope: "Scope") -> "Tally[Any]":
        """Return what judges some held-out rows."""


def numbers(columns: Mapping[str, Sequence[str]], *names: str) -> Floats:
    return np.array([columns[name] for name in names], dtype=np.float64).T


def weighted_mean(values: Floats, weights: Floats | None) -> Floats:
    spread = None if weights is None else np.broadcast_to(weights, values.shape)
    mean: Floats = np.average(values.astype(np.float64), 0, spread)
    return mean
