import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import public_tables as tables
from colonnade import ConfigError, PolicyError, load_run
from colonnade_common.models import SPECS
from public_tables import assert_opens_only, dealt, ids, opened
from support import COLONNADE, QUICK, federation, synthetic_tables


def logistic(**options):
    return LogisticRegression(tol=1e-10, max_iter=10_000, **options)


def scored(table, held_out, model=None, **fitting):
    """The penalty is per deviation: of the training rows at the server, and of its whole table at a client."""
    x = table.drop(columns="y")
    x = (x - x.mean()) / x.std(ddof=0).where(~x.columns.isin(x.columns[::3]), x[~held_out].std(ddof=0))
    return (model or logistic()).fit(x[~held_out], table["y"][~held_out], **fitting).predict_proba(x[held_out])[:, 1]


def reference(truth, scores, threshold=0.5):
    decided, tenths = scores > threshold, pd.DataFrame({"gap": truth - scores}).groupby(np.ceil(scores * 10))
    return {
        "accuracy": metrics.accuracy_score(truth, decided),
        "f1": metrics.f1_score(truth, decided),
        "auc": metrics.roc_auc_score(truth, scores),
        "sensitivity": metrics.recall_score(truth, decided),
        "specificity": metrics.recall_score(truth, decided, pos_label=0),
        "pr_auc": metrics.average_precision_score(truth, scores),
        "ks": ks_2samp(scores[truth == 1], scores[truth == 0]).statistic,
        "brier": metrics.brier_score_loss(truth, scores),
        "calibration_error": tenths["gap"].sum().abs().sum() / len(truth),
        "gini": 2 * metrics.roc_auc_score(truth, scores) - 1,
    }


def folds_of(run, table):
    listed = pd.read_csv(run.folder / "server" / "folds.csv")
    return [np.isin(ids(table), rows["id"]) for _, rows in listed.groupby(["repeat", "fold"])]


def rare(rows=3000):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 6)), columns=list("uvwxzq"))
    return table.assign(y=(table @ np.linspace(1, 0, 6) + random.logistic(size=rows) > 3).astype(int))


def held_out(run, table):
    return np.isin(ids(table), run.predictions["id"])


@pytest.mark.slow
def test_folds_equal_scikit_learn_on_the_pooled_table_and_open_no_score(trial, tmp_path):
    table = tables.smokers()
    run = trial.run(dealt(table, job={"folds": 3, "repeats": 2}), out=tmp_path)
    folds, found = folds_of(run, table), run.summary["cross_validation"]
    assert np.sum(folds[:3], axis=0).tolist() == np.sum(folds[3:], axis=0).tolist() == [1] * len(table)
    assert (folds[0] != folds[3]).any() and np.ptp([table["y"][fold].sum() for fold in folds]) <= 1
    expected = pd.DataFrame([reference(table["y"][fold].to_numpy(), scored(table, fold)) for fold in folds])
    gaps = (pd.DataFrame(found["folds"]).drop(columns="rows") - expected).abs().max(skipna=False)
    # A row at the very edge of a tenth may be counted in the next.
    assert gaps.pop("calibration_error") < 2 / folds[0].sum()
    error = np.sqrt(expected["pr_auc"] * (1 - expected["pr_auc"]) / table["y"][folds[0]].sum()).min()  # Boyd's
    assert gaps.pop("pr_auc") < error / 10 and gaps.max(skipna=False) < 0.002
    assert found["mean"] == pytest.approx(expected.mean().to_dict(), abs=0.002)
    assert found["deviation"] == pytest.approx(expected.std().to_dict(), abs=0.002)

    assert run.summary["rows"]["train"] == len(table) and run.summary["test"] is None
    assert_opens_only(run.summary, SPECS["linear"].opens)
    assert ("server", "scores") not in opened(run.summary)
    counted = {entry["what"]: entry["values"] for entry in run.parties["a"]["opened"] if entry["to"] == "a"}
    assert counted == dict.fromkeys(["coefficients", "withheld figures"], run.parties["a"]["columns"]["used"])
    assert "Cross-validated AUC" in run.report.read_text()


@pytest.mark.slow
def test_fits_share_their_rounds_as_far_as_a_sites_memory_allows_and_no_result_changes(trial, tmp_path):
    config, several = federation(synthetic_tables(), tmp_path), {"job.folds": 3, "job.contributions": True}
    quick = {**QUICK["splitnn"], "splitnn.epochs": 4, "job.test_fraction": 0.2}
    together, apart = (
        trial.run(config, out=tmp_path / str(limit), settings=quick | several | own, report=False).summary
        for limit, own in enumerate([{}, {"clients.lab.policy.max_memory_gb": 0.2}])
    )
    for key in "test", "cross_validation", "contributions", "added":
        assert together[key] == apart[key]
    messages = [
        sum(flow["messages"] for flow in own["wire"]["links"] if (flow["phase"], flow["from"]) == ("train", "lab"))
        for own in (together, apart)
    ]
    assert messages[0] < 0.7 * messages[1]


@pytest.mark.slow
def test_steps_are_fitted_within_each_fold_and_groups_stay_together(trial, tmp_path):
    table = rare(600).assign(family=np.arange(600) // 4)
    table["y"] = (table["v"] + table["z"] + table["u"] > 0).astype(int) ^ (np.arange(600) % 7 == 0)
    config = dealt(table, own=["family"], job={"folds": 3, "group": "family"})
    config["clients"]["a"]["prepare"] = [{"step": "pca", "components": 1}]
    run = trial.run(config, out=tmp_path, report=False)
    for fold, found in zip(folds_of(run, table), run.summary["cross_validation"]["folds"], strict=True):
        assert not set(table["family"][fold]) & set(table["family"][~fold])
        component = make_pipeline(StandardScaler(), PCA(1)).fit(table[~fold][["v", "z"]]).transform(table[["v", "z"]])
        pooled = table.drop(columns=["v", "z", "family"]).assign(component=component)
        assert found["auc"] == pytest.approx(metrics.roc_auc_score(table["y"][fold], scored(pooled, fold)), abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "task"), [("trees", "multiclass"), ("splitnn", "regression")])
def test_every_model_is_cross_validated_beside_its_test_rows(trial, tmp_path, model, task):
    settings = {**QUICK[model], "job.folds": 2, "job.test_fraction": 0.2}
    run = trial.run(federation(synthetic_tables(task), tmp_path), out=tmp_path / "run", settings=settings)
    metric = "r2" if task == "regression" else "auc"
    assert run.summary["cross_validation"]["mean"][metric] == pytest.approx(run.summary["test"][metric], abs=0.25)
    assert not set(pd.read_csv(tmp_path / "run" / "server" / "folds.csv")["id"]) & set(run.predictions["id"])
    assert_opens_only(run.summary, SPECS[model].opens)
    scores = next(entry["values"] for entry in run.summary["opened"] if entry["what"] == "scores")
    assert scores == 60 * (1 if task == "regression" else 3)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [0.2, "f1", "youden", {"sensitivity": 0.9}])
def test_a_threshold_is_chosen_on_validation_rows_and_saved_with_the_model(trial, tmp_path, rule):
    table, parts = rare(), np.array(["train", "validation", "test"])[np.arange(3000) % 3]
    config = dealt(table.assign(part=parts), own=["part"], job={"split_column": "part", "threshold": rule})
    run = trial.run(config, out=tmp_path, report=False)
    scores, later = scored(table, parts != "train"), table["y"][parts != "train"].to_numpy()
    threshold, (false, true, _) = run.summary["threshold"], metrics.roc_curve(later[::2], scores[::2])
    validated = reference(later[::2], scores[::2], threshold)
    if rule == "f1":
        precision, recall, _ = metrics.precision_recall_curve(later[::2], scores[::2])
        assert validated["f1"] > np.max(2 * precision * recall / (precision + recall + 1e-12)) - 0.01
    elif rule == "youden":
        assert validated["sensitivity"] + validated["specificity"] - 1 > np.max(true - false) - 0.01
    elif rule == 0.2:
        assert threshold == rule
    else:
        assert 0.9 <= validated["sensitivity"] < 0.92
    assert run.summary["validation"] == pytest.approx(validated, abs=0.002)
    tested = reference(later[1::2], scores[1::2], threshold)
    for name, (low, high) in run.summary["intervals"].items():
        assert low < run.summary["test"][name] < high
        assert run.summary["test"][name] == pytest.approx(tested[name], abs=max(0.002, (high - low) / 3.92 / 10))
    assert run.summary["intervals"].keys() == run.summary["test"].keys()

    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"]
    predicted = trial.predict(config, model=run)
    assert (predicted["prediction"] == "1").to_list() == (predicted["score"] > threshold).to_list()


@pytest.mark.slow
def test_a_threshold_is_chosen_on_the_folds(trial, tmp_path):
    table = rare(1500)
    run = trial.run(dealt(table, job={"folds": 3, "threshold": {"sensitivity": 0.8}}), out=tmp_path, report=False)
    scores = np.zeros(len(table))
    for fold in folds_of(run, table):
        scores[fold] = scored(table, fold)
    assert 0.8 <= metrics.recall_score(table["y"], scores > run.summary["threshold"]) < 0.82


def test_a_rule_without_held_out_rows_is_refused(trial, tmp_path):
    with pytest.raises(ConfigError, match="set folds or validation_fraction"):
        trial.run(dealt(rare(100), job={"threshold": "f1"}), out=tmp_path)


def test_a_weight_column_equals_scikit_learns_sample_weights(trial, tmp_path):
    table, weights = rare(1000), np.random.default_rng(1).integers(0, 9, 1000)
    run = trial.run(dealt(table.assign(w0=weights), own=["w0"], job={"weight": "w0"}), out=tmp_path, report=False)
    test = held_out(run, table)
    expected = scored(table, test, sample_weight=weights[~test] / weights[~test].mean())
    assert run.predictions.sort("id")["score"].to_numpy() == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["linear", "trees", "splitnn"])
def test_class_weights_move_the_decision_and_leave_the_scores_calibrated(trial, tmp_path, model):
    table = rare()
    own = {"trees": {"rounds": 12, "depth": 2, "bins": 8, "learning_rate": 0.6}, "splitnn": {"epochs": 8, "head": []}}
    settings = {model: {"class_weight": "balanced", **own.get(model, {})}}
    run = trial.run(dealt(table, job={"model": model, "test_fraction": 0.4}, **settings), out=tmp_path, report=False)
    predictions, test = run.predictions.sort("id"), held_out(run, table)
    assert predictions["score"].mean() == pytest.approx(table["y"].mean(), abs=0.025)
    assert run.summary["test"]["sensitivity"] > 0.65
    if model == "linear":
        decided = scored(table, test, logistic(class_weight="balanced")) > 0.5
        assert (predictions["prediction"] == "1").to_list() == decided.tolist()


def test_contributions_retrain_without_each_client(trial, tmp_path):
    table = rare(1500).assign(z=lambda table: table["w"] + table["z"] / 10)
    run = trial.run(dealt(table, job={"contributions": True}), out=tmp_path)
    test = held_out(run, table)
    for name, columns in {"a": ["v", "z"], "b": ["w", "q"]}.items():
        expected = metrics.roc_auc_score(table["y"][test], scored(table.drop(columns=columns), test))
        assert run.summary["contributions"][name]["auc"] == pytest.approx(expected, abs=0.002)
    assert next(entry["values"] for entry in run.summary["opened"] if entry["what"] == "scores") == test.sum()
    assert "Trained without a" in run.report.read_text()


@pytest.mark.slow
def test_try_chooses_by_validation_rows_and_scores_the_test_rows_once(tmp_path):
    file, out = federation(synthetic_tables(), tmp_path), tmp_path / "run"
    command = [*COLONNADE, "run", file, "--out", out, "--set", "job.model=linear", "--try"]
    shown = subprocess.run([*command, "linear.l2=1e5,1"], capture_output=True, text=True, check=True).stdout
    tried, final = [load_run(folder).summary for folder in sorted(out.glob("*=*"))], load_run(out).summary
    assert [summary["test"] for summary in tried] == [None, None]
    assert all(("server", "scores") not in opened(summary) for summary in tried)
    assert tried[0]["validation"]["auc"] < tried[1]["validation"]["auc"]
    assert "By validation AUC, the best is linear.l2 = 1." in shown and "Test AUC" not in shown
    assert tried[0]["rows"]["train"] + tried[0]["rows"]["validation"] == final["rows"]["train"] == 240
    assert "l2 = 1.0" in (out / "server" / "config.toml").read_text()

    for wrong, words in {"linear.l2=1,-1": "l2", "job.seed=1,2": "other rows", "linear.l2": "KEY=A,B,C"}.items():
        refused = subprocess.run([*command, wrong], capture_output=True, text=True, check=False)
        assert (refused.returncode, refused.stdout) == (2, "") and words in refused.stderr


def test_weights_get_round_neither_min_rows_nor_the_rule_for_rare_classes(trial, tmp_path):
    table = rare(600)
    table["w"] = (table.groupby("y").cumcount() < 4).astype(float)
    config = dealt(table, own=["w"], job={"weight": "w", "test_fraction": 0})
    with pytest.raises(PolicyError, match="make them worth 8: its policy's min_rows is 50"):
        trial.run(config, out=tmp_path / "refused")
    for client in config["clients"].values():
        client["policy"] = {"min_rows": 5}
    run = trial.run(config, out=tmp_path / "run", report=False)
    assert [run.parties[name]["linear"]["coefficients"] for name in "ab"] == [None] * 2
