"""A network of many small steps: 1,797 digits at two clients, for 60 epochs of batches of 64."""

from typing import Any

import polars as pl
from sklearn.datasets import load_digits

from benchmarks.federations import pair_federation, phase_bytes, print_heading, print_row, summary_of
from colonnade.trial import Trial


def federation() -> dict[str, Any]:
    pixels, digits = load_digits(return_X_y=True)
    table = pl.from_numpy(pixels).with_row_index("id")
    config = pair_federation(table.select("id").with_columns(y=digits), table, clients=2, task="multiclass")
    return config | {"splitnn": {"epochs": 60, "batch_size": 64}}


def main() -> None:
    with Trial() as trial:
        summary = summary_of(trial, federation(), {})
    seconds, rounds, size = summary["seconds"]["train"], summary["wire"]["rounds"], phase_bytes(summary, "train")
    print_heading("Seconds of training", "Rounds", "MB", "Test accuracy")
    print_row([f"{seconds:.0f}", f"{rounds:,}", f"{size / 1e6:,.0f}", f"{summary['test']['accuracy']:.3f}"])


if __name__ == "__main__":
    main()
