import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from colonnade import ColonnadeError
from colonnade_common.jobs.features import check_scoring
from colonnade_common.jobs.request import Request
from colonnade_common.storage.ledger import Ledger
from support import QUICK, federation, synthetic_tables


def expected(rows):
    bad, scores = rows["bad"].to_numpy(), rows["score"].to_numpy()
    return {
        "auc": metrics.roc_auc_score(bad, scores),
        "accuracy": metrics.accuracy_score(bad, scores > 0.3),
        "f1": metrics.f1_score(bad, scores > 0.3),
        "sensitivity": metrics.recall_score(bad, scores > 0.3),
        "specificity": metrics.recall_score(bad, scores > 0.3, pos_label=0),
        "brier": metrics.brier_score_loss(bad, scores),
        "flagged": (scores > 0.3).mean(),
        "predicted": scores.mean(),
        "observed": bad.mean(),
    }


def check(found, rows):
    assert {key: found[key] for key in expected(rows)} == pytest.approx(expected(rows), abs=0.002)


@pytest.fixture
def pooled(lender, scores):
    return lender.new.join(scores, on="id")


def test_each_month_is_judged_as_by_scikit_learn_and_no_score_is_opened(lender, scorecard, pooled, trial, tmp_path):
    run = trial.evaluate(lender.config(), model=scorecard, out=tmp_path, by="opened")
    check(run.summary["test"], pooled)
    assert [own["group"] for own in run.summary["groups"]] == ["2024-01", "2024-02", "2024-03"]
    for month, own in enumerate(run.summary["groups"], 1):
        check(own["metrics"], pooled.filter(pl.col("opened").dt.month() == month))
    assert {(own["to"], own["what"]) for own in run.summary["opened"]} == {("server", "metrics"), ("server", "curves")}
    assert len(pl.read_csv(tmp_path / "server" / "groups.csv")) == 4 and "2024-02" in run.report.read_text()
    assert "not told which are shared" in (tmp_path / "bureau" / "report.html").read_text()


def test_a_partners_audit_column_divides_the_figures_and_small_cells_go(lender, scorecard, pooled, trial, tmp_path):
    unpublished = {"clients.bureau.policy.publish": False}
    summary = trial.evaluate(
        lender.config(), model=scorecard, out=tmp_path, by="bureau.sex", settings=unpublished
    ).summary
    groups, known = {own["group"]: own for own in summary["groups"]}, pooled.filter("known")
    assert {name: own["rows"] for name, own in groups.items()} == {
        **dict(known["sex"].value_counts().rows()),
        "(other)": len(pooled) - len(known),
    }
    check(groups["f"]["metrics"], known.filter(sex="f"))
    check(groups["(other)"]["metrics"], pooled.filter(~pl.col("known")))
    # Few of x default. The others would give their number, since the server knows it of those whom the bureau lacks.
    assert groups["x"]["metrics"].keys() == groups["m"]["metrics"].keys() == {"flagged", "predicted"}
    assert '"x"' in summary["notes"][-1]


@pytest.mark.slow
def test_the_servers_groups_meet_the_largest_rare_rows_in_each_class(lender, scorecard, pooled, trial, tmp_path):
    bad = pl.col("bad") == 1
    band = (
        pl.when(pl.int_range(pl.len()).over("bad") < pl.when(bad).then(15).otherwise(60))
        .then(pl.lit("safe"))
        .otherwise(pl.col("home").replace("boat", "own"))
    )
    config, settings = lender.config(), {"clients.bureau.policy.rare_rows": 20}
    config["server"]["predict_data"] = config["server"]["predict_data"].with_columns(band=band)
    summary = trial.evaluate(config, model=scorecard, out=tmp_path, by="band", settings=settings).summary
    groups, rows = {own["group"]: own["metrics"] for own in summary["groups"]}, pooled.with_columns(band=band)
    for name in "own", "rent":
        check(groups[name], rows.filter(band=name))
    for name in "safe", "parents":
        wanted = expected(rows.filter(band=name))
        assert groups[name] == pytest.approx({key: wanted[key] for key in ("flagged", "predicted")}, abs=0.002)


@pytest.mark.parametrize("by", ["home", "bureau.sex"])
def test_a_group_of_few_people_is_suppressed_with_the_next_smallest(lender, scorecard, trial, tmp_path, by):
    new = lender.new.filter("known").with_columns(sex=pl.col("home").replace("boat", "x"))
    config = lender.config(new)
    # The site has enough such people to name them, and the cohort has not.
    others = new.filter(sex="own")[:30].with_columns(pl.col("id") + "b", sex=pl.lit("x"))
    config["clients"]["bureau"] = lender.config(pl.concat([new, others]))["clients"]["bureau"]
    summary = trial.evaluate(config, model=scorecard, out=tmp_path, by=by).summary
    assert 0 < len(new.filter(home="boat")) < 10
    assert [own["group"] for own in summary["groups"]] == ["own", "rent"]
    assert "Left out" in str(summary["notes"]) and '"parents"' in summary["notes"][-1]


@pytest.mark.slow
@pytest.mark.parametrize(("model", "task"), [("linear", "regression"), ("trees", "multiclass"), ("splitnn", "binary")])
def test_every_model_and_task_can_be_judged_by_the_servers_column(trial, tmp_path, model, task):
    tables = synthetic_tables(task, rows=400)
    file = federation(tables, tmp_path)
    run = trial.run(file, out=tmp_path / "run", settings=QUICK[model], report=False)
    pooled = tables["server"].hstack(trial.predict(file, model=run).drop("id"))
    summary = trial.evaluate(file, model=run, out=tmp_path / "new", by="x0 > 0").summary
    for own, rows in zip(
        summary["groups"], (pooled.filter((pl.col("x0") > 0) == side) for side in (False, True)), strict=True
    ):
        if task == "regression":
            assert own["metrics"]["r2"] == pytest.approx(metrics.r2_score(rows["y"], rows["prediction"]), abs=0.002)
        else:
            assert own["metrics"]["accuracy"] == pytest.approx(
                np.mean(rows["y"].cast(str).to_numpy() == rows["prediction"].cast(str).to_numpy())
            )
    if task != "binary":
        with pytest.raises(ColonnadeError, match="--by a client's column needs two classes"):
            trial.evaluate(file, model=run, out=tmp_path / "refused", by="lab.x2 > 0")


@pytest.mark.parametrize(
    ("change", "by", "settings", "words"),
    [
        ({"bad": pl.col("bad").replace_strict({0: "paid", 1: "1"})}, None, {}, 'has "paid"'),
        ({}, "nothing", {}, '"nothing" is not among the columns'),
        ({}, "id", {}, '"id" is not among the columns'),
        ({}, "income", {}, "more than 60 values"),
        ({}, "bureau.trade", {"clients.bureau.policy.publish": False}, "publish = true"),
        ({}, "bureau.sex", {"clients.bureau.exclude": ["sex"]}, "is not among the columns"),
    ],
)
def test_bad_input_is_refused(lender, scorecard, trial, tmp_path, change, by, settings, words):
    with pytest.raises(ColonnadeError, match=words):
        trial.evaluate(
            lender.config(lender.new.with_columns(**change)), model=scorecard, out=tmp_path, by=by, settings=settings
        )


def test_an_open_model_is_refused_in_plain_words():
    with pytest.raises(ColonnadeError, match=r"^evaluate needs a sealed job"):
        check_scoring(Request(kind="evaluate", model="splitnn", protection="open", judged="0" * 32), helped=True)


def test_a_site_that_withdrew_from_training_is_not_asked_to_approve(lender, scorecard, trial, tmp_path):
    (tmp_path / "bureau").mkdir()
    ledger, job = Ledger(tmp_path / "bureau" / "ledger.jsonl"), scorecard.summary["job"]
    ledger.append("offer", job=job, study="bad", series=job, decision="accepted")
    ledger.append("withdrawn", study="bad", by="olga")
    with pytest.raises(ColonnadeError, match="which trained this model"):
        trial.evaluate(
            lender.config(), model=scorecard, out=tmp_path, settings={"clients.bureau.policy.approve": "ask"}
        )
    assert not list(ledger.entries("proposed"))
