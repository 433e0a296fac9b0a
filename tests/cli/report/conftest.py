import numpy as np
import polars as pl
import pytest

from support import QUICK

ROWS = 240


@pytest.fixture(scope="session")
def federation():
    """A function from a task to a config. The label depends on `strong`, a little on the server, not on `idle`."""
    generator = np.random.default_rng(0)
    ids = pl.Series("id", [f"=<script>patient{row}" for row in range(ROWS)])
    tables = {
        party: pl.DataFrame({f"secret_{party}_{index}": generator.normal(size=ROWS) for index in range(width)})
        for party, width in (("server", 1), ("strong", 3), ("idle", 2))
    }
    signal = 2 * tables["strong"][:, 0].to_numpy() + tables["server"][:, 0].to_numpy() + generator.normal(size=ROWS)
    hostile = ["=1+1", "<script>alert(1)</script>", "[bold]\"x\" & 'y'"]
    labels = {
        "binary": {"y": np.where(signal > 0, *hostile[:2])},
        "multiclass": {"y": np.array(hostile)[np.digitize(signal, [-1, 1])]},
        "multilabel": {name: (signal > cut).astype(int) for name, cut in zip(hostile, (-1, 0, 1), strict=True)},
        "regression": {"y": signal},
    }

    def config(task):
        server = {"data": tables["server"].with_columns(ids, **labels[task]), "id": "id", "label": "y"}
        server |= {"binary": {"positive": hostile[0]}, "multilabel": {"label": hostile}}.get(task, {})
        return {
            "job": {"seed": 918273645, "test_fraction": 0.3, "purpose": "<script>alert(2)</script> \x1b[31m [red]"},
            "splitnn": QUICK["splitnn"]["splitnn"],
            "linear": {"tolerance": 0.5},
            "trees": {"rounds": 3, "depth": 2, "bins": 8},
            "server": server,
            "clients": {name: {"data": tables[name].with_columns(ids), "id": "id"} for name in ("idle", "strong")},
        }

    return config
