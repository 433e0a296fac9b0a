"""Table 1, for people and for spreadsheets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from colonnade.report import wording
from colonnade.report.coverage import coverage
from colonnade.report.rendering import fill
from colonnade_common.programs.describe.lines import Line


@dataclass(frozen=True)
class Row:
    title: str
    cells: list[str]
    nested: bool = False


@dataclass(frozen=True)
class Table:
    headings: list[tuple[str, str]]  # each class and its size
    rows: dict[str, list[Row]]  # by party


def render(summary: dict[str, Any]) -> str:
    return fill("table_one.html", title="Table 1", summary=summary, table=table(summary), coverage=coverage(summary))


def table(summary: dict[str, Any]) -> Table:
    sizes = _sizes(summary)
    headings = [(name, _count(size)) for name, size in zip(["Overall", *summary["classes"]], sizes, strict=True)]
    parties = {party: [Line(**line) for line in lines] for party, lines in summary["table_one"].items()}
    return Table(headings, {party: list(_rows(lines, sizes)) for party, lines in parties.items()})


def as_frame(summary: dict[str, Any]) -> pl.DataFrame:
    """One statistic to a row, with a blank where it is suppressed."""
    rows = [["", "", "", "rows", *_sizes(summary)]] + [
        [party, line["column"], line["level"], line["statistic"], *line["values"]]
        for party, lines in summary["table_one"].items()
        for line in lines
    ]
    figures = ["overall", *(f"class_{name}" for name in summary["classes"])]
    schema = dict.fromkeys(["party", "column", "level", "statistic"], pl.String) | dict.fromkeys(figures, pl.Float64)
    frame = pl.DataFrame(rows, schema=schema, orient="row")
    return frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0"))


def _sizes(summary: dict[str, Any]) -> list[int | None]:
    return [summary["rows"]["aligned"], *summary["class_sizes"]]


def _rows(lines: list[Line], sizes: list[int | None]) -> Iterator[Row]:
    for column, group in groupby(lines, lambda line: line.column):
        own = list(group)
        if (moments := [line.values for line in own if line.statistic in ("mean", "deviation")])[1:]:
            yield Row(column, list(map(_mean, *moments[:2])))
        else:
            yield Row(column, [])
        for line in (line for line in own if line.statistic in ("count", "missing")):
            yield Row(line.level or "missing", list(map(_share, line.values, sizes)), nested=True)


def _mean(mean: float | None, deviation: float | None) -> str:
    if mean is None:
        return wording.ABSENT
    if deviation is None:
        return f"{wording.figure(mean)} ({wording.ABSENT})"
    places = min(max(2 - math.floor(math.log10(max(deviation, 1e-9))), 0), 8)
    return f"{mean:z,.{places}f} ({deviation:,.{places}f})".replace("-", "−")


def _share(count: float | None, size: int | None) -> str:
    return wording.ABSENT if count is None or not size else f"{_count(count)} ({count / size:.1%})"


def _count(count: float | None) -> str:
    return wording.ABSENT if count is None else f"{count:,.0f}"
