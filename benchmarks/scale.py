"""A whole job on 100,000 and on 1,000,000 rows: its time, and the parties' peak memory. Needs Linux."""

import argparse
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.federations import Summary, print_heading, print_row, summary_of
from colonnade.trial import Trial

COLUMNS = 50
_WARM_UP_ROWS = 2_000
MODELS: dict[str, dict[str, int]] = {"linear": {}, "splitnn": {}, "trees": {"rounds": 2}}


def write_tables(folder: Path, rows: int) -> None:
    """Write normal columns for the server, with the labels, and in another order for its client."""
    random = np.random.default_rng(0)
    values = random.standard_normal((2, COLUMNS, rows), np.float32)
    ids = "P" + pl.Series(random.permutation(rows)).cast(pl.String)
    labels = (values[:, :5].sum(axis=(0, 1)) + random.logistic(size=rows) > 0).astype(int)
    own, other = (pl.DataFrame({"id": ids, **{f"x{n}": column for n, column in enumerate(part)}}) for part in values)
    own.with_columns(y=labels).sort("id").write_parquet(folder / "server.parquet")
    other.write_parquet(folder / "lab.parquet")


def run_job(trial: Trial, rows: int, model: str) -> tuple[float, int, Summary]:
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), rows)
        config = {
            "job": {"model": model, "seed": 0, "baseline": False},
            model: MODELS[model],
            "server": {"data": f"{folder}/server.parquet", "id": "id", "label": "y"},
            "clients": {"lab": {"data": f"{folder}/lab.parquet", "id": "id", "policy": {"max_memory_gb": 3}}},
        }
        return watched(trial, config, {})


def watched(trial: Trial, config: Mapping[str, Any], settings: Mapping[str, object]) -> tuple[float, int, Summary]:
    """Return the seconds, and the most memory of any party. Pages of a mapped file are the kernel's, and left out."""
    with ThreadPoolExecutor(1) as pool:
        start, peak, job = time.perf_counter(), 0, pool.submit(summary_of, trial, config, settings)
        while wait([job], timeout=0.1).not_done:
            sizes = (psutil.Process(pid).memory_info() for pid in list(trial.pids.values()))
            peak = max([peak, *(size.rss - size.shared for size in sizes)])
        return time.perf_counter() - start, peak, job.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", type=int, default=1_000_000, help="the larger size; the smaller is a tenth")
    options = parser.parse_args()
    print_heading("Model", "Seconds: a tenth", "All rows", "Ratio", "Most GB in a process", "GB sent", "Test AUC")
    for model in options.models:
        with Trial() as trial:
            run_job(trial, _WARM_UP_ROWS, model)  # pays for the imports
            (short, _, _), (long, peak, summary) = (
                run_job(trial, n, model) for n in (options.rows // 10, options.rows)
            )
        sizes = (f"{size / 1e9:.1f}" for size in (peak, summary["wire"]["payload_bytes"]))
        print_row(
            [model, f"{short:.0f}", f"{long:.0f}", f"{long / short:.1f}", *sizes, f"{summary['test']['auc']:.3f}"]
        )


if __name__ == "__main__":
    main()
