"""A tree, a linear fit and a network's step on default_credit: Colonnade beside SecretFlow and its SPU. Needs Linux."""

import argparse
import tempfile
from dataclasses import astuple
from pathlib import Path

import numpy as np

from benchmarks.federations import Cost, cost_of, held_out, pair_federation, print_heading, print_row, read_pair
from benchmarks.peers.environments import install, run_parties
from benchmarks.sealed import measurements
from colonnade.trial import Trial

_NETWORK = {"splitnn": {"head": [32, 16], "batch_size": 256, "epochs": 1}}
_STEPS = -(-24_000 // 256)


def ours(data: Path) -> list[Cost]:
    with Trial() as trial:
        jobs, config = measurements(trial, data), pair_federation(*read_pair(data, "default_credit"))

        def step() -> Cost:
            return Cost(*np.array(astuple(cost_of(trial, config, _NETWORK))) / _STEPS)

        # The first of each pays for the imports.
        return [[job(), job()][1] for job in (jobs["One more tree of depth 5"], jobs["A linear model"], step)]


def theirs(data: Path, old_python: str) -> list[Cost]:
    secretflow, spu = install("secretflow", "secretflow-lite==1.13.0b0", base=old_python), install("spu", "spu==0.9.5")
    guest, host = (table.filter(~held_out(len(table), 0)) for table in read_pair(data, "default_credit"))
    with tempfile.TemporaryDirectory() as folder:
        job = {"tables": f"{folder}/tables.npz"}
        np.savez(job["tables"], guest=guest.drop("id", "y"), host=host.drop("id"), labels=guest["y"].cast(float))
        [tree] = run_parties(secretflow, "secretflow_trees.py", [job], timeout=1800, apart=True)
        [models] = run_parties(spu, "spu_models.py", [job], apart=True)
    found = tree, models["linear"], models["step"]
    return [Cost(cost["cpu"], cost["seconds"], cost.get("rounds", 0), cost["bytes"] / 1e6) for cost in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--python", default="python3.10", help="a Python 3.10, which SecretFlow needs")
    options = parser.parse_args()
    works = {"A tree of depth 5": "SS-XGB", "A linear fit": "SPU", "A step of 23-32-16-1, batch 256": "SPU"}
    pairs = zip(works.items(), theirs(options.data, options.python), ours(options.data), strict=True)
    print_heading("Work", "System", "CPU seconds", "Seconds", "MB", "Rounds", "CPU ÷ Colonnade's")
    for (work, peer), other, own in pairs:
        for system, cost in ("Colonnade", own), (peer, other):
            figures = (
                f"{cost.cpu:.3g}",
                f"{cost.seconds:.3g}",
                f"{cost.megabytes:.3g}",
                f"{cost.rounds:,.0f}" * bool(cost.rounds),
            )
            print_row([work, system, *figures, f"{cost.cpu / own.cpu:.1f}"])


if __name__ == "__main__":
    main()
