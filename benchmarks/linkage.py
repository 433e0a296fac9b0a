"""Linking people by their fields: accuracy beside Splink's in the clear, and the cost of a million rows."""

import argparse
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.federations import phase_bytes, print_heading, print_row
from benchmarks.peers.environments import install, run_parties
from benchmarks.register import LINK, judged, linked, two_sites
from benchmarks.scale import watched
from colonnade.trial import Trial

_FOUR = {"first_name": "first", "last_name": "last", "birth_date": "dob", "postcode": "post"}
_PUBLIC = ("febrl4half", _FOUR), ("hist", _FOUR), ("hist", _FOUR | {"place": "place", "job": "job"})


def splink(ours: pl.DataFrame, theirs: pl.DataFrame, link: Mapping[str, str]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{side}.csv" for side in "ab"]
        for path, table in zip(paths, (ours, theirs), strict=True):
            table.select(**link).with_row_index("unique_id").write_csv(path)
        python = install("splink", "splink==5.0.0", "pandas")
        return np.array(run_parties(python, "splink_link.py", [{"paths": paths}])[0])


def compare(name: str, ours: pl.DataFrame, theirs: pl.DataFrame, link: Mapping[str, str], *, peer: bool) -> None:
    links = linked(ours, theirs, link)[0]
    own = judged(ours, theirs, links.positions)
    cells = [name, len(link), f"{own.f1:.3f}", f"{own.precision:.4f}", own.false, f"{links.expected_false:.0f}"]
    if peer:
        other = judged(ours, theirs, splink(ours, theirs, link))
        cells += [f"{other.f1:.3f}", f"{other.precision:.4f}"]
    print_row(cells)


def cost(trial: Trial, rows: int) -> list[str]:
    """A real job gives the cost. It shows nobody its links, so the same are found again here, and judged."""
    ours, theirs = two_sites(rows)
    with tempfile.TemporaryDirectory() as folder:
        for name, table in ("y", ours), ("x", theirs):
            table.select(*LINK, **{name: pl.col("person") % 97}).with_row_index("id").write_csv(f"{folder}/{name}.csv")
        config = {
            "job": {"model": "linear", "task": "regression", "seed": 0, "baseline": False},
            "server": {"data": f"{folder}/y.csv", "id": "id", "link": LINK, "label": "y"},
            "clients": {"lab": {"data": f"{folder}/x.csv", "id": "id", "link": LINK}},
        }
        _, peak, summary = watched(trial, config, {})
    start, links = time.process_time(), linked(ours, theirs, LINK)[0]
    cpu, own = time.process_time() - start, judged(ours, theirs, links.positions)
    if summary["linkage"]["lab"]["linked"] != (links.positions >= 0).sum():
        raise RuntimeError("The job found other links.")
    sizes = f"{phase_bytes(summary, 'align') / (2 * rows):.0f}", f"{peak / 1e9:.2f}"
    quality = f"{own.f1:.3f}", f"{own.precision:.4f}", f"{own.false:,}", f"{links.expected_false:,.0f}"
    return [f"{rows:,}", f"{summary['seconds']['align']:.1f}", f"{cpu:.1f}", *sizes, *quality]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets; without it, only made-up people")
    parser.add_argument("--rows", type=int, default=1_000_000, help="the larger size, or 0; the smaller is a tenth")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    peer = not options.no_peers
    print_heading("Tables", "Fields", "F1", "Precision", "False", "Expected", *["Splink's F1", "Its precision"] * peer)
    for name, link in _PUBLIC if options.data else ():
        files = (options.data / "linkage" / f"{name}_{side}.csv.gz" for side in "ab")
        compare(name, *(pl.read_csv(file, infer_schema=False) for file in files), link, peer=peer)
    compare("Made-up families", *two_sites(20_000, seed=10), LINK, peer=peer)
    if options.rows:
        print()
        print_heading("Rows a side", "Seconds", "CPU", "Bytes a row", "GB", "F1", "Precision", "False", "Expected")
        with Trial() as trial:
            cost(trial, 1000)  # pays for the imports
            for rows in options.rows // 10, options.rows:
                print_row(cost(trial, rows))


if __name__ == "__main__":
    main()
