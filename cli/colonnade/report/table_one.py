"""Table 1, for people and for spreadsheets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from colonnade.report import charts, wording
from colonnade.report.charts import Chart
from colonnade.report.coverage import coverage
from colonnade.report.rendering import fill
from colonnade_common.programs.describe.lines import Line


@dataclass(frozen=True)
class Row:
    title: str
    cells: list[str]
    nested: bool = False
    difference: str = ""
    information: str = ""


@dataclass(frozen=True)
class Table:
    headings: list[tuple[str, str]]  # each class and its size
    rows: dict[str, list[Row]]  # by party

    @property
    def compares(self) -> bool:
        return any(row.difference for rows in self.rows.values() for row in rows)

    @property
    def informs(self) -> bool:
        return any(row.information for rows in self.rows.values() for row in rows)


@dataclass(frozen=True)
class Survival:
    chart: Chart | None
    groups: list[str]
    at_risk: dict[str, list[str]]  # by time


def render(summary: dict[str, Any]) -> str:
    curves = _survival(summary)
    return fill(
        "table_one.html",
        title="Table 1",
        summary=summary,
        table=table(summary),
        coverage=coverage(summary),
        survival=curves,
    )


def _survival(summary: dict[str, Any]) -> Survival | None:
    if "kaplan_meier" not in summary:
        return None
    drawn = [curve for curve in summary["kaplan_meier"]["curves"] if curve["points"]]
    drawn = drawn[1:] or drawn  # the groups, or else everyone

    def line(curve: dict[str, Any]) -> charts.Line:
        x, y, low, high = np.array(
            [(0, 1, 1, 1), *map(itemgetter("time", "survival", "low", "high"), curve["points"])]
        ).T
        return charts.Line(curve["group"], x, y, (low, high), dotted=True)

    at_risk = {"All": [_count(curve["rows"]) for curve in drawn]}
    for points in zip(*(curve["points"] for curve in drawn), strict=True):
        at_risk[f"{points[0]['time']:,.10g}"] = [_count(point["at_risk"]) for point in points]
    lines = list(map(line, drawn))
    chart = charts.line_chart(lines, summary.get("time", "Time"), "Share without the event") if lines else None
    return Survival(chart, [curve["group"] for curve in drawn], at_risk)


def curves_frame(summary: dict[str, Any]) -> pl.DataFrame:
    rows = [
        {"group": curve["group"], **point} for curve in summary["kaplan_meier"]["curves"] for point in curve["points"]
    ]
    figures = dict.fromkeys(["time", "survival", "low", "high"], pl.Float64)
    return pl.DataFrame(rows, schema={"group": pl.String, **figures, "at_risk": pl.Int64})


def table(summary: dict[str, Any]) -> Table:
    sizes = _sizes(summary)
    headings = [(name, _count(size)) for name, size in zip(["Overall", *summary["classes"]], sizes, strict=True)]
    parties = {party: [Line(**line) for line in lines] for party, lines in summary["table_one"].items()}

    def informed(row: Row, party: str) -> Row:
        own = None if row.nested else summary.get("information_value", {}).get(party, {}).get(row.title)
        return replace(row, information=wording.score(own["value"])) if own else row

    return Table(headings, {name: [informed(row, name) for row in _rows(own, sizes)] for name, own in parties.items()})


def as_frame(summary: dict[str, Any]) -> pl.DataFrame:
    """One statistic to a row, with a blank where it is suppressed."""
    rows = [["", "", "", "rows", *_sizes(summary), None]] + [
        [party, line["column"], line["level"], line["statistic"], *line["values"], line.get("difference")]
        for party, lines in summary["table_one"].items()
        for line in lines
    ]
    rows += [
        [party, column, "", "information_value", own["value"], *[None] * len(_sizes(summary))]
        for party, columns in summary.get("information_value", {}).items()
        for column, own in columns.items()
    ]
    figures = ["overall", *(f"class_{name}" for name in summary["classes"]), "difference"]
    schema = dict.fromkeys(["party", "column", "level", "statistic"], pl.String) | dict.fromkeys(figures, pl.Float64)
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    return frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0"))


def _sizes(summary: dict[str, Any]) -> list[int | None]:
    return [summary.get("described", summary["rows"]["aligned"]), *summary["class_sizes"]]


def _rows(lines: list[Line], sizes: list[int | None]) -> Iterator[Row]:
    for column, group in groupby(lines, lambda line: line.column):
        own = list(group)
        if (moments := [line.values for line in own if line.statistic in ("mean", "deviation")])[1:]:
            yield Row(column, list(map(_mean, *moments[:2])), difference=_difference(own[0]))
            middle = [line.values for line in own if line.statistic in ("lower_quartile", "median", "upper_quartile")]
            if middle and any(value is not None for value in middle[1]):
                yield Row("median (quartiles)", list(map(_median, *middle)), nested=True)
        else:
            yield Row(column, [])
        for line in (line for line in own if line.statistic in ("count", "missing")):
            yield Row(line.level or "missing", list(map(_share, line.values, sizes)), True, _difference(line))


def _mean(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return wording.ABSENT
    if deviation is None:
        return f"{wording.figure(mean)} ({wording.ABSENT})"
    places = min(max(2 - math.floor(math.log10(max(deviation, 1e-9))), 0), 8)
    return f"{mean:z,.{places}f} ({deviation:,.{places}f})".replace("-", "−")


def _median(*quartiles: float | None) -> str:
    lower, median, upper = map(wording.edge, quartiles)
    return f"{median} ({lower or wording.ABSENT} to {upper or wording.ABSENT})" if median else wording.ABSENT


def _difference(line: Line) -> str:
    return "" if line.difference is None else f"{line.difference:.2f}"


def _share(count: float | None, size: int | None) -> str:
    return wording.ABSENT if count is None or not size else f"{_count(count)} ({count / size:.1%})"


def _count(count: float | None) -> str:
    return wording.ABSENT if count is None else f"{count:,.0f}"
