"""What the benchmarks share: federations, and ways to measure and print them."""

import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from colonnade.trial import Trial
from colonnade_common.arrays import Mask

Summary = dict[str, Any]
# The open network as the papers train it.
AS_PUBLISHED = {"epochs": 50, "batch_size": 256, "learning_rate": 0.001, "head": [16, 8]}


def opened(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the config of an open job, with every site's consent."""
    clients = {name: site | {"policy": {"allow_open": True}} for name, site in config["clients"].items()}
    return {**config, "job": config.get("job", {}) | {"protection": "open"}, "clients": clients}


def read_pair(data: Path, name: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the table with the labels, and the client's, row for row."""
    if name == "cs-training":
        table = pl.read_csv(data / "other" / "cs-training.csv.gz", null_values="NA", infer_schema_length=None)
        table.columns = ["id", "y", *table.columns[2:]]
        return table[:, :7], table.select("id", *table.columns[7:])
    if name == "diabetes":
        table = pl.read_csv(data / "medical" / "diabetes_prediction_dataset.csv.gz").unique(maintain_order=True)
        table = table.sample(20_000, seed=0).rename({"diabetes": "y", "gender": "sex"}).with_row_index("id")
        return table.select("id", "y", "blood_glucose_level"), table.drop("y", "blood_glucose_level")
    if name == "glioma":
        table = pl.read_csv(data / "medical" / "TCGA_InfoWithGrade.csv")
        table = table.rename({"Grade": "y", "Gender": "sex", "Age_at_diagnosis": "age"}).with_row_index("id")
        genes = table.columns[5:15]
        return table.select("id", "y", *genes), table.drop("y", *genes)
    guest, host = (
        pl.read_csv(next((data / "pairs").glob(f"{name}_hetero_{side}.csv*")), infer_schema_length=None)
        for side in ("guest", "host")
    )
    return guest.sort("id"), host.sort("id").rename(lambda column: column.replace("x", "h"))


def held_out(rows: int, seed: int) -> Mask:
    return np.random.default_rng(seed).permutation(rows) < rows / 5


def pair_federation(
    guest: pl.DataFrame, host: pl.DataFrame, *, test: Mask | None = None, clients: int = 1, **job: Any
) -> dict[str, Any]:
    """Return a config in which `clients` sites share out the host's columns."""
    if test is not None:
        guest, job = guest.with_columns(part=pl.Series(np.where(test, "test", "train"))), job | {"split_column": "part"}
    columns = host.drop("id").columns
    sites = {f"host{index or ''}": host.select("id", *columns[index::clients]) for index in range(clients)}
    return {
        "job": {"seed": 0, "baseline": False, **job},
        "server": {"data": guest, "id": "id", "label": "y"},
        "clients": {name: {"data": table, "id": "id"} for name, table in sites.items()},
    }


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
    """Return an open job on the default_credit pair: the labels at the server, and each side's columns at a client."""
    guest, host = read_pair(data, "default_credit")
    encoder = {"layers": [32, 16]}
    config = {
        "job": {"seed": 0, "baseline": False},
        "splitnn": AS_PUBLISHED,
        "server": {"data": guest.select("id", "y"), "id": "id", "label": "y"},
        "clients": {
            "guest": {"data": guest.drop("y"), "id": "id", "encoder": encoder},
            "host": {"data": host, "id": "id", "encoder": encoder},
        },
    }
    return opened(config)


def summary_of(trial: Trial, config: Mapping[str, Any], settings: Mapping[str, object], **line: Any) -> Summary:
    """`line` is a latency and a bandwidth, as for `colonnade run`."""
    with tempfile.TemporaryDirectory() as folder:
        return trial.run(config, out=folder, settings=settings, report=False, **line).summary


@dataclass(frozen=True)
class Cost:
    cpu: float  # seconds of all parties, over the whole job
    seconds: float  # of training
    rounds: float
    megabytes: float  # in training, the helper's included


def cost_of(trial: Trial, config: Mapping[str, Any], settings: Mapping[str, object], **line: float) -> Cost:
    """The trial's processes must have run such a job before, or their imports are counted."""

    def cpu() -> float:
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in trial.pids.values())

    before = cpu()
    summary = summary_of(trial, config, settings, **line)
    megabytes = phase_bytes(summary, "train") / 1e6
    return Cost(cpu() - before, summary["seconds"]["train"], summary["wire"]["rounds"], megabytes)


def steps_a_second(summary: Summary) -> float:
    return float(summary["splitnn"]["steps"] / summary["seconds"]["train"])


def phase_bytes(summary: Summary, phase: str, kind: str = "socket_bytes") -> int:
    return sum(flow[kind] for flow in summary["wire"]["links"] if flow["phase"] == phase)


def print_heading(*names: str) -> None:
    print_row(names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
