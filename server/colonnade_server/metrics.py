"""How good predictions are. Arrays are rows × outputs."""

from bisect import bisect_left, bisect_right, insort
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.jobs.settings import Task
from colonnade_server.histogram import Histogram

if TYPE_CHECKING:
    from colonnade_common.programs.evaluate import Counts

# None where the rows leave a metric undefined, such as the AUC of one class.
Metrics = dict[str, float | None]
Threshold = float | list[float]  # one threshold, or under class weights one for each output
HALF = 0.5


def measure(task: Task, labels: Floats, scores: Floats, threshold: Threshold = HALF) -> Metrics:
    """F1 and AUC are macro averages over the outputs. Multilabel accuracy is the mean over the labels."""
    if task == "regression":
        return _of_errors(labels, float(np.mean((scores - labels) ** 2)))
    if task == "survival":
        concordant, comparable = _concordant(labels, scores[:, 0])
        return {"c_index": concordant / comparable if comparable else None}
    truth, decided = labels > 0.5, decide(task, scores, threshold)
    areas = [area for output in range(truth.shape[1]) if (area := auc(truth[:, output], scores[:, output])) is not None]
    histogram = Histogram.of_rows(truth[:, 0], scores[:, 0]) if task == "binary" else None
    return _of_decisions(task, truth, decided.sum(axis=0), (truth & decided).sum(axis=0), areas, histogram)


def decide(task: Task, scores: Floats, threshold: Threshold = HALF) -> Mask:
    """Return which outputs are predicted: the class that is likeliest for its threshold, or else each one above it."""
    if task == "multiclass":
        likeliest: Mask = np.arange(scores.shape[1]) == (scores / threshold).argmax(axis=1)[:, None]
        return likeliest
    return np.greater(scores, threshold)


def auc(truth: Mask, scores: Floats) -> float | None:
    """Return the chance that a positive row scores above a negative one, with ties as a half."""
    positives, negatives = np.sort(scores[truth]), np.sort(scores[~truth])
    if not len(positives) or not len(negatives):
        return None
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))


def measure_counts(task: Task, labels: Floats, counts: "Counts", threshold: Threshold | None = None) -> Metrics:
    """As `measure`, from counts. Rows in one bin count as tied. A `threshold` is one chosen after they were counted."""
    if task == "survival" and counts.ordered is not None:
        comparable = _concordant(labels, np.zeros(len(labels)))[1]
        return {"c_index": float(0.5 + counts.ordered[0] / 2 / comparable) if comparable else None}
    if counts.ordered is None or counts.decided is None:
        return _of_errors(labels, counts.squared_error / len(labels))
    truth, (given, hits) = labels > 0.5, counts.decided.T
    pairs = truth.sum(axis=0) * (~truth).sum(axis=0)
    histogram = Histogram.of_counts(counts) if task == "binary" else None
    if histogram and isinstance(threshold, float):
        given, hits = np.transpose([histogram.decided(threshold)])
    return _of_decisions(task, truth, given, hits, (counts.ordered[pairs > 0] / pairs[pairs > 0]).tolist(), histogram)


def _concordant(labels: Floats, risks: Floats) -> tuple[float, int]:
    """Return Harrell's pairs in which an event comes first: those where it has the higher risk, and all."""
    later: list[float] = []
    concordant, comparable, events, times = 0.0, 0, labels[:, 0] > 0.5, labels[:, 1]
    # From the end, so that each event meets those who outlasted it, and those censored at its time.
    for (_, seen), rows in groupby(np.lexsort((events, -times)), lambda row: (times[row], events[row])):
        own = risks[list(rows)].tolist()
        if seen:
            concordant += sum(bisect_left(later, risk) + bisect_right(later, risk) for risk in own) / 2
            comparable += len(own) * len(later)
        for risk in own:
            insort(later, risk)
    return concordant, comparable


def _of_errors(labels: Floats, mean_square: float) -> Metrics:
    variance = float(labels.var())
    return {"rmse": mean_square**0.5, "r2": 1 - mean_square / variance if variance else None}


def _of_decisions(
    task: Task, truth: Mask, given: Floats, hits: Floats, areas: list[float], histogram: Histogram | None
) -> Metrics:
    """`given` and `hits` count, for each output, the rows that were given it and those given it rightly."""
    counted = truth.sum(axis=0) + given
    f1 = 2 * hits[counted > 0] / counted[counted > 0]
    right = hits.sum() / len(truth) if task == "multiclass" else 1 - (counted - 2 * hits).sum() / truth.size
    metrics = {
        "accuracy": float(right),
        "f1": float(f1.mean()) if len(f1) else None,
        "auc": float(np.mean(areas)) if areas else None,
    }
    if task != "binary":
        return metrics
    positives, negatives = int(truth.sum()), int((~truth).sum())
    return {
        **metrics,
        "sensitivity": float(hits[0] / positives) if positives else None,
        "specificity": float(1 - (given - hits)[0] / negatives) if negatives else None,
        **(histogram.metrics() if histogram else dict.fromkeys(("pr_auc", "ks", "brier", "calibration_error"))),
    }
