import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler

from colonnade_common.data.tables import Cleaner, cleaner
from colonnade_common.storage.state import from_bytes, to_bytes
from public_tables import titanic, write_as_r_does


@pytest.mark.parametrize("seed", range(3))
def test_cleaning_equals_scikit_learn_fitted_on_the_training_rows(read, monkeypatch, seed):
    monkeypatch.setattr(cleaner, "BLOCK_CELLS", 1)
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": np.where(random.random(80) < 0.2, np.nan, random.normal(1e6, 3, 80)),
            "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, 80), "D"),
            "city": random.choice(["Bern", "Basel", "Chur"], 80),
            "sex": random.choice(["f", "m"], 80),
        }
    )
    features = read(frame.to_csv(index_label="id")).features
    train, rows = random.permutation(80)[:50], random.permutation(80)
    fitted = Cleaner.from_state(from_bytes(to_bytes(Cleaner.fit(features, train).state())))

    frame["seen"] = (frame["seen"] - pd.Timestamp("1970-01-01")).dt.days
    expanded = pd.get_dummies(frame, prefix_sep="=").drop(columns="sex=f")
    assert fitted.names == list(expanded.columns)
    expected = StandardScaler().fit(expanded.iloc[train]).transform(expanded.iloc[rows])
    np.testing.assert_allclose(fitted.transform(features, rows), expected, atol=1e-8)


def test_an_unseen_category_is_missing_and_a_constant_is_zero():
    features = pl.DataFrame({"sex": ["f", "m", "x", None], "k": [0.1, 0.1, 5, 0.1], "late": [None, None, "a", "b"]})
    matrix = Cleaner.fit(features, np.array([0, 1])).transform(features, np.arange(4))
    np.testing.assert_array_equal(matrix, [[-1, 0], [1, 0], [np.nan, 0], [np.nan, 0]])


def test_titanics_free_text_does_not_become_indicator_columns(read, tmp_path):
    table = read(write_as_r_does(titanic(), tmp_path / "titanic.csv"), id="", text=["y"])
    names = Cleaner.fit(table.features, np.arange(len(table))).names
    assert names == ["PClass=1st", "PClass=2nd", "PClass=3rd", "Age", "Sex=male"]
