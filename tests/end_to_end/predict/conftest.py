import numpy as np
import polars as pl
import pytest

from support import QUICK

ROWS = 240


@pytest.fixture(scope="session")
def tables():
    """Three parties' tables. The label depends on age, glucose, ward and size; the other columns are noise."""
    random = np.random.default_rng(0)
    age, glucose, size, *noise = random.normal(size=(6, ROWS))
    ward = random.choice(["east", "north", "west"], ROWS)
    sick = age + 2 * glucose - 2 * size + 3 * (ward == "east") + random.logistic(size=ROWS) / 2 > 1
    ids = [f"P-{number:04}" for number in range(ROWS)]
    return {
        "server": pl.DataFrame({"id": ids, "y": sick.astype(int), "age": 60 + 10 * age}),
        "lab": pl.DataFrame({"id": ids, "glucose": glucose, "ward": ward, "copy": 18 * glucose, "salt": noise[0]}),
        "imaging": pl.DataFrame({"id": ids, "size": size, "depth": noise[1], "shade": noise[2]}),
    }


@pytest.fixture(scope="session")
def federation(tables, tmp_path_factory):
    """Return a short job's config. A party's table may be replaced by a frame, saved as CSV, or by a path."""

    def federation(**replaced):
        folder = tmp_path_factory.mktemp("tables")
        parties = {}
        for name, table in (tables | replaced).items():
            if isinstance(table, pl.DataFrame):
                table.write_csv(folder / f"{name}.csv")
                table = folder / f"{name}.csv"
            parties[name] = {"data": str(table), "predict_data": str(table), "id": "id"}
        return {
            "job": {"model": "linear", "seed": 0, "baseline": False},
            "linear": {"tolerance": 0.5},
            "splitnn": QUICK["splitnn"]["splitnn"],
            "trees": {"rounds": 3, "depth": 3, "bins": 8, "learning_rate": 0.5},
            "server": parties.pop("server") | {"label": "y"},
            "clients": parties,
        }

    return federation


@pytest.fixture(scope="session")
def train(trial, federation, tmp_path_factory):
    def train(settings=None, *, report=False, record=False, **replaced):
        out = tmp_path_factory.mktemp("run")
        return trial.run(federation(**replaced), out=out, settings=settings, report=report, record=record)

    return train
