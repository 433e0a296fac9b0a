"""What each sealed model costs on default_credit, beside the open network."""

import argparse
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

FEW_TREES, MANY_TREES = 2, 22


def measurements(trial: Trial, data: Path) -> dict[str, Callable[[], Cost]]:
    config = pair_federation(*read_pair(data, "default_credit"))

    def tree() -> Cost:
        few, many = (
            np.array(astuple(cost_of(trial, config, {"job.model": "trees", "trees.rounds": rounds})))
            for rounds in (FEW_TREES, MANY_TREES)
        )
        return Cost(*(many - few) / (MANY_TREES - FEW_TREES))

    return {
        "A linear model": partial(cost_of, trial, config, {"job.model": "linear"}),
        "One more tree of depth 5": tree,
        "The default network": partial(cost_of, trial, config, {}),
        "An open network: 50 epochs, batch 256": partial(cost_of, trial, opened(config), {"splitnn": AS_PUBLISHED}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with Trial() as trial:
        jobs = measurements(trial, options.data)
        # They take turns, so that a slow spell of the machine falls on all. The first turn pays for the imports.
        turns = [[astuple(job()) for job in jobs.values()] for _ in range(options.repeats + 1)]
    print_heading("", "CPU seconds", "Seconds of training", "Rounds", "MB")
    for name, (cpu, seconds, rounds, megabytes) in zip(jobs, np.median(turns[1:], axis=0), strict=True):
        print_row([name, f"{cpu:.2f}", f"{seconds:.2f}", f"{rounds:,.0f}", f"{megabytes:,.0f}"])


if __name__ == "__main__":
    main()
