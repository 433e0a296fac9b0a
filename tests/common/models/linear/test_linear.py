import numpy as np
import polars as pl
import pytest
import scipy.io
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, r2_score, roc_auc_score

import public_tables as tables
from colonnade_common.models.linear.inputs import Whitening
from common.programs.problems import problem
from common.programs.replaying import assert_equals_the_plain_program
from common.programs.select.pooled import correlated, federation, standardised


def as_prepared(x, train, own):
    """The server, with its `own` columns, fills and standardises by the training rows, and a client by its table."""
    parts = [(x[:, :own], x[:train, :own]), (x[:, own:], x[:, own:])]
    filled = [
        [np.where(np.isnan(part), np.nanmean(fitted, axis=0), part) for part in (rows, fitted)]
        for rows, fitted in parts
    ]
    return np.hstack([(rows - fitted.mean(axis=0)) / fitted.std(axis=0) for rows, fitted in filled])


def pooled(task, x, y, train, l2=1.0, own=None):
    """Return scikit-learn's predictions for the rows after `train`, as rows × outputs."""
    z = as_prepared(x, train, x.shape[1] if own is None else own)
    if task == "regression":
        return Ridge(alpha=l2, solver="svd").fit(z[:train], y[:train]).predict(z[train:])[:, None]
    if task == "multilabel":
        return np.hstack([pooled("binary", x, label, train, l2, own) for label in y.T])
    model = LogisticRegression(C=1 / l2, tol=1e-12, solver="newton-cg", max_iter=10_000).fit(z[:train], y[:train])
    return model.predict_proba(z[train:])[:, 1 if task == "binary" else 0 :]


def outputs(predictions):
    scores = predictions.sort("id").select(pl.col("^score.*$"))
    return (scores if scores.width else predictions.sort("id").select("prediction")).cast(pl.Float64).to_numpy()


def example(task, rows=400, columns=9):
    generator, x = correlated(0, rows, columns)
    signal = standardised(x) @ generator.normal(size=(columns, 3)) / 2 + generator.gumbel(size=(rows, 3))
    labels = {"binary": signal[:, 0] > 1, "multiclass": signal.argmax(axis=1), "multilabel": signal > 1}
    return x, signal[:, 0] if task == "regression" else labels[task].astype(int)


def public_table(request, name):
    if name == "ALLAML":
        arrays = scipy.io.loadmat(request.getfixturevalue("shared_data") / "wide" / "ALLAML.mat")
        x, y = arrays["X"], arrays["Y"].ravel() - 1
    else:
        table = getattr(tables, name)()
        x, y = table.drop(columns="y").select_dtypes("number").to_numpy(float), table["y"].to_numpy()
        y = np.unique(y, return_inverse=True)[1] if y.dtype == object else y
    order = np.random.default_rng(0).permutation(len(x))
    return x[order], y[order]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "clients"),
    [
        ("breast", "binary", 4),
        ("diabetes", "regression", 4),
        ("voters", "binary", 1),
        ("computing_jobs", "multiclass", 4),
        ("flights", "binary", 1),
        ("ALLAML", "binary", 1),
    ],
)
def test_run_and_predict_equal_pooled_scikit_learn_on_public_tables(trial, request, tmp_path, name, task, clients):
    x, y = public_table(request, name)
    train, widths = len(x) * 4 // 5, [len(part) for part in np.array_split(x.T, clients + 1)]
    config = federation(x, y, widths, train=train, task=task)
    run = trial.run(config, out=tmp_path, report=False)
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"].sort("id")[train:]

    assert run.summary["linear"]["converged"]
    expected = pooled(task, x, y, train, own=widths[0])
    error = (1e-3 if name == "ALLAML" else 1e-4) * (y.std() if task == "regression" else 1)
    assert outputs(run.predictions) == pytest.approx(expected, abs=error)
    assert outputs(trial.predict(config, model=run)).tolist() == outputs(run.predictions).tolist()


@pytest.mark.parametrize(
    ("task", "widths", "l2"),
    [
        ("binary", (0, 4, 5), 1.0),
        ("multiclass", (2, 1, 3, 3), 30.0),
        ("multilabel", (4, 5), 0.01),
        ("regression", (3, 3, 3), 0.0),
    ],
)
def test_predictions_equal_pooled_scikit_learn_however_the_columns_are_dealt(trial, tmp_path, task, widths, l2):
    x, y = example(task)
    config = federation(x, y, widths, train=320, linear={"l2": l2})
    run = trial.run(config, out=tmp_path, report=False)
    assert_equals_the_plain_program(run, config)
    assert outputs(run.predictions) == pytest.approx(pooled(task, x, y, 320, l2, widths[0]), abs=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e9, 1e12), (1e-9, 0)])
def test_regression_is_as_exact_in_any_unit(trial, tmp_path, unit, origin):
    x, y = example("regression")
    run = trial.run(federation(x, y * unit + origin, (4, 5), train=320), out=tmp_path, report=False)
    assert (outputs(run.predictions) - origin) / unit == pytest.approx(pooled("regression", x, y, 320, own=4), abs=1e-4)


def test_each_party_keeps_its_own_coefficients_and_the_server_sees_what_each_adds(trial, tmp_path):
    x, y = example("regression")
    config = federation(x, y, (3, 3, 3), train=280, validation=40)
    run = trial.run(config, out=tmp_path, settings={"job.baseline": True}, report=False)
    z = as_prepared(x, 280, 3)
    model = Ridge().fit(z[:280], y[:280])

    for summary, columns in [(run.summary, range(3)), (run.parties["a"], range(3, 6)), (run.parties["b"], range(6, 9))]:
        assert summary["linear"]["coefficients"] == pytest.approx(
            {f"x{j}": model.coef_[j] for j in columns}, rel=1e-3, abs=1e-5
        )
    assert run.summary["linear"]["intercept"] == pytest.approx(model.intercept_, rel=1e-3)
    validation_loss = np.mean((model.predict(z[280:320]) - y[280:320]) ** 2)
    assert run.summary["curve"][-1]["validation_loss"] == pytest.approx(validation_loss, rel=1e-3)
    alone = Ridge().fit(z[:280, :3], y[:280]).score(z[320:, :3], y[320:])
    assert run.summary["baseline"]["r2"] == pytest.approx(alone, abs=1e-3)
    without_b = r2_score(y[320:], model.predict(z[320:] * (np.arange(9) < 6)))
    assert run.summary["without"]["b"]["r2"] == pytest.approx(without_b, abs=1e-3)


@pytest.mark.slow
def test_a_saved_model_scores_as_it_did_in_the_job_after_selection(trial, tmp_path):
    x, y = example("multiclass")
    config = federation(x, y, (3, 3, 3), train=320, select={"keep": 7})
    run = trial.run(config, out=tmp_path, report=False)
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"]
    assert outputs(trial.predict(config, model=tmp_path))[320:] == pytest.approx(outputs(run.predictions), abs=1e-9)


def test_no_client_sees_coefficients_that_one_rows_label_dominates(trial, tmp_path):
    x, y = example("regression")
    y[7] = 1e4
    run = trial.run(federation(x, y, (4, 5), train=320), out=tmp_path, report=False)
    assert run.parties["a"]["linear"]["coefficients"] is None
    assert "nearly all of the label's variance" in run.summary["notes"][-1]


def test_no_mix_of_the_columns_whose_coefficients_are_opened_singles_out_a_row():
    x = np.random.default_rng(0).normal(size=(300, 6))
    x[:, 1], x[9, 4] = x[:, 0] + (np.arange(300) == 5), 1e4
    withheld = Whitening.fit(x, l2=1, at_server=True).scarcity > 0
    assert (withheld[:2].sum(), withheld[2:].tolist()) == (1, [False, False, True, False])


def test_no_client_sees_coefficients_that_are_about_a_class_of_four_rows(trial, tmp_path):
    x, y = example("binary")[0], np.zeros(400, int)
    y[[3, 50, 90, 200, 399]] = 1
    config = federation(x, y, (2, 3, 4), train=320)
    config["clients"]["a"]["policy"] = {"publish": True}
    run = trial.run(config, out=tmp_path, report=False)
    assert [run.parties[party]["linear"]["coefficients"] for party in "ab"] == [None, None]
    assert not run.summary["published"] and "have one of the classes" in run.summary["notes"][-1]


def test_the_coefficient_of_a_column_about_one_row_is_not_opened(trial, tmp_path):
    x, y = example("regression")
    x[:, 0] = np.arange(400) == 7
    config = federation(x, y, (3, 3, 3), train=320)
    ward = np.where(np.arange(400) == 9, "rare", np.array(["east", "west"])[np.arange(400) % 2])
    config["clients"]["a"]["data"] = config["clients"]["a"]["data"].sort("id").with_columns(ward=ward)
    run = trial.run(config, out=tmp_path, record=True, report=False)

    for party, hidden in ("server", ["x0"]), ("a", ["ward=east", "ward=rare", "ward=west"]):
        assert [name for name, value in run.parties[party]["linear"]["coefficients"].items() if value is None] == hidden
        opened = next(m for m in run.received(party, "_engine") if m.what == "coefficients" and m.shape[0] > 1)
        assert np.count_nonzero(np.frombuffer(opened.values)[: 3 if party == "server" else 6] == 0) == len(hidden)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_validation_metrics_are_those_of_the_scores(trial, tmp_path, task):
    x, y = example(task, rows=900)
    run = trial.run(federation(x, y, (5, 4), train=300, validation=500), out=tmp_path, report=False)
    scores, truth = pooled(task, x, y, 300, own=5)[:500], y[300:800]
    decided = scores.argmax(axis=1) if task == "multiclass" else scores.squeeze() > 0.5
    assert {key: run.summary["validation"][key] for key in ("accuracy", "f1", "auc")} == pytest.approx(
        {
            "accuracy": accuracy_score(truth.ravel(), decided.ravel()),
            "f1": f1_score(truth, decided, average="binary" if task == "binary" else "macro"),
            "auc": roc_auc_score(truth, scores.squeeze(), multi_class="ovr"),
        },
        abs=1e-3,
    )
    assert {entry["what"]: entry["values"] for entry in run.summary["opened"]}["scores"] == 100 * scores.shape[1]


@pytest.mark.slow
@pytest.mark.parametrize("wholly", [True, False])
def test_classes_that_separate_are_reported(trial, tmp_path, wholly):
    x, y = example("binary")
    x[:, 5] = y + np.random.default_rng(0).uniform(-0.4, 0.4, 400) if wholly else y * (np.arange(400) % 4 == 0)
    config = federation(x, y, (4, 5), train=320)
    found = trial.run(config, out=tmp_path / "free", settings={"linear.l2": 0}, report=False).summary["linear"]
    assert (found["converged"], found["separated"]) == (False, True)
    assert found["iterations"] < 25


def fitted(task, x, y, widths, train, **settings):
    fit, _, margins = problem("linear", task, standardised(x, train), y, widths, train=train, settings=settings).plain()
    scores = {"regression": margins, "multiclass": softmax(margins, axis=1)}.get(task, expit(margins))
    return fit.summaries["server"], scores


@pytest.mark.parametrize("seed", range(12))
def test_awkward_tables_reach_the_optimum(seed):
    """Heavy tails, rare classes, a column that two parties hold, few values, and more unknowns than are inverted."""
    random = np.random.default_rng(seed)
    task = ["binary", "multiclass", "multilabel", "regression"][seed % 4]
    rows, columns = [(3000, 6), (500, 12), (300, 140)][seed // 4]
    x = random.standard_t(2 + seed % 3 * 3, (rows + 100, columns))
    x[:, 1], x[:, -1] = random.random(rows + 100) < 0.3, x[:, 0]
    signal = np.tanh(x) @ random.normal(size=(columns, 3)) * 3 / columns**0.5 + random.gumbel(size=(rows + 100, 3))
    y = {"binary": signal[:, 0] > 4, "multiclass": signal.argmax(axis=1), "multilabel": signal > 1}.get(task)
    y, l2 = signal[:, 0] if y is None else y.astype(int), [1, 0.1, 10][seed % 3]
    summary, scores = fitted(task, x, y, (columns // 2, columns // 2), rows, l2=l2)
    assert (summary["converged"], summary["separated"]) == (True, False)
    assert scores == pytest.approx(pooled(task, x, y, rows, l2), abs=1e-3 if columns > 100 else 1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_without_a_penalty_a_column_that_two_parties_hold_is_no_separation(task):
    x, y = example(task)
    summary, scores = fitted(task, np.c_[x, x[:, 0]], y, (5, 5), 320, l2=0)
    assert (summary["converged"], summary["separated"]) == (True, False)
    assert scores == pytest.approx(pooled(task, x, y, 320, 1e-9), abs=1e-4)


def test_a_fit_that_is_cut_short_says_so(trial, tmp_path):
    config = federation(*example("binary"), (4, 5), train=320, linear={"max_iterations": 3})
    summary = trial.run(config, out=tmp_path, report=False).summary
    assert (summary["linear"]["iterations"], summary["linear"]["converged"]) == (3, False)


@pytest.mark.slow
def test_noised_labels_go_through_selection_and_training(trial, tmp_path):
    x, y = example("multiclass", rows=2000)
    config = federation(x, y, (3, 3, 3), train=1600, select={}, privacy={"label_epsilon": 2.0})
    summary = trial.run(config, out=tmp_path, report=False).summary
    assert summary["linear"]["converged"]
    assert summary["test"]["accuracy"] > np.mean(pooled("multiclass", x, y, 1600).argmax(axis=1) == y[1600:]) - 0.1
