"""What the server's folder says about a finished run."""

import csv
import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from colonnade_common.arrays import Floats
from colonnade_common.errors import DataError
from colonnade_common.storage.folders import CONFIG, PREDICTIONS, SUMMARY
from colonnade_common.tasks import task_named

# `write_csv` puts an apostrophe before text that a spreadsheet would run.
_GUARD = re.compile(r"^'(?='*\s*[=+\-@])")


@dataclass(frozen=True)
class Record:
    summary: dict[str, Any]
    config: dict[str, Any]


@dataclass(frozen=True)
class Predictions:
    """Test rows × outputs, as `measure` takes them."""

    labels: Floats
    scores: Floats


def read_summary(folder: Path) -> dict[str, Any]:
    summary: dict[str, Any] = _read(folder / SUMMARY, json.loads)
    return summary


def read_record(folder: Path) -> Record:
    if "test" not in (summary := read_summary(folder)):
        raise DataError(f"{folder} is not the server's folder of a training job. Name its --out folder.")
    return Record(summary, _read(folder / CONFIG, tomllib.loads))


def _read(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(path.read_text(encoding="utf-8"))
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}. Name the folder of a finished run.") from None
    except ValueError as error:
        raise DataError(f"{path} is damaged: {error}.") from None


def read_predictions(folder: Path, record: Record) -> Predictions:
    task, classes = record.summary["task"], record.summary["classes"]
    with (folder / PREDICTIONS).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    columns = {name: [row[index] for row in rows] for index, name in enumerate(header)}
    if "label" in columns:
        columns["label"] = [_GUARD.sub("", cell) for cell in columns["label"]]
    return Predictions(*task_named(task).read_columns(columns, classes))
