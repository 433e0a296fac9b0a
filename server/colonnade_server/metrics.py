"""How good predictions are. Arrays are rows × outputs, as in `Session.labels`."""

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.job import Task

# None where the rows leave a metric undefined, such as the AUC of one class.
Metrics = dict[str, float | None]


def measure(task: Task, labels: Floats, scores: Floats) -> Metrics:
    """F1 and AUC are macro averages over the outputs. Multilabel accuracy is the mean over the labels."""
    if task == "regression":
        error, variance = float(np.mean((scores - labels) ** 2)), float(labels.var())
        return {"rmse": error**0.5, "r2": 1 - error / variance if variance else None}
    truth, decided = labels > 0.5, decide(task, scores)
    right = truth == decided
    counted = truth.sum(axis=0) + decided.sum(axis=0)
    f1 = 2 * (truth & decided).sum(axis=0)[counted > 0] / counted[counted > 0]
    areas = [area for output in range(truth.shape[1]) if (area := auc(truth[:, output], scores[:, output])) is not None]
    return {
        "accuracy": float(np.mean(right.all(axis=1) if task == "multiclass" else right)),
        "f1": float(f1.mean()) if len(f1) else None,
        "auc": float(np.mean(areas)) if areas else None,
    }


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
