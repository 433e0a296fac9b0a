"""Save a small federation of each kind for the current model format: `python tests/compatibility/make.py`.

Run it when a format is new. The folders of a released format must never be made again.
"""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade import Trial
from colonnade_common.federation.loading import override, write_document
from colonnade_common.models.parts import FORMAT

ROWS, SCORED = 400, 16
CONVOLUTIONAL = {"kind": "ddsae", "layers": [4, 4], "code": 2, "cut": 4, "epochs": 5}
SITE_SETTINGS = ".signal", ".exclude", ".allow_open", ".absent"
KINDS: dict[str, dict[str, Any]] = {
    "splitnn": {
        "server.label": ["grade"],
        "clients.lab.prepare": [{"step": "correlation_filter"}, {"step": "pca", "components": 4}],
        "clients.lab.encoder": {"kind": "mlp", "layers": [6, 3]},
        "clients.imaging.prepare": [{"step": "entropy_filter", "threshold": 1}, {"step": "autoencoder", "ratio": 1}],
        "clients.imaging.encoder": {"kind": "mlp", "layers": [2]},
    },
    "frozen": {
        "server.label": ["days"],
        "splitnn.frozen": True,
        "clients.lab.prepare": [{"step": "pca", "components": 3}],
        "clients.imaging.prepare": [{"step": "pca", "components": 1}],
    },
    "ddsae": {
        "server.label": ["sick", "old"],
        "clients.lab.encoder": {"kind": "ddsae", "layers": [6], "code": 4, "epochs": 5},
        "clients.imaging.encoder": CONVOLUTIONAL,
        "clients.imaging.signal": {"column": "record", "array": "signals.npy"},
        "clients.imaging.exclude": None,
    },
    "linear": {"job.model": "linear", "server.label": ["sick"], "select.keep": 5},
    "trees": {"job.model": "trees", "server.label": ["grade"], "trees.rounds": 4, "trees.depth": 3, "trees.bins": 8},
    "ranks": {
        "job.model": "linear",
        "job.threshold": 0.3,
        "server.label": ["sick"],
        "clients.lab.prepare": [{"step": "quantile"}],
        "clients.imaging.prepare": [{"step": "bin", "bins": 4}],
    },
    "survival": {
        "job.model": "linear",
        "server.label": ["sick"],
        "server.time": "days",
        "server.exclude": ["old", "grade"],
    },
    "optional": {"job.model": "linear", "server.label": ["sick"], "clients.lab.optional": True},
    "costs": {"job.model": "linear", "job.task": "tweedie", "job.tweedie_power": 1.3, "server.label": ["days"]},
    # In these two, so few rows train that the clients' tables count as long.
    "zeros": {
        "job.model": "trees",
        "job.test_fraction": 0.75,
        "trees": {"rounds": 2, "depth": 2, "bins": 8},
        "server.label": ["sick"],
        "clients.lab.optional": True,
        "clients.lab.absent": "zero",
    },
    "long": {"job.test_fraction": 0.75, "server.label": ["sick"]},
    "scorecard": {"job.model": "scorecard", "server.label": ["sick"], "clients.lab.optional": True},
    "terms": {
        "job.model": "linear",
        "linear.terms": ["bs(age, df=3)", "lab.ward", "lab.glucose:imaging.size", "imaging.size"],
        "linear.missing": "mean",
        "server.label": ["days"],
        "clients.lab.policy.publish": True,
        "clients.imaging.policy.publish": True,
    },
    "kernels": {
        "job.model": "linear",
        "server.label": ["days"],
        "clients.imaging.encoder": {"kind": "kernels"},
        "clients.imaging.signal": {"column": "record", "array": "signals.npy"},
        "clients.imaging.exclude": None,
    },
}
OPEN = {"clients.lab.policy.allow_open": True, "clients.imaging.policy.allow_open": True}
KINDS |= {f"open-{kind}": KINDS[kind] | OPEN | {"job.protection": "open"} for kind in ("splitnn", "ddsae")}


def write_tables(folder: Path, rows: int, seed: int) -> None:
    """Write numbers, a date, categories, gaps and signals. Scoring rows have a ward that training lacks."""
    random = np.random.default_rng(seed)
    age, glucose, size, depth = random.normal(size=(4, rows)).round(3)
    ward = random.choice(["east", "north", "west", "south"][: 4 if rows == SCORED else 3], rows)
    risk = age + 2 * glucose - 2 * size + 2 * (ward == "east") + random.normal(size=rows)
    columns = {
        "server": {
            "age": age,
            "sick": (risk > 0).astype(int),
            "old": (age > 0).astype(int),
            "grade": np.array(["low", "mid", "high"])[np.digitize(risk, [-1, 2])],
            "days": (30 + 5 * risk).round(1).clip(1),
        },
        "lab": {
            "glucose": pl.Series(glucose).scatter(range(0, rows, 7), None),
            "copy": (18 * glucose).round(1),
            "ward": ward,
            "seen": np.datetime64("2024-01-01") + random.integers(0, 365, rows),
        },
        "imaging": {"size": size, "depth": depth, "record": np.arange(rows)},
    }
    for party, own in columns.items():
        pl.DataFrame({"id": [f"p{row:03}" for row in range(rows)], **own}).write_csv(folder / f"{party}.csv")
    waves = size[:, None, None] * np.sin(np.arange(32) / 2) + random.normal(size=(rows, 2, 32)) / 4
    np.save(folder / "signals.npy", waves.astype(np.float32))


def write_config(folder: Path, kind: str, key: str) -> Path:
    """Write a kind's config beside the tables. `key` is "data" or "predict_data"."""
    parties: dict[str, Any] = {party: {key: f"{party}.csv", "id": "id"} for party in ("server", "lab", "imaging")}
    parties["imaging"]["exclude"] = ["record"]
    parties["lab"]["accept_drift"] = key == "predict_data"
    document = {"server": parties.pop("server"), "clients": parties}
    settings = {name: value for name, value in KINDS[kind].items() if name.endswith(SITE_SETTINGS)}
    if key == "data":
        labels = KINDS[kind]["server.label"]
        settings = {
            "job.seed": 0,
            "splitnn": {"epochs": 20, "batch_size": 64, "learning_rate": 0.01, "head": [4]},
            "server.exclude": [name for name in ("sick", "old", "grade", "days") if name not in labels],
            **KINDS[kind],
        }
    write_document(folder / f"{kind}.toml", override(document, settings))
    return folder / f"{kind}.toml"


def main() -> None:
    saved = Path(__file__).parent / f"format{FORMAT}"
    saved.mkdir()
    with Trial() as trial, tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_tables(scratch, ROWS, seed=0)
        write_tables(saved, SCORED, seed=1)
        pl.read_csv(scratch / "lab.csv").filter(pl.int_range(ROWS) % 5 > 0).write_csv(scratch / "lab.csv")
        pl.read_csv(saved / "lab.csv").head(SCORED - 2).write_csv(saved / "lab.csv")
        for kind in KINDS:
            run = trial.run(write_config(scratch, kind, "data"), out=scratch / kind, report=False)
            for party in run.parties:
                shutil.copytree(run.folder / party / "model", saved / kind / party / "model")
            trial.predict(
                write_config(saved, kind, "predict_data"),
                model=run,
                out=scratch / f"{kind}.csv",
                fallback=kind != "terms",
            )
            shutil.copyfile(scratch / f"{kind}.csv", saved / kind / "scores.csv")
            print(kind, run.summary["test"])


if __name__ == "__main__":
    main()
