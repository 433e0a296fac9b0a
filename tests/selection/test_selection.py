import numpy as np
import polars as pl
import pytest
import scipy.io
from sklearn.feature_selection import f_classif

from colonnade_common.errors import DataError
from selection.pooled import backward_elimination, correlated, federation, kept, standardised

OPEN = {"max_disclosure": 2.0, "rare_rows": 0, "min_rows": 1}


def informative(seed, rows=400, columns=12):
    """Every third column bears on the signal."""
    generator, x = correlated(seed, rows, columns)
    return generator, x, standardised(x)[:, ::3].sum(axis=1) + generator.normal(size=rows)


@pytest.mark.parametrize("widths", [(3, 3), (2, 2, 2), (1, 2, 1, 2)])
def test_longley_gives_the_certified_f_statistics(trial, shared_data, tmp_path, widths):
    lines = (shared_data / "other" / "Longley.dat").read_text().splitlines()
    certified = [line.split() for line in lines[:60] if line.split()[:1] in [[f"B{j}"] for j in range(1, 7)]]
    certified = [(float(row[1]) / float(row[2])) ** 2 for row in certified if len(row) == 3]
    table = np.loadtxt(lines[60:])
    table = np.vstack([table, table[:4]])  # a job needs test rows
    config = federation(table[:, 1:], table[:, 0], widths, train=16, policy=OPEN, task="regression")
    run = trial.run(
        config, out=tmp_path, settings={"select.keep": 6, "linear.accept_label_exposure": True}, report=False
    )

    statistics = run.summary["selection"]["f_statistics"]
    assert [f for party in statistics.values() for f in party] == pytest.approx(certified, rel=1e-4)
    assert kept(run) == backward_elimination(table[:16, 1:], table[:16, 0])


@pytest.mark.parametrize(
    ("task", "widths"),
    [("regression", (5, 7)), ("binary", (0, 6, 6)), ("multiclass", (3, 3, 3, 3)), ("multilabel", (2, 5, 5))],
)
def test_the_kept_columns_are_those_of_pooled_backward_elimination(trial, tmp_path, task, widths):
    generator, x, signal = informative(len(widths))
    classes = np.digitize(signal, [-1, 1])
    both = np.column_stack([signal > 0, standardised(x)[:, 1] + generator.normal(size=400) > 0]).astype(int)
    y, targets = {
        "regression": (signal, signal),
        "binary": (both[:, 0], both[:, 0]),
        "multiclass": (classes, np.eye(3)[classes][:, 1:]),
        "multilabel": (both, both),
    }[task]
    run = trial.run(federation(x, y, widths, train=320, select={}), out=tmp_path, report=False)

    assert run.summary["task"] == task
    assert run.summary["selection"]["eliminated"]
    assert kept(run) == backward_elimination(x[:320], targets[:320])
    assert 0 < len(kept(run)) < 12


def test_the_elimination_starts_from_the_best_columns_of_the_screen(trial, tmp_path):
    _, x, signal = informative(5, columns=30)
    y = (signal > 0).astype(int)
    best = np.sort(np.argsort(-f_classif(x[:320], y[:320])[0])[:12])
    config = federation(x, y, (10, 10, 10), train=320, select={"keep": 12})

    screened = trial.run(config, out=tmp_path / "screen", settings={"select.eliminate": False}, report=False)
    assert kept(screened) == best.tolist()
    run = trial.run(config, out=tmp_path / "both", report=False)
    assert kept(run) == best[backward_elimination(x[:320, best], y[:320])].tolist()


def test_constant_copied_and_one_hot_columns_leave_an_independent_set(trial, tmp_path):
    generator = np.random.default_rng(0)
    x, group = generator.normal(size=(400, 2)), generator.integers(3, size=400)
    y = x.sum(axis=1) + 2 * group + generator.normal(size=400)
    x = np.column_stack([x[:, 0], np.ones(400), x[:, 1], 7 - 3 * x[:, 0], np.full(400, 5.0), x[:, 1]])
    config = federation(x, y, (2, 3, 1), train=320, select={})
    ward = pl.DataFrame({"id": config["server"]["data"]["id"], "ward": np.array(["east", "north", "west"])[group]})
    config["clients"]["a"]["data"] = config["clients"]["a"]["data"].join(ward, on="id")
    run = trial.run(config, out=tmp_path, record=True, report=False)

    assert run.summary["selection"]["kept"] == ["x0"]
    assert run.parties["a"]["selection"]["kept"] == ["x2", "ward=east", "ward=north"]
    assert run.parties["b"]["selection"]["kept"] == []
    assert run.summary["test"]["r2"] > 0.7
    seen = b"".join(message.SerializeToString() for message in run.received("server", "a"))
    assert b"ward" not in seen + (tmp_path / "server" / "summary.json").read_bytes()


@pytest.mark.parametrize("model", ["linear", "trees", "splitnn"])
def test_a_client_that_loses_every_column_drops_out_of_any_model(trial, tmp_path, model):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(400, 7))
    y = (x[:, 2] + x[:, 3] > 0).astype(int)
    x[::9, 2] = np.nan
    config = federation(x, y, (2, 3, 2), train=320, select={"alpha": 1e-4})
    quick = {"job.model": model, "trees.rounds": 10, "splitnn.epochs": 30, "splitnn.learning_rate": 0.02}
    run = trial.run(config, out=tmp_path, settings=quick, report=False)

    assert kept(run) == [2, 3]
    assert run.summary["test"]["accuracy"] > 0.8
    assert not [
        link
        for link in run.summary["wire"]["links"]
        if link["from"] == "b" and link["phase"] == "train" and link["payload_bytes"] > 100
    ]


def test_a_label_that_nothing_explains_is_an_error_with_a_remedy(trial, tmp_path):
    generator, x = correlated(0, rows=400, columns=4)
    config = federation(x, generator.normal(size=400), (2, 2), train=320, select={"alpha": 1e-6})
    with pytest.raises(DataError, match=r"no column passes .* Raise alpha"):
        trial.run(config, out=tmp_path, report=False)


def test_messages_do_not_grow_with_the_columns_dropped(trial, tmp_path):
    _, x, signal = informative(1)
    config = federation(x, signal, (4, 4, 4), train=320)
    runs = [trial.run(config, out=tmp_path / str(a), settings={"select.alpha": a}, report=False) for a in (1.0, 1e-6)]

    assert len(kept(runs[0])) == 12
    assert len(kept(runs[1])) <= 5
    messages = [sum(f["messages"] for f in run.summary["wire"]["links"] if f["phase"] == "select") for run in runs]
    assert messages[0] == messages[1] > 0


@pytest.mark.parametrize("name", ["ALLAML", "arcene", "lymphoma", "Prostate-GE", "RELATHE", "TOX-171"])
def test_wide_sets_go_through_selection_and_training(trial, shared_data, tmp_path, name):
    from colonnade.splitting import split_table

    source = shared_data / "wide" / f"{name}.mat"
    config = split_table(source, tmp_path, clients=1, server_columns=2000).config
    settings = {"job.model": "linear", "job.baseline": False, "select.keep": 200, "linear.accept_label_exposure": True}
    run = trial.run(config, out=tmp_path / "run", settings=settings, report=False)

    assert sum(run.summary["selection"]["counts"]["kept"].values()) == 200
    assert run.summary["linear"]["converged"]
    sizes = np.unique(scipy.io.loadmat(source)["Y"], return_counts=True)[1]
    assert run.summary["test"]["accuracy"] > sizes.max() / sizes.sum() + 0.1
