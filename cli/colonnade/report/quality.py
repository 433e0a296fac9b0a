"""The charts and tables that say where a model errs. Each task has some of them."""

from typing import Any

import numpy as np

from colonnade.report import statistics
from colonnade.report.charts import Chart, Line, line_chart
from colonnade.report.records import Predictions
from colonnade_common.tasks import task_named
from colonnade_common.tasks.classes import Classification
from colonnade_common.tasks.histogram import Histogram
from colonnade_common.tasks.task import HALF

_MOST_CURVES = 8  # as many colours as the style sheet has
_LARGEST_MATRIX = 12
_ROC = "False positive rate", "True positive rate"
_RISKS = "Lowest third of risk", "Middle third", "Highest third"


def errors(summary: dict[str, Any], predictions: Predictions) -> dict[str, Any]:
    task, labels, scores = task_named(summary["task"]), predictions.labels, predictions.scores
    parts: dict[str, Any] = {"charts": {}, "fit": None, "matrix": None, "by_class": None}
    if task.has_threshold:
        parts["charts"] = _binary_charts(summary, predictions)
    if not len(labels):
        return parts
    if task.measured == "time":
        thirds = zip(_RISKS, np.array_split(np.argsort(scores[:, 0]), len(_RISKS)), strict=True)
        lines = [Line(name, *statistics.kaplan_meier(*labels[rows].T)) for name, rows in thirds if len(rows)]
        return parts | {"charts": {"Kaplan-Meier curves": line_chart(lines, "Time", "Share without the event")}}
    if task.measured == "exposure":
        expected, actual = statistics.actual_by_expected(labels[:, 0], labels[:, 1], scores[:, 0]).T
        line = Line("Test rows", expected, actual, dotted=True)
        chart = line_chart([line], "Expected rate", "Actual rate", diagonal=True)
        return parts | {"charts": {"Actual against expected": chart}}
    if not isinstance(task, Classification):
        predicted, low, mean, high = statistics.labels_by_prediction(labels[:, 0], scores[:, 0]).T
        line = Line("Mean label", predicted, mean, (low, high))
        return parts | {"fit": line_chart([line], "Prediction", "Label", diagonal=True)}

    names, decided = summary["classes"][-labels.shape[1] :], task.decide(scores, summary.get("threshold", HALF))
    if not task.has_threshold:
        parts["charts"] = _roc_by_class(names, predictions)
    if task.labels_are == "flags":
        pairs = (statistics.confusion_matrix(labels[:, [index]], decided[:, [index]]) for index in range(len(names)))
        parts["by_class"] = [
            (name, pair[1, 1], pair[1, 0], pair[0, 1]) for name, pair in zip(names, pairs, strict=True)
        ]
    elif len(matrix := statistics.confusion_matrix(labels, decided)) <= _LARGEST_MATRIX:
        parts["matrix"] = matrix.tolist()
    else:
        found = matrix.diagonal()
        parts["by_class"] = list(zip(names, found, matrix.sum(axis=1) - found, matrix.sum(axis=0) - found, strict=True))
    return parts


def learning_curve(curve: list[dict[str, float]], step: str) -> Chart | None:
    lines = [
        Line(name, *np.array(points, dtype=np.float64).T)
        for name, key in (("Training", "train_loss"), ("Validation", "validation_loss"))
        if (points := [(entry["step"], entry[key]) for entry in curve if entry.get(key) is not None])
    ]
    return line_chart(lines, step, "Loss", steps=True) if lines else None


def _binary_charts(summary: dict[str, Any], predictions: Predictions) -> dict[str, Chart]:
    own, name = summary, "Test rows"
    if "calibration" not in summary:  # the first release wrote none
        own = Histogram.of_rows(predictions.labels[:, 0] > 0.5, predictions.scores[:, 0]).curves()
    elif not summary["test"]:
        own, name = summary.get("cross_validation", {}), "Held-out folds"
    charts = {}
    if points := own.get("operating_points"):
        found, spared, precision = _columns(points, "sensitivity", "specificity", "precision")
        roc = Line(name, np.append(0, 1 - spared), np.append(0, found))
        charts["ROC"] = line_chart([roc], *_ROC, diagonal=True)
        chance = Line("Chance", np.array([0.0, 1]), precision[[-1, -1]])
        charts["Precision and recall"] = line_chart([Line(name, found, precision), chance], "Recall", "Precision")
    if bins := own.get("calibration"):
        line = Line(name, *_columns(bins, "predicted", "observed"), dotted=True)  # type: ignore[misc]
        charts["Calibration"] = line_chart([line], "Mean score", "Share that is positive", diagonal=True)
    return charts


def _columns(entries: list[dict[str, float]], *keys: str) -> Any:
    return np.array([[entry[key] for entry in entries] for key in keys])


def _roc_by_class(names: list[str], predictions: Predictions) -> dict[str, Chart]:
    labels, scores, counts = predictions.labels, predictions.scores, predictions.labels.sum(axis=0)
    drawable = [index for index in np.argsort(-counts, kind="stable") if 0 < counts[index] < len(labels)]
    lines = [
        Line(names[index], *statistics.roc_curve(labels[:, index], scores[:, index]))
        for index in sorted(drawable[:_MOST_CURVES])
    ]
    title = f"ROC, commonest {len(lines)}" if len(lines) < len(names) else "ROC"
    return {title: line_chart(lines, *_ROC, diagonal=True)} if lines else {}
