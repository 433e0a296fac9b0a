"""What the benchmarks of the split network and of alignment share."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade.trial import Trial

Summary = dict[str, Any]


def normal_federation(*, rows: int, clients: int, columns: int) -> dict[str, Any]:
    """Return a config with labels alone at the server, and normal columns at each client."""
    random = np.random.default_rng(0)
    values = random.standard_normal((clients, rows, columns), np.float32)
    ids = pl.Series("id", np.arange(rows)).cast(pl.String)
    labels = (values[:, :, 0].sum(axis=0) + random.logistic(size=rows) > 0).astype(int)
    tables = (pl.DataFrame(block, orient="row").with_columns(ids) for block in values)
    return {
        "job": {"seed": 0, "baseline": False},
        "server": {"data": pl.DataFrame({"id": ids, "y": labels}), "id": "id", "label": "y"},
        "clients": {f"site{index}": {"data": table, "id": "id"} for index, table in enumerate(tables)},
    }


def credit_federation(data: Path) -> dict[str, Any]:
    """Return a config for the default_credit pair: the labels at the server, and each side's columns at a client."""
    guest, host = (
        pl.read_csv(data / "pairs" / f"default_credit_hetero_{side}.csv.gz", infer_schema_length=None)
        for side in ("guest", "host")
    )
    encoder = {"layers": [32, 16]}
    return {
        "job": {"seed": 0, "baseline": False},
        "server": {"data": guest.select("id", "y"), "id": "id", "label": "y"},
        "clients": {
            "guest": {"data": guest.drop("y"), "id": "id", "encoder": encoder},
            "host": {"data": host, "id": "id", "encoder": encoder},
        },
    }


def summary_of(
    trial: Trial, config: Mapping[str, Any], settings: Mapping[str, object], *, latency: float = 0
) -> Summary:
    with tempfile.TemporaryDirectory() as folder:
        return trial.run(config, out=folder, settings=settings, latency=latency, report=False).summary


def steps_a_second(summary: Summary) -> float:
    return float(summary["splitnn"]["steps"] / summary["seconds"]["train"])


def phase_bytes(summary: Summary, phase: str, kind: str = "socket_bytes") -> int:
    return sum(flow[kind] for flow in summary["wire"]["links"] if flow["phase"] == phase)


def print_heading(*names: str) -> None:
    print_row(names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
