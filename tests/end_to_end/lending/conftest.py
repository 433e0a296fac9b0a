import datetime

import numpy as np
import polars as pl
import pytest

BANK, BUREAU = ["income", "home", "opened"], ["late", "usage", "trade"]


def loans(rows, *, seed, first=0):
    """Made-up loans. The bureau lacks a fifth of the people, who default more often."""
    random = np.random.default_rng(seed)
    home = random.choice(["own", "rent", "parents", "boat"], rows, p=[0.5, 0.3, 0.197, 0.003])
    income, late, usage = random.lognormal(10, 0.5, rows).round(), random.poisson(0.6, rows), random.beta(2, 3, rows)
    known, hidden = random.random(rows) < 0.8, random.random(rows) < 0.1
    risk = -1.6 - np.log(income / 22_000) + 0.7 * (home == "rent") + 0.5 * hidden
    risk += np.where(known, 0.7 * late + 2 * usage - 1.3, 1)
    return pl.DataFrame(
        {
            "id": [f"c{row:06}" for row in range(first, first + rows)],
            "bad": (risk + random.logistic(size=rows) > 0) * 1,
            "income": np.where(hidden, np.nan, income),
            "home": home,
            "opened": [
                datetime.date(2024, 1, 1) + datetime.timedelta(int(day)) for day in random.integers(90, size=rows)
            ],
            "late": late,
            "usage": usage.round(3),
            "trade": random.choice(["yes", "no"], rows),
            "sex": random.choice(["f", "m", "x"], rows, p=[0.55, 0.44, 0.01]),
            "known": known,
        }
    ).fill_nan(None)


class Lender:
    def __init__(self):
        self.old, self.new = loans(2500, seed=0), loans(1500, seed=1, first=2500)

    def config(self, new=None, **job):
        def sides(own):
            return own.select("id", "bad", *BANK), own.filter("known").select("id", *BUREAU, "sex")

        (bank, bureau), (new_bank, new_bureau) = sides(self.old), sides(self.new if new is None else new)
        site = {"id": "id", "optional": True, "audit_only": ["sex"], "policy": {"publish": True}}
        return {
            "job": {"model": "scorecard", "seed": 0, "threshold": 0.3, **job},
            "server": {"data": bank, "predict_data": new_bank, "id": "id", "label": "bad"},
            "clients": {"bureau": {"data": bureau, "predict_data": new_bureau, **site}},
        }


@pytest.fixture(scope="session")
def lender():
    return Lender()


@pytest.fixture(scope="session")
def scorecard(lender, trial, tmp_path_factory):
    return trial.run(lender.config(), out=tmp_path_factory.mktemp("scorecard"))


@pytest.fixture(scope="session")
def scores(lender, scorecard, trial):
    return trial.predict(lender.config(), model=scorecard)
