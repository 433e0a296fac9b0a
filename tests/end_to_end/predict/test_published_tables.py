"""Published tables, from `split` or a hand-written config to a trained split network."""

import polars as pl
import pytest

import public_tables
from colonnade.splitting import split_table

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("file", "label", "rows", "columns", "accuracy"),
    [("TCGA_InfoWithGrade.csv", "Grade", 839, 23, 0.8), ("kidney_disease.csv", "classification", 400, 24, 0.95)],
)
def test_a_medical_table_splits_and_trains(trial, shared_data, tmp_path, file, label, rows, columns, accuracy):
    split = split_table(shared_data / "medical" / file, tmp_path, labels=[label])
    summary = trial.run(split.config, out=tmp_path / "run", settings={"job.baseline": False}, report=False).summary
    assert summary["rows"]["aligned"] == rows
    assert sum(party["table"] for party in summary["columns"].values()) == columns
    assert summary["test"]["accuracy"] >= accuracy


@pytest.mark.parametrize(
    ("name", "task", "metric", "least"),
    [
        ("breast", "binary", "auc", 0.97),
        ("computing_jobs", "multiclass", "auc", 0.85),
        ("diabetes", "regression", "r2", 0),
    ],
)
def test_a_pair_trains_alike_with_one_side_shuffled(trial, tmp_path, name, task, metric, least):
    whole = pl.from_pandas(getattr(public_tables, name)()).with_row_index("id")
    own = whole.drop("id", "y").columns[::2]
    guest, host = whole.select("id", "y", *own), whole.drop("y", *own)
    host.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "host.csv")

    def run(table, out):
        config = {
            "job": {"seed": 0, "baseline": False},
            "splitnn": {"epochs": 20, "batch_size": 1024, "learning_rate": 0.05, "head": [16]},
            "server": {"data": guest, "id": "id", "label": "y"},
            "clients": {"lab": {"data": table, "id": "id"}},
        }
        return trial.run(config, out=tmp_path / out, report=False)

    shuffled = run(tmp_path / "host.csv", "shuffled")
    assert shuffled.summary["task"] == task
    assert shuffled.summary["test"][metric] > least
    assert shuffled.predictions.equals(run(host, "ordered").predictions)
