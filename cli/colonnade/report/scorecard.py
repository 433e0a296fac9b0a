"""A scorecard, for people and for spreadsheets."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from colonnade.report import wording

Results = Mapping[str, Mapping[str, Any]]  # by party
_BASE = "(base points)"
_FIGURES = {"rows": pl.Int64, "bad": pl.Int64, "bad_rate": pl.Float64, "woe": pl.Float64, "points": pl.Int64}


@dataclass(frozen=True)
class Column:
    party: str
    name: str
    information_value: float
    bins: list[tuple[str, dict[str, Any]]]  # each in words

    @property
    def is_idle(self) -> bool:
        return not any(own["points"] for _, own in self.bins)


def lines(results: Results) -> list[Column]:
    """The most informative come first."""
    columns = (
        Column(party, name, own["information_value"].get(name, 0), [(_in_words(line), line) for line in bins])
        for party, own in results.items()
        for name, bins in (own.get("card") or {}).items()
    )
    return sorted(columns, key=lambda column: -column.information_value)


def _in_words(line: dict[str, Any]) -> str:
    ends = (
        f"{words} {wording.edge(line[key])}"
        for key, words in (("above", "above"), ("up_to", "up to"))
        if line.get(key) is not None
    )
    cells = ", ".join(line.get("levels") or ends) or "any value" * ("above" in line)
    return ", or ".join(filter(None, [cells, "missing" * line["missing"]]))


def as_frame(results: Results) -> pl.DataFrame | None:
    """A row's points are the base points, and those of the one line of each column that holds its cell."""
    if not (columns := lines(results)):
        return None
    rows = [{"column": _BASE, "points": own["base_points"]} for own in results.values() if "base_points" in own]
    rows += [
        {"party": column.party, "column": column.name, "bin": words, **line, **_cells(line)}
        for column in columns
        for words, line in column.bins
    ]
    texts = dict.fromkeys(["party", "column", "bin", "above", "up_to", "levels"], pl.String)
    frame = pl.DataFrame(rows, schema={**texts, "missing": pl.Boolean, **_FIGURES})
    # As numbers, a negative edge needs no guard against spreadsheets.
    edges = frame.select(pl.col("above", "up_to").cast(pl.Float64, strict=False))
    return frame.with_columns(own for own in edges if own.count() == frame[own.name].count())


def _cells(line: dict[str, Any]) -> dict[str, str]:
    """An open end is infinite, so that only a bin without values has no edges."""
    if "levels" in line:
        return {"levels": json.dumps(line["levels"], ensure_ascii=False)}
    ends = {"above": "-inf", "up_to": "inf"} if "above" in line else {}
    return {key: end if line[key] is None else str(line[key]) for key, end in ends.items()}
