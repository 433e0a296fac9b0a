"""A finished run, read back from its folder."""

import json
import os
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
from colonnade_common.storage.folders import PREDICTIONS, REPORT, SUMMARY, TABLE_ONE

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
        return read_predictions(server_folder(self.folder) / PREDICTIONS)

    @property
    def report(self) -> Path:
        return server_folder(self.folder) / (TABLE_ONE if "table_one" in self.summary else REPORT)

    def received(self, receiver: str, sender: str) -> list[Message]:
        """Return the messages that one party got from another, in a trial with `record=True`."""
        return list(replay(self.folder / TRANSCRIPTS, receiver=receiver, sender=sender))


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Open the --out folder of a finished `run` or `server`."""
    _read_summary(server_folder(Path(folder)))
    return Run(Path(folder))


def server_folder(folder: Path) -> Path:
    return folder / SERVER if (folder / SERVER).is_dir() and not (folder / SUMMARY).exists() else folder


def read_predictions(path: Path) -> pl.DataFrame:
    # Polars leaves a header's doubled quotes as they are, so the header is read as a row.
    rows = pl.read_csv(path, has_header=False, infer_schema=False)
    text = rows.slice(1).rename(rows.fill_null("").row(0, named=True))
    scores = [name for name in text.columns if name.split("_")[0] == "score"]
    # Regression and survival have no scores.
    types = {"table_row": pl.Int64, **dict.fromkeys(scores or ["prediction", "label_time"], pl.Float64)}
    columns = [column.cast(types[column.name]) if column.name in types else trim(column) for column in text]
    return pl.DataFrame(dict(zip(trim(pl.Series(text.columns)), columns, strict=True)))


def _read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError):
        raise DataError(f"{folder} holds no finished run: its {SUMMARY} is missing or damaged.") from None
    return summary
