"""From a run's records to the values that the templates show."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from colonnade.report import statistics, wording
from colonnade.report.charts import Chart, Line, line_chart
from colonnade.report.disclosure import disclosures
from colonnade.report.records import Predictions, Record
from colonnade_common.models import SPECS

_MOST_CURVES = 8  # as many colours as the style sheet has
_LARGEST_MATRIX = 12


@dataclass(frozen=True)
class Variant:
    """One row of the answer to "what did each partner add?"."""

    name: str
    metrics: dict[str, float]
    change: float  # in the headline metric, against the federation
    bar: float  # from 0 at chance to 1 at a perfect score


def render(record: Record, predictions: Predictions) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        wording.score,
        wording.change,
        wording.tick,
        wording.size,
        wording.duration,
        wording.plural,
        wording.setting,
    )
    environment.filters.update({function.__name__: function for function in filters})
    summary = record.summary
    metrics = {key: name for key, name in wording.METRICS.items() if summary["test"].get(key) is not None}
    spec = SPECS[summary["model"]]
    return environment.get_template("report.html").render(
        summary=summary,
        job=record.config.get("job", {}),
        clients=list(record.config.get("clients", {})),
        model=spec.title,
        metrics=metrics,
        intervals=statistics.confidence_intervals(summary["task"], predictions.labels, predictions.scores),
        learning=_learning_curve(summary["curve"], spec.step),
        disclosures=disclosures(record),
        settings=_settings(record),
        **_contributions(summary, next(iter(metrics))),
        **_errors(summary, predictions),
        **_traffic(summary),
    )


def _contributions(summary: dict[str, Any], headline: str) -> dict[str, Any]:
    chance = 0.5 if headline == "auc" else 0.0

    def variant(name: str, metrics: dict[str, float]) -> Variant:
        value = metrics[headline]
        bar = 0 if headline == "rmse" else max(0, (value - chance) / (1 - chance))
        return Variant(name, metrics, value - summary["test"][headline], bar)

    without = [variant(name, metrics) for name, metrics in summary["without"].items()]
    return {
        "headline": headline,
        "chance": chance,
        "federation": variant("Federation", summary["test"]),
        "without": sorted(without, key=lambda row: row.change, reverse=headline == "rmse"),
        "alone": summary["baseline"] and variant("Server alone", summary["baseline"]),
    }


def _learning_curve(curve: list[dict[str, float]], step: str) -> Chart | None:
    lines = [
        Line(name, *np.array(points, dtype=np.float64).T)
        for name, key in (("Training", "train_loss"), ("Validation", "validation_loss"))
        if (points := [(entry["step"], entry[key]) for entry in curve if entry.get(key) is not None])
    ]
    return line_chart(lines, step, "Loss") if lines else None


def _errors(summary: dict[str, Any], predictions: Predictions) -> dict[str, Any]:
    """Return the charts and tables that say where the model errs. Each task has some of them."""
    task, labels, scores = summary["task"], predictions.labels, predictions.scores
    parts: dict[str, Any] = dict.fromkeys(["fit", "roc", "matrix", "by_class"])
    if not len(labels):  # a site's policy withheld the scores
        return parts
    if task == "regression":
        predicted, low, mean, high = statistics.labels_by_prediction(labels[:, 0], scores[:, 0]).T
        line = Line("Mean label", predicted, mean, (low, high))
        return parts | {"fit": line_chart([line], "Prediction", "Label", diagonal=True)}

    names = summary["classes"][-labels.shape[1] :]
    counts = labels.sum(axis=0)
    drawable = [index for index in np.argsort(-counts, kind="stable") if 0 < counts[index] < len(labels)]
    lines = [
        Line(names[index], *statistics.roc_curve(labels[:, index], scores[:, index]))
        for index in sorted(drawable[:_MOST_CURVES])
    ]
    if lines:
        parts["roc"] = line_chart(lines, "False positive rate", "True positive rate", diagonal=True)
    if task == "multilabel":
        pairs = (statistics.confusion_matrix(labels[:, [index]], scores[:, [index]]) for index in range(len(names)))
        parts["by_class"] = [
            (name, pair[1, 1], pair[1, 0], pair[0, 1]) for name, pair in zip(names, pairs, strict=True)
        ]
    elif len(matrix := statistics.confusion_matrix(labels, scores)) <= _LARGEST_MATRIX:
        parts["matrix"] = matrix.tolist()
    else:
        found = matrix.diagonal()
        parts["by_class"] = list(zip(names, found, matrix.sum(axis=1) - found, matrix.sum(axis=0) - found, strict=True))
    return parts


def _traffic(summary: dict[str, Any]) -> dict[str, Any]:
    by_phase = Counter[str](dict.fromkeys(summary["seconds"], 0))
    by_link = Counter[str]()
    for flow in summary["wire"]["links"]:
        by_phase[flow["phase"]] += flow["payload_bytes"]
        by_link[f"{flow['from']} → {flow['to']}"] += flow["payload_bytes"]
    return {"bytes_by_phase": dict(by_phase), "bytes_by_link": dict(by_link.most_common())}


def _settings(record: Record) -> dict[str, Any]:
    """Return the settings that shaped the model. The seed would let a client work out labels from the split."""
    config = record.config
    job = {key: value for key, value in config.get("job", {}).items() if key.endswith("_fraction") or key == "patience"}
    clients = {
        name: {key: client[key] for key in ("prepare", "encoder", "relay", "privacy") if client.get(key)}
        for name, client in config.get("clients", {}).items()
    }
    if not SPECS[record.summary["model"]].uses_encoders:
        clients = {name: {key: client[key] for key in client if key != "encoder"} for name, client in clients.items()}
    tables = {name: config.get(name, {}) for name in ("select", record.summary["model"], "privacy")}
    settings = wording.flatten({"job": job, **tables, "clients": clients})
    # A δ means nothing without its ε.
    return {key: value for key, value in settings.items() if key.replace("code_delta", "code_epsilon") in settings}
