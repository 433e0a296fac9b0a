"""Cox regression beside logistic regression on the same table: the CPU of all parties together, and their bytes."""

import argparse
import tempfile

import numpy as np
import polars as pl
import psutil
from scipy.special import expit

from benchmarks.federations import print_heading, print_row
from colonnade.trial import Trial


def federation(rows: int, columns: int, l2: float, *, survival: bool) -> dict[str, object]:
    """Three parties hold a third of the columns each. Half of the rows have the event, and times are whole days."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns))
    margins = x @ random.normal(size=columns) / columns**0.5
    ends, censorings = random.exponential(size=rows) / np.exp(margins), random.exponential(size=rows)
    labels = {"y": ends < censorings, "days": np.ceil(1000 * np.minimum(ends, censorings))}
    labels = labels if survival else {"y": random.random(rows) < expit(margins)}
    own, *others = (pl.from_numpy(part).with_row_index("id") for part in np.array_split(x, 3, axis=1))
    return {
        "job": {"model": "linear", "seed": 0, "test_fraction": 0, "baseline": False},
        "linear": {"l2": l2},
        "server": {"data": own.with_columns(**labels), "id": "id", "label": "y", "time": "days" if survival else None},
        "clients": {f"c{number}": {"data": part, "id": "id"} for number, part in enumerate(others, 1)},
    }


def cpu_seconds() -> float:
    return float(sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--l2", type=float, nargs="+", default=[0, 1])
    options = parser.parse_args()
    print_heading("`l2`", "Logistic, CPU s", "Cox, CPU s", "Ratio", "Logistic, GB", "Cox, GB", "Ratio")
    with Trial() as trial:

        def cost(rows: int, l2: float, *, survival: bool) -> tuple[float, float]:
            with tempfile.TemporaryDirectory() as folder:
                before = cpu_seconds()
                run = trial.run(federation(rows, options.columns, l2, survival=survival), out=folder, report=False)
                assert run.summary["linear"]["converged"]
                return cpu_seconds() - before, run.summary["wire"]["payload_bytes"] / 1e9

        cost(300, 0, survival=False)  # the processes start
        for l2 in options.l2:
            seconds, sizes = zip(*(cost(options.rows, l2, survival=own) for own in (False, True)), strict=True)
            print_row(
                [f"{l2:g}", *(f"{value:.2f}" for pair in (seconds, sizes) for value in (*pair, pair[1] / pair[0]))]
            )


if __name__ == "__main__":
    main()
