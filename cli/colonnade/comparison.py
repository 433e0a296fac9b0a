"""Finished runs side by side."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from colonnade.report import wording
from colonnade.report.judgement import Judgement, judgements
from colonnade.report.records import Record, read_record
from colonnade.runs import server_folder
from colonnade_common.config.encoding import Encoding
from colonnade_common.errors import DataError
from colonnade_common.federation.idle import why_idle
from colonnade_common.federation.loading import override, read_document
from colonnade_common.federation.schema import Federation
from colonnade_common.storage.folders import CONFIG

# These say where a job ran, and differ between any two trials.
_PLUMBING = {"tls", "network", "address", "listen", "certificate_name", "fingerprint"}
_LEAST_COLUMN_WIDTH = 16

# A section of the table: each row's title, then a cell for each run.
Section = dict[str, list[str]]


@dataclass(frozen=True)
class _Run:
    record: Record
    acting: dict[str, Any]  # its config, without the settings that did nothing
    test_rows: frozenset[tuple[str, ...]]


def print_comparison(folders: Sequence[Path], console: Console) -> None:
    runs = [_read(folder) for folder in folders]
    summaries = [run.record.summary for run in runs]
    settings = _side_by_side([_settings(run.acting) for run in runs])
    # A setting that did nothing in a run counts as its default there.
    defaults = _settings(Federation().model_dump(mode="json", exclude_none=True))
    differing = {
        key: cells
        for key, cells in settings.items()
        if len({defaults.get(key, cell) if cell == wording.ABSENT else cell for cell in cells}) > 1
    }
    differing |= {key: _numbered(cells) for key, cells in differing.items() if key.endswith("seed")}
    sizes, costs = (_side_by_side([part(summary) for summary in summaries]) for part in (_sizes, _costs))
    sections = [differing, *_metrics(summaries), sizes, costs]

    titles = max(len(title) for section in sections for title in section)
    at_once = max(2, (console.width - titles) // (_LEAST_COLUMN_WIDTH + 2))
    for start in range(0, len(runs), at_once):
        console.print(_table(_names(folders), sections, slice(start, start + at_once)))
    if len(runs) > 1 and not differing:
        console.print("The settings are the same.")
    if len(runs) > 1 and not any(summary["validation"] or "cross_validation" in summary for summary in summaries):
        console.print("Choosing by test rows flatters the choice. Use job.folds, job.validation_fraction or --try.")
    if len({run.test_rows for run in runs}) > 1:
        console.print(
            "These runs were tested on different rows. For a fair comparison, give them one job.seed, or none."
        )


def _numbered(seeds: Sequence[str]) -> list[str]:
    """A seed is a secret, so say only which runs share one."""
    kinds = list(dict.fromkeys(seed for seed in seeds if seed != wording.ABSENT))
    return [f"secret {kinds.index(seed) + 1}" if seed in kinds else seed for seed in seeds]


def _read(folder: Path) -> _Run:
    folder = server_folder(folder)
    record = read_record(folder)
    id_columns = record.config["server"]["id"]
    width = 1 if isinstance(id_columns, str) else len(id_columns)
    try:
        with (folder / "predictions.csv").open(encoding="utf-8", newline="") as file:
            return _Run(
                record, _acting(record.config, folder), frozenset(tuple(row[:width]) for row in csv.reader(file))
            )
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"cannot read predictions.csv in {folder}: {error}. Restore it as it was written.") from None


def _acting(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    config = {**config, "job": {"protection": "open", **config["job"]}}  # the first release sealed no job
    # In a trial, each client's own settings lie beside the server's.
    sites = [read_document(path) for name in config["clients"] if (path := folder.parent / name / CONFIG).is_file()]
    tabular = [name for site in sites for name, own in site.get("clients", {}).items() if "signal" not in own]
    return override(config, {key: None for key in wording.flatten(config) if why_idle(config, key, tabular)})


def _names(folders: Sequence[Path]) -> list[str]:
    short = [folder.resolve().name for folder in folders]
    return short if len(set(short)) == len(short) else [str(folder) for folder in folders]


def _settings(config: dict[str, Any]) -> dict[str, str]:
    parties = {"server": config["server"]} | {f"clients.{name}": table for name, table in config["clients"].items()}
    described = {}
    for party, table in parties.items():
        encoding = Encoding.model_validate({key: table[key] for key in Encoding.model_fields if key in table})
        described[f"{party}.prepare"] = ", ".join(_call(step.step, step) for step in encoding.prepare) or "none"
        described[f"{party}.encoder"] = _call(encoding.encoder.kind, encoding.encoder)
    others = {
        key: value if isinstance(value, str) else wording.setting(value)
        for key, value in wording.flatten(config).items()
        if _PLUMBING.isdisjoint((key.split(".")[0], key.split(".")[-1]))
        and ".".join(key.split(".")[: 3 if key.startswith("clients.") else 2]) not in described
    }
    return others | described


def _call(name: str, settings: BaseModel) -> str:
    """Name a step or an encoder, with those of its settings that are not defaults."""
    changed = settings.model_dump(exclude_defaults=True)
    return " ".join([name, *(f"{key}={wording.setting(value).replace(' ', '')}" for key, value in changed.items())])


def _sizes(summary: dict[str, Any]) -> dict[str, str]:
    return {
        "Training rows": f"{summary['rows']['train']:,}",
        "Test rows": f"{summary['rows']['test']:,}",
        "Columns in the model": f"{sum(party['used'] for party in summary['columns'].values()):,}",
    }


def _metrics(summaries: Sequence[dict[str, Any]]) -> list[Section]:
    judged = [{rows.name: rows for rows in judgements(summary)} for summary in summaries]

    def cells(rows: Judgement | None) -> dict[str, str]:
        if rows is None:
            return {}
        spread = rows.spread if rows.name == "Cross-validated" else {}
        return {
            f"{rows.name} {name}": f"{wording.score(rows.values[key])} {spread.get(key, '')}".strip()
            for key, name in rows.main.items()
        }

    kinds = "Cross-validated", "Validation", "Test"
    return [section for kind in kinds if (section := _side_by_side([cells(run.get(kind)) for run in judged]))]


def _costs(summary: dict[str, Any]) -> dict[str, str]:
    wire = summary["wire"]
    return {
        "Time in training": wording.duration(summary["seconds"]["train"]),
        "Time in all": wording.duration(sum(summary["seconds"].values())),
        "Bytes in training": wording.size(sum(f["payload_bytes"] for f in wire["links"] if f["phase"] == "train")),
        "Bytes in all": wording.size(wire["payload_bytes"]),
        "Bytes on the sockets": wording.size(wire["socket_bytes"]),
    }


def _side_by_side(columns: Sequence[dict[str, str]]) -> Section:
    titles = dict.fromkeys(title for column in columns for title in column)
    return {title: [column.get(title, wording.ABSENT) for column in columns] for title in titles}


def _table(names: Sequence[str], sections: Sequence[Section], shown: slice) -> Table:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(no_wrap=True)
    for name in names[shown]:
        table.add_column(_literal(name), justify="right", overflow="fold")
    for section in sections:
        for title, cells in section.items():
            table.add_row(*map(_literal, [title, *cells[shown]]))
        table.add_section()
    return table


def _literal(text: str) -> Text:
    """Keep a user's text from acting as Rich's markup."""
    return Text(wording.printable(text))
