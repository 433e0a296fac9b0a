"""A small study whose label is a quantity, so that a sealed job takes one solve and has an exact reference."""

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

ROWS = 120
RANDOM = np.random.default_rng(0)
IDS = np.array([f"P{row:03}" for row in range(ROWS)])
SIGNAL, NOISE = RANDOM.integers(50, 110, ROWS), RANDOM.normal(size=ROWS).round(2)
KIND = RANDOM.integers(3, size=ROWS)
LABELS = (SIGNAL / 10 + KIND + RANDOM.normal(size=ROWS)).round(2)


def pooled(run, values, new=None, *, labels=LABELS, ids=IDS, at_server=0):
    """Fit on the rows that `run` trained on. Return the predictions of `new`, or else of its test rows.

    The first columns are `at_server`. The lab fills and scales the others by its whole table.
    """
    values, places = np.column_stack(values).astype(float), {name: row for row, name in enumerate(ids)}
    test = [places[name] for name in run.predictions[:, 0]]
    train = np.setdiff1d(list(places.values()), test)
    known = values.copy()
    known[test, :at_server] = np.nan
    prepare = make_pipeline(SimpleImputer(), StandardScaler()).fit(known).transform
    scale = np.r_[prepare(values[train])[:, :at_server].std(axis=0), np.ones(values.shape[1] - at_server)]
    model = Ridge().fit(prepare(values[train]) / scale, labels[train])
    return model.predict(prepare(values[test] if new is None else np.column_stack(new)) / scale)


def assert_as_pooled(run, values, **options):
    np.testing.assert_allclose(run.predictions["prediction"], pooled(run, values, **options), atol=1e-3)


def lab(**columns):
    return pd.DataFrame({"id": IDS[: len(next(iter(columns.values())))], **columns})
