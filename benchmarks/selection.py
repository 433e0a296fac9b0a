"""What sealed selection costs, by the rows and by the columns that the elimination starts from."""

from typing import Any

import numpy as np
import polars as pl

from benchmarks.federations import pair_federation, phase_bytes, print_heading, print_row, summary_of
from colonnade.trial import Trial

SHAPES = [(10_000, 50), (100_000, 200), (10_000, 500)]
SIGNALS = 10


def federation(rows: int, columns: int) -> dict[str, Any]:
    random = np.random.default_rng(0)
    x = random.standard_normal((rows * 5 // 4, columns), np.float32)
    y = x[:, :: columns // SIGNALS].sum(axis=1) + random.normal(size=len(x))
    table, half = pl.from_numpy(x).with_row_index("id"), columns // 2 + 1
    guest, host = table[:, :half].with_columns(y=y), table.select("id", *table.columns[half:])
    return pair_federation(guest, host, model="linear") | {"select": {"alpha": 0.05}}


def main() -> None:
    print_heading("Training rows", "Columns", "Kept", "Seconds", "MB")
    with Trial() as trial:
        for rows, columns in SHAPES:
            summary = summary_of(trial, federation(rows, columns), {})
            kept, size = sum(summary["selection"]["counts"]["kept"].values()), phase_bytes(summary, "select")
            print_row([f"{rows:,}", columns, kept, f"{summary['seconds']['select']:.1f}", f"{size / 1e6:,.0f}"])


if __name__ == "__main__":
    main()
