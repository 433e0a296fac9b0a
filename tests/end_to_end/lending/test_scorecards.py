import csv
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import rankdata

from colonnade import ColonnadeError
from colonnade_common.storage.folders import scoring_summary


def points_by_hand(lines, person):
    """As a validator would add them, from scorecard.csv alone."""
    total = int(lines[0]["points"])
    for column in {line["column"] for line in lines[1:] if person["known"] or line["party"] == "server"} | {"(absent)"}:
        own, cell = [line for line in lines if line["column"] == column], person[column]
        if cell is None:
            [line] = (line for line in own if line["missing"] == "true")
        elif own[0]["levels"]:
            levels = {level: line for line in own for level in json.loads(line["levels"] or "[]")}
            line = levels.get(cell) or levels["(other)"]
        else:
            [line] = (line for line in own if line["above"] and is_between(line["above"], cell, line["up_to"]))
        total += int(line["points"])
    return total


def is_between(low, cell, high):
    def number(value):
        is_date = not isinstance(value, int | float) and str(value).count("-") == 2
        return pd.Timestamp(value).timestamp() if is_date else float(str(value).lstrip("'"))

    return number(low) < number(cell) <= number(high)


def test_points_added_by_hand_from_the_card_are_those_of_predict(lender, scorecard, scores):
    with (scorecard.folder / "server" / "scorecard.csv").open() as file:
        lines = list(csv.DictReader(file))
    people = lender.new.with_columns(
        pl.when("known").then(pl.col("late", "usage", "trade")), (~pl.col("known")).cast(int).alias("(absent)")
    )
    assert scores["points"].to_list() == [points_by_hand(lines, person) for person in people.iter_rows(named=True)]
    odds = (1 - scores["score"]) / scores["score"]
    assert odds.to_numpy() == pytest.approx(50 * 2 ** ((scores["points"].to_numpy() - 600) / 20), rel=1e-5)
    assert {line["column"] for line in lines}.isdisjoint({"sex"}) and "boat" not in str(lines)
    page = scorecard.report.read_text()
    assert "The scorecard" in page and "Deciles of the score" in page and "Gini" in page


def test_people_without_a_record_are_scored_at_their_own_bad_rate(lender, scorecard, trial):
    scored = trial.predict(lender.config(lender.old), model=scorecard).hstack(lender.old.select("bad"))
    for _, rows in scored.group_by("status"):
        assert rows["score"].mean() == pytest.approx(rows["bad"].mean(), abs=0.02)
    card = scorecard.summary["published"]["bureau"]["card"]
    assert (
        sum(line["rows"] for line in card["usage"]) == card["(absent)"][0]["rows"] < scorecard.summary["rows"]["train"]
    )


def test_a_site_that_does_not_publish_keeps_its_lines(lender, scorecard, trial, tmp_path):
    run = trial.run(lender.config(baseline=False), out=tmp_path, settings={"clients.bureau.policy.publish": False})
    assert set(pl.read_csv(tmp_path / "server" / "scorecard.csv")["party"]) == {None, "server"}
    assert "usage" not in json.dumps(run.summary) + run.report.read_text()
    own, whole = (
        pl.read_csv(folder / "scorecard.csv") for folder in (tmp_path / "bureau", scorecard.folder / "server")
    )
    assert own["points"].to_list() == whole.filter(party="bureau")["points"].to_list()


def test_the_deciles_and_gini_are_those_of_the_test_scores(scorecard):
    summary, test = scorecard.summary, scorecard.predictions
    scores, bad = test["score"].to_numpy(), test["label"].cast(int).to_numpy()
    reached = np.cumsum([[step["rows"], step["positives"]] for step in summary["deciles"]], axis=0)
    # People with equal points stay together, so a tenth can hold more than its share.
    assert len(reached) == 10 and np.median(np.abs(reached[:, 0] - 50 * np.arange(1, 11))) < 10
    assert reached.tolist() == [[(own := scores > step["above"]).sum(), bad[own].sum()] for step in summary["deciles"]]
    assert summary["test"]["gini"] == pytest.approx(2 * summary["test"]["auc"] - 1)


@pytest.mark.slow
def test_what_a_partner_adds_has_delongs_paired_interval(lender, trial, tmp_path):
    config = lender.config(model="linear", contributions=True)
    bureau = config["clients"]["bureau"]
    config["clients"]["shop"] = {"data": lender.old.select("id", "sex"), "id": "id"}
    run = trial.run(config, out=tmp_path / "both")
    config["clients"] = {"bureau": bureau}
    others = {"shop": trial.run(config, out=tmp_path / "one", report=False).predictions}
    nobody = bureau | {"predict_data": bureau["predict_data"]}
    old = config | {
        "server": config["server"] | {"predict_data": config["server"]["data"]},
        "clients": {"bureau": nobody},
    }
    config["clients"] = {
        "bureau": bureau | {"data": lender.old.select("id", "trade"), "optional": False, "audit_only": []}
    }
    old["clients"]["bureau"] = config["clients"]["bureau"]
    alone = trial.run(config, out=tmp_path / "alone", report=False)
    others["together"] = run.predictions.select("id").join(trial.predict(old, model=alone, fallback=True), on="id")

    def placements(frame):
        scores = run.predictions.select("id").join(frame, on="id", maintain_order="left")["score"].to_numpy()
        bad, ranks = run.predictions["label"].cast(int).to_numpy() == 1, rankdata(scores)
        return [(ranks[side] - rankdata(scores[side])) / (~side).sum() for side in (bad, ~bad)]

    added = run.summary["added"]
    for name, found in {"shop": added["by_client"]["shop"], "together": added["together"]}.items():
        gaps = [new - old for new, old in zip(placements(run.predictions), placements(others[name]), strict=True)]
        error = np.sqrt(sum(own.var(ddof=1) / len(own) for own in gaps))
        assert found["auc"] == pytest.approx(gaps[0].mean(), abs=0.001)
        assert np.ptp(found["interval"]) / 2 == pytest.approx(1.96 * error, rel=0.03, abs=0.0005)
    assert np.ptp(added["by_client"]["shop"]["interval"]) < np.ptp(run.summary["intervals"]["auc"]) / 4
    assert "allows for both models" in run.report.read_text()


def test_information_values_are_those_of_pandas_on_the_same_bins(lender, trial, tmp_path):
    run = trial.describe(lender.config(), out=tmp_path, settings={"clients.bureau.edges": {"usage": [0.2, 0.5]}})
    found = run.summary["information_value"]["server"] | run.summary["information_value"]["bureau"]
    pooled = pd.DataFrame(lender.old.with_columns(pl.when("known").then(pl.col("late", "usage", "trade"))).to_dict())
    assert set(found) == {"income", "home", "late", "usage", "trade"} and found["usage"]["edges"] == [0.2, 0.5]
    for name, own in found.items():
        cells = pooled[name].replace("boat", "own") if name == "home" else pooled[name]  # under ten live on one
        bins = pd.cut(cells.astype(float), [-np.inf, *own["edges"], np.inf]) if "edges" in own else cells
        shares = pd.crosstab(bins.astype(object).fillna("missing").astype(str), pooled["bad"], normalize="columns")
        assert own["value"] == pytest.approx(((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum(), rel=0.01)
    assert "Information" in (tmp_path / "server" / "table1.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["scorecard", "linear", "trees"])
def test_adverse_reasons_only_raise_the_score_and_name_a_missing_record(lender, scorecard, trial, tmp_path, model):
    config = lender.config(lender.new[:150], model=model, baseline=False) | {"trees": {"rounds": 8, "depth": 3}}
    run = scorecard if model == "scorecard" else trial.run(config, out=tmp_path, report=False)
    found = trial.predict(config, model=run, reasons=3, adverse=True)
    assert set(pl.concat(found.select("^reason_._effect$"))) == {"raised", None}
    given = found.select("status", named=pl.concat_list("^reason_.$"))
    absent, held = (given.filter(status=status)["named"].list for status in ("partial", "ok"))
    assert absent.contains("No record at bureau").mean() > 0.8 and not absent.contains("bureau").any()
    assert held.contains("bureau").any() and not held.contains("No record at bureau").any()


def test_a_partners_drift_shows_in_the_servers_summary(lender, scorecard, trial, tmp_path):
    def summary(new, name):
        trial.predict(lender.config(new), model=scorecard, out=tmp_path / name)
        return json.loads(scoring_summary(tmp_path / name).read_bytes())

    same = summary(lender.new, "same.csv")
    assert same["score_stability"] < 0.05 and not same["shifted_clients"] and "shifted" not in str(same["notes"])
    moved = summary(lender.new.with_columns(pl.col("usage").sqrt(), late=pl.col("late").clip(1)), "moved.csv")
    assert moved["score_stability"] > 0.25 and moved["shifted_clients"] == ["bureau"]
    assert "scores have shifted" in str(moved["notes"]) and "usage" not in json.dumps(moved)


def test_a_sites_constraint_holds_in_a_real_job(lender, trial, tmp_path):
    grid = lender.new.filter("known")[:20].drop("usage").join(pl.DataFrame({"usage": np.arange(20) / 20}), how="cross")
    config = lender.config(grid.with_columns(id=pl.int_range(400).cast(str)), model="trees", baseline=False)
    config["clients"]["bureau"] |= {"monotone": {"usage": 1}, "accept_drift": True}
    config["server"]["accept_drift"] = True
    run = trial.run(config, out=tmp_path, settings={"trees": {"rounds": 6, "depth": 4}}, report=False)
    steps = np.diff(trial.predict(config, model=run)["score"].to_numpy().reshape(20, 20))
    assert steps.min() == 0 < steps.max()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"server.label": "income"}, "a scorecard needs two classes"),
        ({"server.prepare": [{"step": "quantile"}]}, "a scorecard cannot be used with prepare"),
        ({"server.monotone": {"home": 1}}, 'monotone names "home", which is no column of numbers'),
        ({"clients.bureau.edges": {"usge": [1]}}, 'edges names "usge"'),
        (
            {"job.model": "trees", "server.monotone": {"income": 1}, "server.prepare": [{"step": "bin"}]},
            "no constraint",
        ),
    ],
)
def test_what_cannot_hold_is_refused(lender, trial, tmp_path, settings, words):
    with pytest.raises(ColonnadeError, match=words):
        trial.run(lender.config(), out=tmp_path, settings={"job.threshold": None, **settings})
