"""What the hidden join costs when a client's table is far longer than the cohort. Needs Linux."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.federations import phase_bytes, print_heading, print_row
from benchmarks.scale import MODELS, watched
from colonnade.trial import Trial

COLUMNS = 10


def federation(folder: Path, rows: int, cohort: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    values = random.standard_normal((COLUMNS, rows), np.float32)
    table = pl.DataFrame({"id": "P" + pl.Series(random.permutation(rows)).cast(pl.String)})
    table.with_columns(**{f"x{n}": column for n, column in enumerate(values)}).write_parquet(folder / "lab.parquet")
    labels = (values[:5, :cohort].sum(axis=0) + random.logistic(size=cohort) > 0).astype(int)
    return {
        "job": {"seed": 0, "baseline": False},
        "server": {"data": table[:cohort].with_columns(y=labels), "id": "id", "label": "y"},
        "clients": {"lab": {"data": str(folder / "lab.parquet"), "id": "id"}},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cohort", type=int, default=20_000)
    options = parser.parse_args()
    print_heading("Model", "MB with show_cohort", "MB hidden", "The join adds", "Most GB in a process", "AUC", "Hidden")
    with tempfile.TemporaryDirectory() as folder:
        config = federation(Path(folder), options.rows, options.cohort)
        for model in options.models:
            with Trial() as trial:
                settings = {"job.model": model, model: MODELS[model]}
                (*_, shown), (_, peak, hidden) = (
                    watched(trial, config, settings | {"study.show_cohort": show}) for show in (True, False)
                )
            less, more = (
                sum(phase_bytes(summary, phase) for phase in {flow["phase"] for flow in summary["wire"]["links"]}) / 1e6
                for summary in (shown, hidden)
            )
            aucs = (f"{summary['test']['auc']:.3f}" for summary in (shown, hidden))
            print_row([model, f"{less:,.0f}", f"{more:,.0f}", f"{more - less:,.0f}", f"{peak / 1e9:.1f}", *aucs])


if __name__ == "__main__":
    main()
