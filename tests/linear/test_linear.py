import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score

from colonnade_common.errors import PolicyError
from selection.pooled import correlated, federation, standardised


def pooled(task, x, y, train, l2=1.0):
    """Return scikit-learn's predictions for the rows after `train`, as rows × outputs."""
    z = standardised(x, train)
    if task == "regression":
        return Ridge(alpha=l2, solver="svd").fit(z[:train], y[:train]).predict(z[train:])[:, None]
    if task == "multilabel":
        return np.hstack([pooled("binary", x, label, train, l2) for label in y.T])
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


@pytest.mark.parametrize(
    ("pair", "task"),
    [("breast", "binary"), ("vehicle_scale", "multiclass"), ("student", "regression"), ("default_credit", "binary")],
)
def test_predictions_equal_pooled_scikit_learn_on_the_pairs(trial, shared_data, tmp_path, pair, task):
    guest, host = (
        pl.read_csv(next((shared_data / "pairs").glob(f"{pair}_hetero_{side}.*")), infer_schema_length=None)
        for side in ("guest", "host")
    )
    table = guest.join(host, on="id").sort("id").sample(fraction=1, shuffle=True, seed=0)
    x, y, train = table.drop("id", "y").to_numpy(), table["y"].to_numpy(), len(table) * 4 // 5
    config = federation(x, y, (guest.width - 2, host.width - 1), train=train, task=task)
    run = trial.run(config, out=tmp_path, report=False)

    assert run.summary["linear"]["converged"]
    assert outputs(run.predictions) == pytest.approx(pooled(task, x, y, train), abs=1e-4)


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
    run = trial.run(federation(x, y, widths, train=320, linear={"l2": l2}), out=tmp_path, report=False)
    assert outputs(run.predictions) == pytest.approx(pooled(task, x, y, 320, l2), abs=1e-4)


@pytest.mark.parametrize(("unit", "origin"), [(1e9, 1e12), (1e-9, 0)])
def test_regression_is_as_exact_in_any_unit(trial, tmp_path, unit, origin):
    x, y = example("regression")
    run = trial.run(federation(x, y * unit + origin, (4, 5), train=320), out=tmp_path, report=False)
    assert (outputs(run.predictions) - origin) / unit == pytest.approx(pooled("regression", x, y, 320), abs=1e-4)


def test_each_party_keeps_its_own_coefficients_and_the_server_sees_what_each_adds(trial, tmp_path):
    x, y = example("regression")
    config = federation(x, y, (3, 3, 3), train=280, validation=40)
    run = trial.run(config, out=tmp_path, settings={"job.baseline": True}, report=False)
    z = standardised(x, 280)
    model = Ridge().fit(z[:280], y[:280])

    for summary, columns in [(run.summary, range(3)), (run.parties["a"], range(3, 6)), (run.parties["b"], range(6, 9))]:
        assert summary["linear"]["coefficients"] == pytest.approx({f"x{j}": model.coef_[j] for j in columns}, abs=1e-5)
    assert run.summary["linear"]["intercept"] == pytest.approx(model.intercept_)
    validation_loss = np.mean((model.predict(z[280:320]) - y[280:320]) ** 2)
    assert run.summary["curve"][-1]["validation_loss"] == pytest.approx(validation_loss, rel=1e-5)
    alone = Ridge().fit(z[:280, :3], y[:280]).score(z[320:, :3], y[320:])
    assert run.summary["baseline"]["r2"] == pytest.approx(alone, abs=1e-5)
    without_b = r2_score(y[320:], model.predict(z[320:] * (np.arange(9) < 6)))
    assert run.summary["without"]["b"]["r2"] == pytest.approx(without_b, abs=1e-5)


def test_a_saved_model_scores_as_it_did_in_the_job_after_selection(trial, tmp_path):
    x, y = example("multiclass")
    config = federation(x, y, (3, 3, 3), train=320, select={"keep": 7})
    run = trial.run(config, out=tmp_path, report=False)
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"]
    assert outputs(trial.predict(config, model=tmp_path))[320:] == pytest.approx(outputs(run.predictions), abs=1e-9)


def test_a_client_wide_enough_to_read_the_labels_needs_the_servers_consent(trial, tmp_path):
    x, y = example("binary", rows=150, columns=22)
    trial.run(federation(x[:, :20], y, (10, 10), train=100), out=tmp_path / "a tenth", report=False)
    config = federation(x, y, (1, 10, 11), train=100)
    with pytest.raises(PolicyError, match=r"and b has 11\..*linear\.accept_label_exposure = true"):
        trial.run(config, out=tmp_path / "refused", report=False)
    run = trial.run(config, out=tmp_path / "accepted", settings={"linear.accept_label_exposure": True}, report=False)
    assert outputs(run.predictions) == pytest.approx(pooled("binary", x, y, 100), abs=1e-4)


def test_a_client_sends_no_more_scores_a_row_than_its_policy_allows(trial, tmp_path):
    config = federation(*example("multiclass"), (4, 5), train=320, policy={"max_width": 2})
    with pytest.raises(PolicyError, match="max_width is 2"):
        trial.run(config, out=tmp_path, report=False)


def test_nothing_as_long_as_the_rows_reaches_a_client_unmasked(trial, tmp_path):
    run = trial.run(federation(*example("binary"), (4, 5), train=320), out=tmp_path, record=True, report=False)
    messages = run.received("a", "server")
    kinds = [type(message).__name__ for message in messages]
    training = kinds[kinds.index("LinearPlan") + 1 : kinds.index("LinearFinish")]
    assert training == ["LinearStep", "MaskedBlock", "ShareBlock"] * run.summary["linear"]["iterations"]
    # Residuals barely change near the optimum, so a mask that came back would leave a small difference.
    masked = np.array([np.frombuffer(m.values.data, np.int64) for m in messages if type(m).__name__ == "MaskedBlock"])
    assert np.abs(np.diff(masked, axis=0).astype(float)).min() > 2**30


def test_a_fit_that_is_cut_short_says_so(trial, tmp_path):
    config = federation(*example("binary"), (4, 5), train=320, linear={"max_iterations": 3})
    summary = trial.run(config, out=tmp_path, report=False).summary
    assert (summary["linear"]["iterations"], summary["linear"]["converged"]) == (3, False)


def test_noised_labels_go_through_selection_and_training(trial, tmp_path):
    x, y = example("multiclass", rows=2000)
    config = federation(x, y, (3, 3, 3), train=1600, select={}, privacy={"label_epsilon": 2.0})
    summary = trial.run(config, out=tmp_path, report=False).summary
    assert summary["linear"]["converged"]
    assert summary["test"]["accuracy"] > np.mean(pooled("multiclass", x, y, 1600).argmax(axis=1) == y[1600:]) - 0.1
