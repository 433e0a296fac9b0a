"""Whole linear fits on FATE's example pairs: time, iterations and bytes."""

import argparse
import statistics
import tempfile
from pathlib import Path

from colonnade.trial import Trial

PAIRS = {"breast": "binary", "vehicle_scale": "multiclass", "student": "regression", "default_credit": "binary"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/NAME_hetero_{guest,host}.csv")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--latency", type=float, default=0, help="as for `colonnade run`")
    options = parser.parse_args()
    print("| Pair | Training rows | Iterations | Fit (s) | Whole job (s) | MB in training |")
    print("|---|---|---|---|---|---|")
    with Trial() as trial, tempfile.TemporaryDirectory() as scratch:
        for pair, task in PAIRS.items():
            guest, host = (
                str(next((options.data / "pairs").resolve().glob(f"{pair}_hetero_{side}.csv*")))
                for side in ("guest", "host")
            )
            config = {
                "job": {"model": "linear", "task": task, "seed": 0, "baseline": False},
                "server": {"data": guest, "id": "id", "label": "y"},
                "clients": {"host": {"data": host, "id": "id"}},
            }
            summaries = [
                trial.run(config, out=Path(scratch) / f"{pair}{repeat}", report=False, latency=options.latency).summary
                for repeat in range(options.repeats)
            ]
            last = summaries[-1]
            cells = [
                pair,
                f"{last['rows']['train']:,}",
                f"{last['linear']['iterations']}{'' if last['linear']['converged'] else ', not converged'}",
                f"{statistics.median(summary['seconds']['train'] for summary in summaries):.2f}",
                f"{statistics.median(sum(summary['seconds'].values()) for summary in summaries):.2f}",
                f"{sum(f['payload_bytes'] for f in last['wire']['links'] if f['phase'] == 'train') / 1e6:.1f}",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
