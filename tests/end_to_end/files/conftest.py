"""Files as people have them, through whole jobs. The reference is scikit-learn, on the values that were meant."""

import itertools

import pandas as pd
import pytest

from end_to_end.files.study import IDS, LABELS, NOISE, SIGNAL


@pytest.fixture
def save(tmp_path):
    """Write a pandas frame as CSV, or text as it is, and return the path. Anything else is returned."""
    names = itertools.count()

    def save(table):
        if not isinstance(table, pd.DataFrame | str):
            return table
        path = tmp_path / f"table{next(names)}.csv"
        path.write_text(table if isinstance(table, str) else table.to_csv(index=False), encoding="utf-8")
        return path

    return save


@pytest.fixture
def federation(save):
    """A server with labels alone, and one client."""

    def federation(lab=None, server=None):
        lab = pd.DataFrame({"id": IDS, "x": SIGNAL, "z": NOISE}) if lab is None else lab
        server = pd.DataFrame({"id": IDS, "y": LABELS}) if server is None else server
        return {
            "job": {"model": "linear", "seed": 0, "baseline": False},
            "server": {"data": save(server), "id": "id", "label": "y"},
            "clients": {"lab": {"data": save(lab), "id": "id"}},
        }

    return federation


@pytest.fixture
def train(trial, federation, tmp_path):
    names = itertools.count()

    def train(lab=None, server=None, settings=None, *, report=False, **options):
        out = tmp_path / f"run{next(names)}"
        return trial.run(federation(lab, server), out=out, settings=settings, report=report, **options)

    return train
