"""The cost of selection on 100,000 rows × 200 columns, against the bare ring products that it needs."""

import argparse
import statistics
import tempfile
import time
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from colonnade_common.ring.arithmetic import multiply

from colonnade.trial import Trial

TEST_ROWS, SIGNALS = 1000, 20
# The server's columns, then each client's.
LAYOUTS = [(100, 100), (0, 100, 100)]


def federation(folder: Path, rows: int, widths: tuple[int, ...]) -> dict[str, Any]:
    generator = np.random.default_rng(0)
    x = generator.standard_normal((rows + TEST_ROWS, sum(widths)), np.float32)
    y = x[:, :: sum(widths) // SIGNALS].sum(axis=1) + generator.normal(size=len(x))
    parties: list[dict[str, Any]] = []
    for place, columns in enumerate(np.split(x, np.cumsum(widths)[:-1], axis=1)):
        cells = {"id": np.arange(len(x)), **{f"x{j}": column for j, column in enumerate(columns.T)}}
        if not place:
            cells |= {"y": y, "part": np.repeat(["train", "test"], [rows, TEST_ROWS])}
        pl.DataFrame(cells).write_parquet(folder / f"{place}.parquet")
        parties.append({"data": str(folder / f"{place}.parquet"), "id": "id"})
    return {
        "job": {"model": "linear", "split_column": "part", "baseline": False},
        "linear": {"max_iterations": 10},
        "server": parties[0] | {"label": "y"},
        "clients": {f"client{place}": party for place, party in enumerate(parties) if place},
    }


def bare_seconds(rows: int, widths: tuple[int, ...]) -> float:
    """Time each pair's product three times on one core: once for each of the two parties, and once for the helper."""
    generator = np.random.default_rng(0)
    operands = [generator.integers(2**64, size=(w, rows), dtype=np.uint64) for w in (widths[0] + 1, *widths[1:])]
    start = time.perf_counter()
    for left, right in [*combinations(operands, 2)] * 3:
        multiply(left, right)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    print("| Columns: server + clients | alpha | Dropped | Selection (s) | Bare products (s) | Ratio | Messages | MB |")
    print("|---|---|---|---|---|---|---|---|")
    with Trial() as trial:
        for widths in LAYOUTS:
            with tempfile.TemporaryDirectory() as scratch:
                config = federation(Path(scratch), options.rows, widths)
                for alpha in (0.05, 1.0):
                    seconds, bare = [], []
                    for repeat in range(options.repeats):
                        out = Path(scratch) / f"{alpha}-{repeat}"
                        summary = trial.run(config, out=out, settings={"select.alpha": alpha}, report=False).summary
                        seconds.append(summary["seconds"]["select"])
                        bare.append(bare_seconds(options.rows, widths))
                    if not summary["selection"]["eliminated"]:
                        raise SystemExit(summary["selection"]["note"])
                    flows = [flow for flow in summary["wire"]["links"] if flow["phase"] == "select"]
                    cells = [
                        " + ".join(map(str, widths)),
                        f"{alpha:g}",
                        str(sum(widths) - sum(summary["selection"]["counts"]["kept"].values())),
                        f"{statistics.median(seconds):.2f}",
                        f"{statistics.median(bare):.2f}",
                        f"{statistics.median(seconds) / statistics.median(bare):.2f}",
                        str(sum(flow["messages"] for flow in flows)),
                        f"{sum(flow['payload_bytes'] for flow in flows) / 1e6:.0f}",
                    ]
                    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
