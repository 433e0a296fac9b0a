"""Who is in the cohort, and how they differ from the rest of the server's table."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from colonnade.report import wording
from colonnade_common.alignment.ids import describe_match

_MOST_LINES = 10  # of columns; every label's line is shown too


@dataclass(frozen=True)
class Line:
    name: str
    cells: list[str]
    size: float  # for a bar, which is full at a standardised difference of 1
    is_plain: bool


def coverage(summary: dict[str, Any]) -> dict[str, Any]:
    """Return the values of the lead's sentence, and of the template coverage.html. Older summaries have less."""
    found, rows = summary.get("coverage", {}), summary["rows"]
    older = {
        name: {"held": held, "optional": True} for name, held in summary.get("optional", {}).get("held", {}).items()
    }
    clients = found.get("clients", older)
    held = {name: client["held"] for name, client in clients.items()}
    optional = [name for name, client in clients.items() if client["optional"]]
    return {
        "lead": describe_match(rows["table"], rows["aligned"], found.get("ids", rows["aligned"]), held, optional),
        "ids": found.get("ids"),
        "clients": found.get("clients", {}),
        "linkage": summary.get("linkage", {}),
        "comparisons": [
            comparison | {"lines": _lines(comparison["differences"])} for comparison in found.get("comparisons", [])
        ],
    }


def _lines(differences: list[dict[str, Any]]) -> list[Line]:
    return [_line(own) for place, own in enumerate(differences) if place < _MOST_LINES or own["is_label"]]


def _line(found: dict[str, Any]) -> Line:
    statistic, standardised = found["statistic"], found["standardised"]
    level = "missing" if statistic == "missing" else found["level"]
    name = found["column"] + (f": {level}" if level else "") + " (outcome)" * found["is_label"]
    cells = [_figure(statistic, found[side]) for side in ("matched", "unmatched")]
    if standardised is None:
        return Line(name, [*cells, "no overlap"], 1, found["plain"])
    return Line(name, [*cells, f"{standardised:+z.2f}".replace("-", "−")], min(abs(standardised), 1), found["plain"])


def _figure(statistic: str, value: float) -> str:
    if statistic == "date":
        return (datetime(1970, 1, 1) + timedelta(milliseconds=value)).date().isoformat()
    return wording.figure(value) if statistic == "mean" else f"{value:.1%}"
