"""A whole job on 100,000 and on 1,000,000 rows: its time, and each client's peak memory. Needs Linux."""

import argparse
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade.trial import Trial

COLUMNS = 100
CLIENTS = ("lab", "imaging")
_WARM_UP_ROWS = 2_000
_MEGABYTE = 1e6


@dataclass(frozen=True)
class Measured:
    seconds: float
    client_bytes: int  # the larger client's peak above idle
    server_bytes: int
    auc: float


def write_tables(folder: Path, rows: int, ending: str) -> None:
    """Write the labels and, in another order, one table of normal values that both clients read."""
    random = np.random.default_rng(0)
    values = random.standard_normal((COLUMNS, rows), np.float32)
    ids = "P" + pl.Series(random.permutation(rows)).cast(pl.String)
    labels = pl.DataFrame({"id": ids, "y": (values[:10].sum(axis=0) + random.logistic(size=rows) > 0).astype(int)})
    columns = pl.DataFrame({"id": ids, **{f"x{index}": column for index, column in enumerate(values)}})
    for name, table in {"labels": labels.sort("id"), "columns": columns}.items():
        if ending == "csv":
            table.write_csv(folder / f"{name}.csv", float_precision=4)
        else:
            table.write_parquet(folder / f"{name}.parquet")


def memory(pid: int, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0])


def run_job(trial: Trial, rows: int, ending: str, model: str) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_tables(folder, rows, ending)
        config = {
            "job": {"model": model, "seed": 0},
            "splitnn": {"epochs": 1},
            "trees": {"rounds": 2},
            "server": {"data": str(folder / f"labels.{ending}"), "id": "id", "label": "y"},
            "clients": {name: {"data": str(folder / f"columns.{ending}"), "id": "id"} for name in CLIENTS},
        }
        start = time.perf_counter()
        run = trial.run(config, out=folder / "run", report=False)
        return time.perf_counter() - start, run.summary["test"]["auc"]


def measure(rows: int, ending: str, model: str) -> Measured:
    """Use fresh processes, and one small job first, so that neither figure counts their start and imports."""
    with Trial() as trial:
        run_job(trial, _WARM_UP_ROWS, ending, model)
        idle = {name: memory(pid, "VmRSS") for name, pid in trial.pids.items()}
        seconds, auc = run_job(trial, rows, ending, model)
        added = {name: memory(pid, "VmHWM") - idle[name] for name, pid in trial.pids.items()}
    return Measured(seconds, max(added[name] for name in CLIENTS), added["server"], auc)


def median_run(rows: int, ending: str, model: str, repeats: int) -> Measured:
    runs = sorted((measure(rows, ending, model) for _ in range(repeats)), key=lambda run: run.seconds)
    return runs[repeats // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=["csv", "parquet"], default=["csv", "parquet"])
    parser.add_argument("--model", choices=["splitnn", "linear", "trees"], default="splitnn")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the larger size; the smaller is a tenth")
    parser.add_argument("--repeats", type=int, default=3, help="the run of median time is shown")
    arguments = parser.parse_args()
    print("| File | Rows | Seconds | × the smaller | Client MB | × the float32 table | Server MB | Test AUC |")
    print("|---|---|---|---|---|---|---|---|")
    for ending in arguments.files:
        sizes = (arguments.rows // 10, arguments.rows)
        results = {rows: median_run(rows, ending, arguments.model, arguments.repeats) for rows in sizes}
        for rows, result in results.items():
            print(
                f"| {ending} | {rows:,} | {result.seconds:.1f} | {result.seconds / results[min(results)].seconds:.1f} "
                f"| {result.client_bytes / _MEGABYTE:,.0f} | {result.client_bytes / (4 * rows * COLUMNS):.2f} "
                f"| {result.server_bytes / _MEGABYTE:,.0f} | {result.auc:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
