"""A finished run, read back from its folder."""

import html
import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
from google.protobuf.message import Message

from colonnade_common.config.links import SERVER
from colonnade_common.data.tables.cells import trim
from colonnade_common.errors import DataError
from colonnade_common.link.transcript import replay
from colonnade_common.storage.folders import PREDICTIONS, REPORT, SUMMARY, TABLE_ONE, scoring_summary

TRANSCRIPTS = ".transcripts"  # no party can have this name


@dataclass(frozen=True)
class Run:
    folder: Path

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The server's summary.json."""
        return _read_summary(server_folder(self.folder))

    @cached_property
    def parties(self) -> dict[str, dict[str, Any]]:
        """The summary of the server, and of each client whose folder is here."""
        clients = [name for name in self.summary["columns"] if (self.folder / name / SUMMARY).exists()]
        return {SERVER: self.summary, **{name: _read_summary(self.folder / name) for name in clients}}

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The test rows. IDs and classes are text, as they were written."""
        if not (path := server_folder(self.folder) / PREDICTIONS).exists():
            raise DataError("this run has no rows. Neither Table 1 nor a job that an analyst submits gives any.")
        return _read_predictions(path, self.summary)

    @cached_property
    def metrics(self) -> pl.DataFrame:
        """Each metric on each kind of held-out rows, with the test rows' 95% intervals."""
        summary, intervals = self.summary, self.summary.get("intervals") or {}
        judged = {
            "cross-validated": (summary.get("cross_validation") or {}).get("mean"),
            "validation": summary.get("validation"),
            "test": summary.get("test"),
            "test, server alone": summary.get("baseline"),
        }
        rows = [
            (name, metric, value, *((name == "test" and intervals.get(metric)) or (None, None)))
            for name, metrics in judged.items()
            for metric, value in (metrics or {}).items()
        ]
        schema = dict.fromkeys(["rows", "metric"], pl.String) | dict.fromkeys(["value", "low", "high"], pl.Float64)
        return pl.DataFrame(rows, schema=schema, orient="row")

    @cached_property
    def effects(self) -> pl.DataFrame:
        """A linear model's effects: those of the server's columns, and of each site that publishes."""
        from colonnade.report.effects import gathered

        parties = {SERVER: self.summary.get(self.summary.get("model", ""), {}), **self.summary.get("published", {})}
        rows = [
            {"party": party or SERVER, "column": column, **(effect or {})}
            for (column, party), effect in gathered(parties, "effects").items()
        ]
        if not rows:
            raise DataError("this run has no effects. A linear model without a penalty gives them: set linear.l2 = 0.")
        return pl.DataFrame(rows, infer_schema_length=None)

    @cached_property
    def table_one(self) -> pl.DataFrame:
        """After `describe`: one statistic to a row, with a null where it is suppressed."""
        from colonnade.report.table_one import as_frame

        if "table_one" not in self.summary:
            raise DataError("this run has no Table 1. `describe` makes one.")
        return as_frame(self.summary).with_columns(pl.col("overall", "^class_.*$").cast(pl.Float64))

    @property
    def report(self) -> Path:
        return server_folder(self.folder) / (TABLE_ONE if "table_one" in self.summary else REPORT)

    def _repr_html_(self) -> str | None:
        """A notebook shows the report, in a frame that keeps its style to itself and runs nothing."""
        if not self.report.exists():
            return None
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox title="Report" srcdoc="{page}" style="width: 100%; height: 640px; border: 0"></iframe>'

    def received(self, receiver: str, sender: str) -> list[Message]:
        """Return the messages that one party got from another, in a trial with `record=True`."""
        return list(replay(self.folder / TRANSCRIPTS, receiver=receiver, sender=sender))


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open the --out folder of a finished `run` or `server`."""
    _read_summary(server_folder(Path(folder)))
    return Run(Path(folder))


def server_folder(folder: Path) -> Path:
    return folder / SERVER if (folder / SERVER).is_dir() and not (folder / SUMMARY).exists() else folder


def read_scores(path: Path) -> pl.DataFrame:
    """Read what a scoring job wrote."""
    return _read_predictions(path, json.loads(scoring_summary(path).read_bytes()))


def _read_predictions(path: Path, summary: dict[str, Any]) -> pl.DataFrame:
    # Polars leaves a header's doubled quotes as they are, so the header is read as a row.
    rows = pl.read_csv(path, has_header=False, infer_schema=False)
    text = rows.slice(1).rename(rows.fill_null("").row(0, named=True))
    scores = [name for name in text.columns if name.split("_")[0] == "score"]
    chances = [name for name in text.columns if re.fullmatch(r"survival_[\d.e+-]+", name)]
    numbers = scores if scores and summary["classes"] else [*scores, "prediction", "label_time", *chances]
    types = {"table_row": pl.Int64, "points": pl.Int64, **dict.fromkeys(numbers, pl.Float64)}
    columns = [column.cast(types[column.name]) if column.name in types else trim(column) for column in text]
    return pl.DataFrame(dict(zip(trim(pl.Series(text.columns)), columns, strict=True)))


def _read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        raise DataError(f"{folder} holds no finished run: its {SUMMARY} is missing or damaged.") from None
    return summary
