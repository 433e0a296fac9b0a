"""A client's own report: what was asked, what was opened to whom, and its own results."""

from typing import Any

from colonnade.report import scorecard, table_one, wording
from colonnade.report.drivers import drivers
from colonnade.report.rendering import fill
from colonnade_common.models import SPECS
from colonnade_common.programs.statistics import STATISTICS

_PARTS = "train", "validation", "test"
KINDS = {
    "train": "training",
    "predict": "scoring",
    "serve": "online scoring",
    "evaluate": "evaluation",
    **{kind: statistic.title for kind, statistic in STATISTICS.items()},
}


def render(summary: dict[str, Any]) -> str:
    asked, spec = summary["asked"], SPECS[summary["model"]]
    title = f"{summary['protection'].capitalize()} {KINDS[asked['kind']]}"
    rows = summary["rows"]
    parts = [f"{rows[part]:,} for {part.replace('train', 'training')}" for part in _PARTS if rows.get(part)]
    entries = {
        "By": asked["asked_by"],
        "Study": asked.get("study"),
        "Purpose": asked["purpose"] or "None was given.",
        "Model": asked["kind"] not in STATISTICS and spec.title,
        "Trained in job": summary.get("model_job"),
        "Rows": ", ".join(parts),
        "Further fits, for folds and contributions": asked["rehearsals"],
        "Feature selection": asked["select"] and "yes",
        "Settings": asked["settings"] and wording.setting(asked["settings"]),
        "Steps at this site": asked["prepare"] and wording.setting(asked["prepare"]),
    }
    return fill(
        "site.html",
        title=title,
        summary=summary,
        is_told=summary.get("rows_are_known", True),
        asked={key: value for key, value in entries.items() if value},
        table=table_one.table(summary) if "table_one" in summary else None,
        card=scorecard.lines({"": summary.get(spec.name, {})}),
        drivers=drivers(summary.get("task", ""), {"": summary.get(spec.name, {})}),
    )
