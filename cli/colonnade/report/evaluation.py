"""The report on a saved model's new rows."""

from typing import Any

import polars as pl

from colonnade.report import quality, wording
from colonnade.report.coverage import coverage
from colonnade.report.judgement import Judgement, judgements
from colonnade.report.rendering import fill
from colonnade_common.models import SPECS
from colonnade_common.tasks import task_named

_RATES = {"flagged": "Flagged", "predicted": "Predicted", "observed": "Observed"}


def render(summary: dict[str, Any]) -> str:
    [now] = judgements({**summary, "validation": None})
    now, before = Judgement("Now", now.values, now.spread), summary["at_training"]
    return fill(
        "evaluation.html",
        title=f"{SPECS[summary['model']].title}, on new rows",
        summary=summary,
        task=task_named(summary["task"]),
        job={},
        repeated=False,
        lead=now,
        judged=[now, *[Judgement("In training's test", before)] * bool(before)],
        all_metrics={key: name for key, name in wording.METRICS.items() if key in now.values},
        learning=None,
        coverage=coverage(summary),
        columns=columns(summary),
        groups=groups(summary),
        **quality.errors(summary),
    )


def columns(summary: dict[str, Any]) -> dict[str, str]:
    """Return the metrics that a table of groups shows."""
    if task_named(summary["task"]).has_threshold:
        return _RATES | {key: wording.METRICS[key] for key in ("auc", "sensitivity", "specificity")}
    return Judgement("", summary["test"]).main


def groups(summary: dict[str, Any]) -> list[dict[str, Any]]:
    whole = {"rows": summary["rows"]["aligned"], "metrics": summary["test"], "intervals": summary["intervals"]}
    return [{"group": "(all)", **whole}, *summary["groups"]]


def as_frame(summary: dict[str, Any]) -> pl.DataFrame:
    rows = [{"group": own["group"], "rows": own["rows"], **own["metrics"]} for own in groups(summary)]
    return pl.DataFrame(
        rows, schema={"group": pl.String, "rows": pl.Int64} | dict.fromkeys(summary["test"], pl.Float64)
    )
