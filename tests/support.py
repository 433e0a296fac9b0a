"""Small federations with known contents."""

import sys

import numpy as np
import polars as pl

COLONNADE = [sys.executable, "-m", "colonnade"]
# A sealed job's time goes in its rounds, so these take few: one or two Newton steps, two small trees, ten steps.
QUICK = {
    "linear": {"job.model": "linear", "linear.tolerance": 0.5},
    "trees": {"job.model": "trees", "trees": {"rounds": 2, "depth": 3, "bins": 8, "learning_rate": 0.5}},
    "splitnn": {
        "job.model": "splitnn",
        "splitnn": {"epochs": 10, "batch_size": 1024, "learning_rate": 0.1, "weight_decay": 0, "head": [8]},
    },
}


def open_job(*clients):
    """Return the settings by which both sides ask for an open job."""
    return {"job.protection": "open", **{f"clients.{name}.policy.allow_open": True for name in clients}}


def synthetic_tables(task="binary", *, rows=300, seed=0):
    """Return the server's table, with two columns and the label `y`, and two clients' tables with three each."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, 8))
    signal = values @ random.normal(size=(8, 3))
    labels = {
        "binary": (signal[:, 0] > 1).astype(int),
        "multiclass": np.array(["red", "green", "blue"])[signal.argmax(axis=1)],
        "regression": 100 + 20 * signal[:, 0],
    }[task]
    table = pl.DataFrame(values, schema=[f"x{index}" for index in range(8)], orient="row")
    table = table.with_columns(id=pl.Series(f"p{row:05}" for row in range(rows)), y=labels)
    return {
        "server": table.select("id", "y", "x0", "x1"),
        "lab": table.select("id", "x2", "x3", "x4"),
        "bank": table.select("id", "x5", "x6", "x7"),
    }


def federation(tables, folder):
    """Write `tables` and a federation.toml for them, and return its path."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["[job]", "seed = 0", "baseline = false", "[splitnn]", "epochs = 2", "batch_size = 256", "head = [8]"]
    for party, table in tables.items():
        table.write_csv(folder / f"{party}.csv")
        lines += ["[server]", 'label = "y"'] if party == "server" else [f"[clients.{party}]"]
        lines += [f'data = "{party}.csv"', f'predict_data = "{party}.csv"', 'id = "id"']
    (folder / "federation.toml").write_text("\n".join(lines))
    return folder / "federation.toml"
