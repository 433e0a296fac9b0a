"""The charts and tables that say where a model errs. Each task has some of them."""

from typing import Any

import numpy as np

from colonnade.report.charts import Chart, Line, line_chart
from colonnade_common.tasks import task_named

_ROC = "False positive rate", "True positive rate"
_RISKS = "Lowest third of risk", "Middle third", "Highest third"


def errors(summary: dict[str, Any]) -> dict[str, Any]:
    task = task_named(summary["task"])
    parts: dict[str, Any] = {"charts": {}, "fit": None, "matrix": summary.get("confusion"), "by_class": None}
    parts["deciles"] = (summary if summary["test"] else summary.get("cross_validation", {})).get("deciles")
    if task.has_threshold:
        parts["charts"] = _binary_charts(summary)
    elif thirds := summary.get("by_risk"):
        names = _RISKS if len(thirds) == len(_RISKS) else ("Lower risk", "Higher risk")[: len(thirds)]
        lines = [
            Line(name, np.append(0, own["times"]), np.append(1, own["survival"]), dotted=True)
            for name, own in zip(names, thirds, strict=True)
        ]
        parts["charts"] = {"Survival by risk (Kaplan-Meier)": line_chart(lines, "Time", "Share without the event")}
    elif steps := summary.get("by_prediction"):
        predicted, observed = _columns(steps, "predicted", "observed")
        if task.measured == "exposure":
            line = Line("Test rows", predicted, observed, dotted=True)
            parts["charts"] = {
                "Actual against expected": line_chart([line], "Expected rate", "Actual rate", diagonal=True)
            }
        else:
            [error] = _columns(steps, "error")
            line = Line("Mean label", predicted, observed, (observed - error, observed + error))
            parts["fit"] = line_chart([line], "Prediction", "Label", diagonal=True)
    elif classes := summary.get("by_class"):
        named = dict(zip(summary["classes"], classes, strict=True))
        parts["charts"] = _roc_by_class(named)
        if not parts["matrix"]:
            parts["by_class"] = [
                (name, own["found"], own["missed"], own["false_alarms"]) for name, own in named.items()
            ]
    return parts


def learning_curve(curve: list[dict[str, float]], step: str) -> Chart | None:
    lines = [
        Line(name, *np.array(points, dtype=np.float64).T)
        for name, key in (("Training", "train_loss"), ("Validation", "validation_loss"))
        if (points := [(entry["step"], entry[key]) for entry in curve if entry.get(key) is not None])
    ]
    return line_chart(lines, step, "Loss", steps=True) if lines else None


def _binary_charts(summary: dict[str, Any]) -> dict[str, Chart]:
    own, name = (summary, "Test rows") if summary["test"] else (summary.get("cross_validation", {}), "Held-out folds")
    charts = {}
    if points := own.get("operating_points"):
        found, precision = _columns(points, "sensitivity", "precision")
        charts["ROC"] = line_chart([_roc(name, points)], *_ROC, diagonal=True)
        chance = Line("Chance", np.array([0.0, 1]), precision[[-1, -1]])
        charts["Precision and recall"] = line_chart([Line(name, found, precision), chance], "Recall", "Precision")
    if bins := own.get("calibration"):
        line = Line(name, *_columns(bins, "predicted", "observed"), dotted=True)  # type: ignore[misc]
        charts["Calibration"] = line_chart([line], "Mean score", "Share that is positive", diagonal=True)
    return charts


def _columns(entries: list[dict[str, float]], *keys: str) -> Any:
    return np.array([[entry[key] for entry in entries] for key in keys])


def _roc(name: str, points: list[dict[str, float]]) -> Line:
    found, spared = _columns(points, "sensitivity", "specificity")
    return Line(name, np.append(0, 1 - spared), np.append(0, found))


def _roc_by_class(classes: dict[str, Any]) -> dict[str, Chart]:
    lines = [_roc(name, own["operating_points"]) for name, own in classes.items() if own["operating_points"]]
    title = f"ROC, commonest {len(lines)}" if len(lines) < len(classes) else "ROC"
    return {title: line_chart(lines, *_ROC, diagonal=True)} if lines else {}
