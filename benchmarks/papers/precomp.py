"""The PreComp paper's Tables I to V as networked federations, with the bytes that each variant sends.

The server holds the labels and two clients hold the columns. Every setting is the paper's or is fixed here.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.federations import opened
from benchmarks.papers import precomp_tables
from benchmarks.papers.precomp_sets import CLIENTS, DATA_SETS, DataSet
from benchmarks.papers.precomp_tables import CONTROL, SEALED, Result
from colonnade.trial import Trial

_STEPS = {
    "MI": {"step": "mi_filter", "threshold": 0.7},
    "SCS": {"step": "correlation_filter", "threshold": 0.8},
    "PCA": {"step": "pca", "variance": 0.9},
    "AE": {"step": "autoencoder", "ratio": 0.25},
}


class Split:
    """Every variant of one data set on one division of its rows."""

    def __init__(self, trial: Trial, data: DataSet, federation: dict[str, Any], seed: int) -> None:
        self._trial, self._data, self._federation, self._seed = trial, data, federation, seed

    def measure(self, variant: str, protection: str) -> Result:
        """A sealed job has the same steps, and every default for its network."""
        settings: dict[str, Any] = {}
        for client in CLIENTS:
            settings[f"clients.{client}.prepare"] = self._steps(variant)
            if variant.startswith("QI"):
                own = pl.read_csv(self._federation["clients"][client]["data"], n_rows=0).columns
                settings[f"clients.{client}.exclude"] = [name for name in self._data.quasi_identifiers if name in own]
        if protection == "open":
            for client, width in self._prepared_widths(settings).items():
                settings[f"clients.{client}.encoder.layers"] = [self._data.layers[0], self._cut(variant, width)]
        summary = self._run(settings, protection)
        return Result(
            data=self._data.name,
            variant=variant,
            protection=protection,
            split=self._seed,
            accuracy=100 * summary["test"]["accuracy"],
            f1=100 * summary["test"]["f1"],
            payload_bytes=summary["wire"]["payload_bytes"],
            columns=[summary["columns"][client]["prepared"] for client in CLIENTS],
        )

    def _steps(self, variant: str) -> list[dict[str, Any]]:
        return [_STEPS[name] for name in variant.partition(",")[0].split(" + ") if name in _STEPS]

    def _cut(self, variant: str, width: int) -> int:
        papers = self._data.layers[1]
        return {"Plain": papers, "Narrow cut": math.ceil(width / 4)}.get(variant, min(papers, width))

    def _prepared_widths(self, settings: dict[str, Any]) -> dict[str, int]:
        """Only a client knows how many columns its steps leave, so a job of one epoch asks."""
        columns = self._run(settings | {"splitnn.epochs": 1})["columns"]
        return {client: columns[client]["prepared"] for client in CLIENTS}

    def _run(self, settings: dict[str, Any], protection: str = "open") -> dict[str, Any]:
        config = opened(self._federation) if protection == "open" else {**self._federation, "splitnn": {}}
        with tempfile.TemporaryDirectory() as folder:
            settings = settings | {"job.seed": self._seed}
            return self._trial.run(config, out=Path(folder, "run"), settings=settings, report=False).summary


def measure_all(sources: dict[str, Path], splits: int, known: list[Result]) -> Iterator[Result]:
    done = {(result.data, result.variant, result.protection, result.split) for result in known}
    with Trial() as trial, tempfile.TemporaryDirectory() as folder:
        sets = [data for data in DATA_SETS if data.name in sources]
        federations = {data.name: data.federation(sources[data.name], Path(folder, data.name)) for data in sets}
        for seed in range(splits):
            for data in sets:
                print(f"{data.name}, split {seed + 1} of {splits}", file=sys.stderr)
                split = Split(trial, data, federations[data.name], seed)
                jobs = [*((name, "open") for name in (*data.paper, CONTROL)), *((name, "sealed") for name in SEALED)]
                yield from (split.measure(*job) for job in jobs if (data.name, *job, seed) not in done)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with the data sets, at any depth")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--sets", nargs="+", default=[data.name for data in DATA_SETS])
    parser.add_argument("--results", type=Path, help="a file that keeps each result, so that a run can be continued")
    arguments = parser.parse_args()
    if arguments.splits < 2:
        parser.error("a deviation needs at least two splits")

    sources = {}
    for data in (data for data in DATA_SETS if data.name in arguments.sets):
        if found := sorted([*arguments.data.rglob(data.file), *arguments.data.rglob(f"{data.file}.gz")]):
            sources[data.name] = found[0]
        else:
            print(f"Skipping {data.name}: {data.file} is not under {arguments.data}.", file=sys.stderr)
    if not sources:
        parser.error("found none of the data sets; docs/papers.md says where they come from")

    journal: Path | None = arguments.results
    lines = journal.read_text().splitlines() if journal and journal.exists() else []
    results = [Result(**json.loads(line)) for line in lines]
    for result in measure_all(sources, arguments.splits, results):
        results.append(result)
        if journal:
            with journal.open("a") as file:
                print(json.dumps(asdict(result)), file=file)
    print(precomp_tables.render([r for r in results if r.split < arguments.splits and r.data in sources]))


if __name__ == "__main__":
    main()
