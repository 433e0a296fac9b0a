from datetime import datetime

import numpy as np
import polars as pl
import pytest

from colonnade_common.config.steps import BinSettings, CorrelationFilterSettings, PcaSettings, QuantileSettings
from colonnade_common.data.bin_edges import bin_edges
from colonnade_common.data.preparation import Preparation

ARREARS = np.repeat([-1.0, 0, 1, 2, 3], [60, 100, 25, 10, 5])
TABLE = pl.DataFrame(
    {
        "flat": np.ones(200),
        "arrears": ARREARS,
        "copy": ARREARS,
        "seen": [datetime(2024, 1, 1), datetime(2024, 1, 3), None, datetime(2024, 1, 1)] * 50,
        "ward": pl.Series(["east", "east", "west", "west", "west"] * 40, dtype=pl.Categorical),
    }
)


def prepared(*steps, table=TABLE):
    return Preparation.fit(table, np.arange(200), steps, seed=0)


@pytest.mark.parametrize("before", [[], [QuantileSettings()], [CorrelationFilterSettings()]])
@pytest.mark.parametrize("precision", [pl.Float64, pl.Float32])
def test_edges_are_in_the_tables_units_whatever_step_came_first(before, precision):
    edges = bin_edges(prepared(*before, BinSettings(bins=3), table=TABLE.cast({"arrears": precision})))
    assert [edges[f"arrears#{n}"] for n in (1, 2, 3)] == [
        {"above": None, "up_to": -0.5},
        {"above": -0.5, "up_to": 0.5},
        {"above": 0.5, "up_to": None},
    ]
    assert edges["seen#2"] == {"above": "2024-01-02 00:00:00", "up_to": None}
    assert not any(name.startswith(("flat", "ward", "seen#missing")) for name in edges)


def test_only_the_bins_that_the_model_sees_are_listed():
    assert bin_edges(prepared(BinSettings(bins=3)).select(np.array([2]))) == {
        "arrears#2": {"above": -0.5, "up_to": 0.5}
    }
    assert bin_edges(prepared(BinSettings(), PcaSettings())) == bin_edges(prepared(QuantileSettings())) == {}
    assert list(bin_edges(prepared(PcaSettings(components=1), BinSettings(bins=2)))) == ["pca0"]
