"""Where the rounds of a sealed job go. A round that operations share is divided among them."""

import argparse
import json
import os
import tempfile
import traceback
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks import digits, selection
from benchmarks.federations import pair_federation, print_heading, print_row, read_pair, summary_of
from benchmarks.papers import sffs
from colonnade.trial import Trial

_FILE = "COLONNADE_ROUNDS"
# An exchange counts for the first of these functions that is on its stack.
OPERATIONS = {
    "judge_all": "Metrics",
    "fit_all": "Selection's Cholesky factor",
    "tested_columns": "Selection's F tests",
    "eliminate": "Choosing and dropping columns",
    "_select": "The rest of selection",
    "conjugate_residuals": "Conjugate residuals",
    "scarcities_of": "Tests for rare columns",
    **dict.fromkeys(["inverse", "quick_inverse", "is_spread"], "Inverting the Hessian"),
    **dict.fromkeys(["curvatures", "hessian_of"], "Forming the Hessian"),
    **dict.fromkeys(["_is_last", "_end_from", "is_short", "is_rounding"], "Testing whether to stop"),
    **dict.fromkeys(["_solved", "_step_by"], "Newton's step"),
    "judge": "The loss and its slope",
    **dict.fromkeys(["_descend", "is_lower"], "The gradient, and testing the step"),
    "place_of_largest": "The arg-max",
    "_best": "Ranking the candidates, with their inverse roots",
    "_leaves_and_gains": "Leaves and gains",
    "grow": "Histograms, and dividing the rows",
    "forward": "The forward pass",
    "backward": "The backward pass",
    "_step": "The update",
}
ON_CREDIT: dict[str, dict[str, Any]] = {
    "A linear fit": {"job.model": "linear"},
    "Ten trees": {"job.model": "trees", "trees.rounds": 10},
    "The default network": {},
    "Five folds and the final linear fit": {"job.model": "linear", "job.folds": 5},
}


def watch() -> None:
    """Count in this process, which is a trial's server."""
    from colonnade_common.shares.roles import Server

    counts, waiting, exchange, carry_out = dict[str, float](), list[str](), Server.exchange, Server.carry_out

    async def noted(engine: Server, *arguments: Any) -> Any:
        stack = {frame.f_code.co_name for frame, _ in traceback.walk_stack(None)}
        waiting.append(next((title for name, title in OPERATIONS.items() if name in stack), "Other"))
        return await exchange(engine, *arguments)

    async def counted(engine: Server, exchanges: Sequence[Any]) -> None:
        counts.update({name: counts.get(name, 0) + n / len(waiting) for name, n in Counter(waiting).items()})
        Path(os.environ[_FILE]).write_text(json.dumps(counts))
        waiting.clear()
        await carry_out(engine, exchanges)

    Server.exchange, Server.carry_out = noted, counted  # type: ignore[assignment]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/ and wide/")
    data = parser.parse_args().data
    credit = pair_federation(*read_pair(data, "default_credit"))
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            **{name: (credit, settings) for name, settings in ON_CREDIT.items()},
            "A linear fit on arcene": (
                sffs.federation(data / "wide/arcene.mat", Path(folder), 0),
                {"job.model": "linear"},
            ),
            "Selection among 500 columns, and a linear fit": (selection.federation(10_000, 500), {}),
            "The digits job": (digits.federation(), {}),
        }
        hook = (
            "import sys\nif sys.orig_argv[-1] == 'server':\n    import benchmarks.rounds\n    benchmarks.rounds.watch()"
        )
        Path(folder, "sitecustomize.py").write_text(hook)
        paths = folder, str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])
        os.environ.update({"PYTHONPATH": os.pathsep.join(paths), _FILE: f"{folder}/counts.json"})
        print_heading("Job", "Rounds", "By operation")
        for name, (config, settings) in jobs.items():
            with Trial() as trial:
                rounds = summary_of(trial, config, settings)["wire"]["rounds"]
            counts = Counter(json.loads(Path(os.environ[_FILE]).read_text())).most_common()
            print_row([name, f"{rounds:,}", "; ".join(f"{title}: {count:,.0f}" for title, count in counts)])


if __name__ == "__main__":
    main()
