"""What each sealed model costs on default_credit, beside the open network."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.federations import (
    AS_PUBLISHED,
    Cost,
    cost_of,
    opened,
    pair_federation,
    print_heading,
    print_row,
    read_pair,
)
from colonnade.trial import Trial
from colonnade_common.storage.folders import scoring_summary

FEW_TREES = 2
SLOW_LINE = {"latency": 50, "bandwidth": 100}


def measurements(trial: Trial, data: Path, **line: float) -> dict[str, Callable[[], Cost]]:
    config = pair_federation(*read_pair(data, "default_credit"))
    more = 2 if line else 20

    def tree() -> Cost:
        few, many = (
            np.array(astuple(cost_of(trial, config, {"job.model": "trees", "trees.rounds": rounds}, **line)))
            for rounds in (FEW_TREES, FEW_TREES + more)
        )
        return Cost(*(many - few) / more)

    return {
        "A linear model": partial(cost_of, trial, config, {"job.model": "linear"}, **line),
        "One more tree of depth 5": tree,
        "The default network": partial(cost_of, trial, config, {}, **line),
        "An open network: 50 epochs, batch 256": partial(cost_of, trial, opened(config), {"splitnn": AS_PUBLISHED}),
    }


def on_a_slow_line(trial: Trial, data: Path) -> None:
    print_heading("At 50 ms and 100 Mbit/s", "Seconds of training")
    for name, job in list(measurements(trial, data, **SLOW_LINE).items())[:3]:
        print_row([name, f"{job().seconds:.1f}"])


def scoring(trial: Trial, data: Path) -> None:
    """The rows to score are drawn from the table, under new IDs."""
    tables = read_pair(data, "default_credit")
    config, rows = (
        pair_federation(*tables, model="trees"),
        np.random.default_rng(0).integers(len(tables[0]), size=100_000),
    )
    for party, table in zip((config["server"], config["clients"]["host"]), tables, strict=True):
        party["predict_data"] = table[rows].drop("id").with_row_index("id")
    with tempfile.TemporaryDirectory() as folder:
        run, scores = trial.run(config, out=f"{folder}/run", report=False), Path(folder, "scores.csv")
        start = time.perf_counter()
        trial.predict(config, model=run, out=scores)
        seconds, wire = time.perf_counter() - start, json.loads(scoring_summary(scores).read_bytes())["wire"]
        print_heading("Seconds to train 100 trees", "To score 100,000 rows", "kB a row")
        print_row(
            f"{figure:.1f}"
            for figure in (run.summary["seconds"]["train"], seconds, wire["socket_bytes"] / len(rows) / 1e3)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--instead", choices=["slow-line", "scoring"], help="another table")
    options = parser.parse_args()
    with Trial() as trial:
        if options.instead:
            {"slow-line": on_a_slow_line, "scoring": scoring}[options.instead](trial, options.data)
            return
        jobs = measurements(trial, options.data)
        # They take turns, so that a slow spell of the machine falls on all. The first turn pays for the imports.
        turns = [[astuple(job()) for job in jobs.values()] for _ in range(options.repeats + 1)]
    print_heading("", "CPU seconds", "Seconds of training", "Rounds", "MB")
    for name, (cpu, seconds, rounds, megabytes) in zip(jobs, np.median(turns[1:], axis=0), strict=True):
        print_row([name, f"{cpu:.2f}", f"{seconds:.2f}", f"{rounds:,.0f}", f"{megabytes:,.0f}"])


if __name__ == "__main__":
    main()
