"""What the report works out from the test rows."""

import numpy as np

from colonnade_common.arrays import Floats, Indices, Mask


def roc_curve(labels: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the false and true positive rates at each distinct score. Both classes must occur."""
    order = np.argsort(-scores)
    last_of_ties = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    true = np.append(0, np.cumsum(labels[order])[last_of_ties])
    false = np.append(0, last_of_ties + 1) - true
    return false / false[-1], true / true[-1]


def confusion_matrix(labels: Floats, decided: Mask) -> Indices:
    """Count rows by actual class × predicted class. One output means two classes."""
    if labels.shape[1] == 1:
        actual, predicted, classes = labels[:, 0].astype(np.int64), decided[:, 0], 2
    else:
        actual, predicted, classes = labels.argmax(axis=1), decided.argmax(axis=1), labels.shape[1]
    return np.bincount(actual * classes + predicted, minlength=classes**2).reshape(classes, classes)


def kaplan_meier(events: Floats, times: Floats) -> tuple[Floats, Floats]:
    """Return the corners of the steps in which the share without an event falls."""
    distinct, places, leaving = np.unique(times, return_inverse=True, return_counts=True)
    surviving = np.cumprod(1 - np.bincount(places, events) / leaving[::-1].cumsum()[::-1])
    return np.append(0, distinct.repeat(2)), np.append([1, 1], surviving.repeat(2)[:-1])


def labels_by_prediction(labels: Floats, predictions: Floats) -> Floats:
    """Group rows by prediction. Return groups × (mean prediction, the label's lower quartile, mean, upper quartile)."""
    groups = np.array_split(np.argsort(predictions), np.clip(len(labels) // 10, 1, 20))
    return np.array(
        [
            [predictions[rows].mean(), quartiles[0], labels[rows].mean(), quartiles[1]]
            for rows in groups
            for quartiles in [np.quantile(labels[rows], [0.25, 0.75])]
        ]
    )


def actual_by_expected(amounts: Floats, exposures: Floats, rates: Floats) -> Floats:
    """Return the expected and the actual rate in each tenth of the rows, from the lowest predicted rate up."""
    tenths = [rows for rows in np.array_split(np.argsort(rates, kind="stable"), 10) if len(rows)]
    return np.array(
        [np.array([rates[rows] @ exposures[rows], amounts[rows].sum()]) / exposures[rows].sum() for rows in tenths]
    )
