"""One SecureBoost tree and one epoch of coordinated logistic regression in FATE, beside Colonnade's.

Both train on the default_credit pair. FATE's trees need no third party; its regression has an arbiter, which holds the
Paillier key. Colonnade needs its helper for both. FATE takes minutes.
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.federations import pair_federation, read_pair, summary_of
from benchmarks.peers.environments import install, run_parties
from colonnade.trial import Trial


def fate_seconds(model: str, guest: pl.DataFrame, host: pl.DataFrame, *, depth: int, key_bits: int) -> float:
    # Unpinned, torch would be a CUDA build of several gigabytes.
    python = install("fate", "pyfate==2.2.0", "pandas==2.0.3", "torch==2.13.0")
    roles = ["guest", "host"] if model == "trees" else ["guest", "host", "arbiter"]
    with tempfile.TemporaryDirectory() as folder:
        guest.write_csv(f"{folder}/guest.csv")
        host.write_csv(f"{folder}/host.csv")
        job = {"model": model, "store": f"{folder}/store", "depth": depth, "key_bits": key_bits}
        parties = [job | {"role": role, "table": f"{folder}/{role}.csv"} for role in roles]
        return float(run_parties(python, "fate_party.py", parties, timeout=3600)[0])


def colonnade_seconds(trial: Trial, model: str, guest: pl.DataFrame, host: pl.DataFrame, *, depth: int) -> float:
    """Return all of training, set-up included, over its number of trees or of Newton steps on every row."""
    config = pair_federation(guest, host, model=model, test_fraction=0.001)
    summary_of(trial, config, {"trees.rounds": 1})  # pays for the imports
    summary = summary_of(trial, config, {"trees.depth": depth, "trees.rounds": 20})
    return float(summary["seconds"]["train"] / summary["curve"][-1]["step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--depth", type=int, default=3)
    parser.add_argument("--key-bits", type=int, default=1024, help="of FATE's Paillier keys")
    options = parser.parse_args()
    guest, host = read_pair(options.data, "default_credit")

    print(f"| Step | FATE, {options.key_bits}-bit keys (s) | Colonnade (s) | Ratio |\n|---|--:|--:|--:|")
    for model, step in [("trees", f"A tree of depth {options.depth}"), ("linear", "An epoch of logistic regression")]:
        with Trial() as trial:
            ours = colonnade_seconds(trial, model, guest, host, depth=options.depth)
        theirs = fate_seconds(model, guest, host, depth=options.depth, key_bits=options.key_bits)
        print(f"| {step} | {theirs:.1f} | {ours:.4f} | {theirs / ours:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
