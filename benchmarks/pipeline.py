"""The pipeline on a slow line: steps a second at a 50 ms round trip, and what the lag costs in AUC."""

import argparse
import statistics
from pathlib import Path

from benchmarks.federations import credit_federation, print_heading, print_row, steps_a_second, summary_of
from colonnade.trial import Trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--latency", type=float, default=50, help="the round trip in milliseconds")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    config, speeds = credit_federation(options.data), {}
    print_heading("`pipeline`", "Steps a second", "× no pipeline", "Test AUC")
    with Trial() as trial:
        for lag in (0, 2, 8, 32):
            # The result does not depend on the line, so the long runs for the AUC need none.
            settings = [
                {"splitnn.pipeline": lag, "splitnn.epochs": 20, "job.seed": seed} for seed in range(options.seeds)
            ]
            auc = statistics.mean(summary_of(trial, config, chosen)["test"]["auc"] for chosen in settings)
            slow = summary_of(trial, config, {"splitnn.pipeline": lag, "splitnn.epochs": 5}, latency=options.latency)
            speeds[lag] = steps_a_second(slow)
            print_row([lag, f"{speeds[lag]:.1f}", f"{speeds[lag] / speeds[0]:.1f}", f"{auc:.4f}"])


if __name__ == "__main__":
    main()
