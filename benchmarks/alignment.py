"""Aligning two parties' IDs, with the helper and without, beside SecretFlow's spu and openmined.psi."""

import argparse
import statistics

import numpy as np
import polars as pl

from benchmarks.federations import opened, phase_bytes, print_heading, print_row, summary_of
from benchmarks.peers.psi import openmined_seconds, spu_seconds
from colonnade.trial import Trial


def overlapping(count: int) -> tuple[list[str], list[str]]:
    """Return two shuffled lists of `count` IDs that share nine tenths."""
    ids, random = np.array([f"P{number:09}" for number in range(count + count // 10)]), np.random.default_rng(0)
    return random.permutation(ids[:count]).tolist(), random.permutation(ids[-count:]).tolist()


def align(trial: Trial, ours: list[str], theirs: list[str], *, helper: bool) -> tuple[float, int]:
    """Return the seconds and bytes of a real job's align phase, which also sorts the shared IDs and splits the rows."""
    values = np.arange(len(ours))
    config = {
        "job": {"baseline": False},
        "splitnn": {"epochs": 1, "batch_size": 16_384},
        "helper": {"enabled": helper},
        "server": {"data": pl.DataFrame({"id": ours, "y": values % 2}), "id": "id", "label": "y"},
        "clients": {"lab": {"data": pl.DataFrame({"id": theirs, "x": values % 7}), "id": "id"}},
    }
    summary = summary_of(trial, opened(config), {})  # only an open job can do without a helper
    if summary["rows"]["aligned"] != len(set(ours) & set(theirs)):
        raise RuntimeError("Colonnade found the wrong IDs.")
    return summary["seconds"]["align"], phase_bytes(summary, "align")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="with the helper; the slow cases run once")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    print_heading("System", "IDs at each party", "Seconds", "÷ Colonnade", "Socket MB")
    with Trial() as trial:
        align(trial, *overlapping(1000), helper=True)
        for count, helper in ((100_000, True), (1_000_000, True), (100_000, False)):
            ids, repeats = overlapping(count), range(options.repeats if helper else 1)
            seconds, size = statistics.median_low([align(trial, *ids, helper=helper) for _ in repeats])
            name = f"Colonnade, {'with' if helper else 'without'} the helper"
            print_row([name, f"{count:,}", f"{seconds:.2f}", "", f"{size / 1e6:.1f}"])
            if options.no_peers:
                continue
            if helper:
                peers = {"spu, RR22": statistics.median(spu_seconds(*ids, "rr22") for _ in repeats)}
            else:
                peers = {"openmined.psi": openmined_seconds(*ids), "spu, ECDH on FourQ": spu_seconds(*ids, "ecdh")}
            for name, theirs in peers.items():
                print_row([name, f"{count:,}", f"{theirs:.2f}", f"{theirs / seconds:.2f}", ""])


if __name__ == "__main__":
    main()
