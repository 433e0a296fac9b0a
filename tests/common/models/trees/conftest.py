import numpy as np
import polars as pl
import pytest


class Study:
    """A seeded table whose values are their own bin numbers, and jobs that deal its columns out."""

    def __init__(self, trial, folder):
        self.trial, self.folder, self.jobs = trial, folder, 0
        self.make(400)

    def make(self, rows):
        random = np.random.default_rng(7)
        self.table = np.column_stack([random.integers(count, size=rows) for count in (6, 2, 12, 5, 9, 3)]).astype(float)
        a, b, c, d, e, f = ((self.table - self.table.mean(axis=0)) / self.table.std(axis=0)).T
        gone = random.random((3, rows)) < 0.15
        self.table[gone[0], 0] = self.table[gone[1], 2] = self.table[gone[2], 4] = np.nan
        # Missing cells matter: in one column they act as low values, and in another as high ones.
        c, e = np.where(gone[1], -2, c), np.where(gone[2], 2, e)
        signals = np.column_stack([a + c + b * d, e - c, d + f]) + random.normal(size=(rows, 3))
        self.labels = {
            "binary": 1.0 * (signals[:, :1] + signals[:, 1:2] / 2 > 0),
            "multiclass": np.eye(3)[signals.argmax(axis=1)],
            "multilabel": 1.0 * (signals[:, :2] > 0),
            "regression": 1000 * signals.sum(axis=1, keepdims=True),
        }
        self.parts = random.choice(["train", "validation", "test"], rows, p=[0.6, 0.2, 0.2])
        self.ids = [f"P{row:05}" for row in range(rows)]

    def frame(self, columns):
        return pl.DataFrame({"id": self.ids, **{f"c{index}": self.table[:, index] for index in columns}}).fill_nan(None)

    def config(self, task="binary", *, server=(0, 1), clients=None, **trees):
        labels = self.labels[task]
        if task == "multiclass":
            labels = labels.argmax(axis=1)[:, None]
        named = {
            f"y{index}": cells if task == "regression" else cells.astype(int) for index, cells in enumerate(labels.T)
        }
        data = self.frame(server).hstack(pl.DataFrame({**named, "part": self.parts}))
        return {
            "job": {"model": "trees", "task": task, "seed": 1, "split_column": "part", "baseline": False},
            "trees": {"rounds": 4, "depth": 3, "learning_rate": 0.3} | trees,
            "server": {"data": data, "id": "id", "label": list(named) if task == "multilabel" else "y0"},
            "clients": {
                name: {"data": self.frame(columns).reverse(), "id": "id"}
                for name, columns in (clients or {"lab": (2, 3, 4, 5)}).items()
            },
        }

    def run(self, config, settings=None, **options):
        self.jobs += 1
        return self.trial.run(config, out=self.folder / f"job{self.jobs}", settings=settings, report=False, **options)

    def rows(self, part, task="binary"):
        return self.table[self.parts == part], self.labels[task][self.parts == part]

    @staticmethod
    def scores(predictions):
        """Return rows × outputs, in ID order."""
        columns = [name for name in predictions.columns if name.startswith("score")] or ["prediction"]
        return predictions.sort("id").select(columns).cast(pl.Float64).to_numpy()


@pytest.fixture
def study(trial, tmp_path):
    return Study(trial, tmp_path)
