"""How good predictions are. Arrays are rows × outputs."""

from typing import TYPE_CHECKING

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.job import Task

if TYPE_CHECKING:
    from colonnade_common.models.evaluation import Counts

# None where the rows leave a metric undefined, such as the AUC of one class.
Metrics = dict[str, float | None]


def measure(task: Task, labels: Floats, scores: Floats) -> Metrics:
    """F1 and AUC are macro averages over the outputs. Multilabel accuracy is the mean over the labels."""
    if task == "regression":
        return _of_errors(labels, float(np.mean((scores - labels) ** 2)))
    truth, decided = labels > 0.5, decide(task, scores)
    areas = [area for output in range(truth.shape[1]) if (area := auc(truth[:, output], scores[:, output])) is not None]
    return _of_decisions(task, truth, decided.sum(axis=0), (truth & decided).sum(axis=0), areas)


def decide(task: Task, scores: Floats) -> Mask:
    """Return which outputs are predicted: the likeliest class, or else each one above a half."""
    if task == "multiclass":
        likeliest: Mask = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
        return likeliest
    return scores > 0.5


def auc(truth: Mask, scores: Floats) -> float | None:
    """Return the chance that a positive row scores above a negative one, with ties as a half."""
    positives, negatives = np.sort(scores[truth]), np.sort(scores[~truth])
    if not len(positives) or not len(negatives):
        return None
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def measure_counts(task: Task, labels: Floats, counts: "Counts") -> Metrics:
    """As `measure`, from counts. Rows between the same two thresholds count as tied."""
    if counts.ordered is None or counts.decided is None:
        return _of_errors(labels, counts.squared_error / len(labels))
    truth, (given, hits) = labels > 0.5, counts.decided.T
    pairs = truth.sum(axis=0) * (~truth).sum(axis=0)
    return _of_decisions(task, truth, given, hits, (counts.ordered[pairs > 0] / pairs[pairs > 0]).tolist())


def _of_errors(labels: Floats, mean_square: float) -> Metrics:
    variance = float(labels.var())
    return {"rmse": mean_square**0.5, "r2": 1 - mean_square / variance if variance else None}


def _of_decisions(task: Task, truth: Mask, given: Floats, hits: Floats, areas: list[float]) -> Metrics:
    """`given` and `hits` count, for each output, the rows that were given it and those given it rightly."""
    counted = truth.sum(axis=0) + given
    f1 = 2 * hits[counted > 0] / counted[counted > 0]
    right = hits.sum() / len(truth) if task == "multiclass" else 1 - (counted - 2 * hits).sum() / truth.size
    return {
        "accuracy": float(right),
        "f1": float(f1.mean()) if len(f1) else None,
        "auc": float(np.mean(areas)) if areas else None,
    }
