"""Clients with events: each of the server's rows gets what was known before its date, which no client is told."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from colonnade.splitting import split_table
from colonnade_common.config.table import TableSettings
from colonnade_common.errors import ColonnadeError
from colonnade_common.link.transcript import replay
from end_to_end.privacy.test_hidden_join import comparable, is_uniform
from public_tables import liver_study
from support import QUICK, open_job

PEOPLE = 300
COLUMNS = {"level": {"of": "value"}, "tests": {"take": "count", "days": 365}}
EXACT = {"job.model": "linear", "linear.l2": 0, "linear.missing": "mean"}


def days(random, count, first, span):
    return pd.Timestamp(first) + pd.to_timedelta(random.integers(0, span, count), "D")


def tables(seed=0):
    random = np.random.default_rng(seed)
    events = pd.DataFrame({"id": random.integers(0, PEOPLE, 2000), "taken": days(random, 2000, "2019-01-01", 1300)})
    events = events.assign(value=random.normal(size=len(events)))
    cases = pd.DataFrame({"id": events["id"].unique()})
    cases = cases.assign(seen=days(random, len(cases), "2020-01-01", 730), age=random.normal(size=len(cases)))
    risk = summarised(cases, events)["level"].fillna(0) + cases["age"] + random.normal(size=len(cases))
    return cases.assign(ill=(risk > 0).astype(int)), events


def summarised(cases, events):
    events, rows = events.sort_values("taken", kind="stable"), []
    for person, start in zip(cases["id"], cases["seen"].dt.to_period("M").dt.start_time, strict=True):
        own = events[(events["id"].to_numpy() == person) & (events["taken"].to_numpy() < start)]
        rows.append((own["value"].iloc[-1] if len(own) else np.nan, ((start - own["taken"]).dt.days <= 365).sum()))
    return pd.DataFrame(rows, columns=[*COLUMNS], index=cases.index)


def federation(cases, events, **lab):
    return {
        "job": {"seed": 0, "baseline": False},
        "server": {"data": cases, "id": "id", "label": "ill", "as_of": "seen"},
        "clients": {"lab": {"data": events, "id": "id", "when": "taken", "columns": COLUMNS, "seed": 1, **lab}},
    }


def scored(trial, config, run, cases, events, settings=(), **options):
    given = {"server.predict_data": cases, "clients.lab.predict_data": events, **dict(settings)}
    return trial.predict(config, model=run, settings=given, **options)


@pytest.mark.parametrize(
    ("model", "optional"),
    [("splitnn", True), *(pytest.param(*own, marks=pytest.mark.slow) for own in [("trees", False), ("linear", True)])],
)
def test_no_event_on_or_after_a_persons_date_changes_a_score(trial, tmp_path, model, optional):
    cases, events = tables()
    config = federation(cases, events, optional=optional, accept_drift=True)
    run = trial.run(config, out=tmp_path / "run", settings=QUICK[model], report=False)
    first = scored(trial, config, run, cases, events, reasons=1)
    tested = first.join(run.predictions, on="id")
    assert tested["score"].to_list() == pytest.approx(tested["score_right"].to_list(), abs=1e-6) and len(tested) > 50
    assert {"lab", "age"} == set(first["reason_1"].drop_nulls()) - {"No record at lab"}

    earlier = events[events["taken"] < events["id"].map(cases.set_index("id")["seen"])]
    assert earlier["id"].nunique() < len(cases)
    on_the_day = cases[["id"]].assign(taken=cases["seen"], value=3.0)
    # An optional client may even lose every trace of a person.
    second = scored(trial, config, run, cases, pd.concat([earlier, on_the_day[::2] if optional else on_the_day]))
    assert second["score"].to_list() == first["score"].to_list()


@pytest.mark.slow
def test_a_client_sees_the_same_whatever_the_servers_dates(trial, tmp_path):
    cases, events = tables()
    views = []
    for name, dates in {"spread": cases["seen"], "one day": pd.Timestamp("2021-06-15")}.items():
        config = federation(own := cases.assign(seen=dates), events)
        config["study"] = {"years": [2020, 2021], "show_owners": False}
        kept = [{"network.transcripts": tmp_path / name / job} for job in ("train/.transcripts", "score/.transcripts")]
        run = trial.run(config, out=tmp_path / name / "train", settings=QUICK["splitnn"] | kept[0], report=False)
        scored(trial, config, run, own, events, kept[1])
        links = [(own["network.transcripts"], sender) for own in kept for sender in ("server", "helper")]
        views.append([message for folder, sender in links for message in replay(folder, receiver="lab", sender=sender)])
    assert {"Days", "Program", "Split"} <= {message.DESCRIPTOR.name for message in views[0]}
    for pair in zip(*views, strict=True):
        assert pair[0].DESCRIPTOR is pair[1].DESCRIPTOR and pair[0].ByteSize() == pair[1].ByteSize()
        # In scoring, `Matches` and `Split` say who is scored, in orders that are drawn afresh.
        if (kind := pair[0].DESCRIPTOR.name) != "Masked" and not {"shared", "rows"} & set(comparable(pair[0])):
            one, other = ({**comparable(message), "model_job": None} for message in pair)
            assert one == other, kind
    for view in views:
        assert is_uniform(b"".join(m.data for m in view if m.DESCRIPTOR.name == "Masked" and len(m.data) > 64))


@pytest.mark.slow
def test_a_cox_model_on_results_from_before_entry_equals_statsmodels(trial, tmp_path):
    people, results = liver_study()
    people = people[people["id"].isin(results["id"].unique()[:3000])]
    results, tests = results[results["id"].isin(people["id"])], ["hdl", "sbp"]
    config = {
        "job": {"seed": 0, "baseline": False},
        "server": {"data": people[["id", "entered", "age", "male", "futime", "status"]], "id": "id"}
        | {"label": "status", "time": "futime", "as_of": "entered"},
        "clients": {
            "lab": {"data": results, "id": "id", "when": "taken", "every": "quarter"}
            | {"columns": {test: {"of": "value", "where": {"test": test}, "days": 730} for test in tests}}
        },
    }
    run = trial.run(config, out=tmp_path / "run", settings=EXACT, report=False)

    starts = pd.DataFrame({"taken": pd.date_range("2010", "2012-12-31", freq="QS").astype(results["taken"].dtype)})
    table = starts.merge(people, how="cross")
    for test in tests:
        own = results[results["test"] == test].sort_values("taken", kind="stable")
        last = pd.merge_asof(
            table, own, on="taken", by="id", allow_exact_matches=False, tolerance=pd.Timedelta(days=730)
        )
        table[test] = last["value"].fillna(last["value"].mean())
    table = table[table["taken"] == table["entered"].dt.to_period("Q").dt.start_time]
    train = table[~table["id"].isin(run.predictions["id"].cast(int))]
    names = ["age", "male", *tests]
    pooled = sm.PHReg(train["futime"], train[names], train["status"], ties="breslow").fit()
    effects = {name: own for party in run.parties.values() for name, own in party["linear"]["effects"].items()}
    assert [effects[name]["estimate"] for name in names] == pytest.approx(pooled.params, rel=2e-3)
    assert [effects[name]["std_error"] for name in names] == pytest.approx(pooled.bse, rel=2e-3)


def test_each_row_of_a_person_has_its_own_date_and_the_latest_are_tested(trial, tmp_path):
    cases, events = tables()
    cases = pd.concat([cases, cases[:150].assign(seen=cases["seen"][:150].to_numpy()[::-1])], ignore_index=True)
    config = federation(cases, events, columns={"tests": COLUMNS["tests"]}, policy={"approve": "all"})
    config["server"]["duplicates"] = "keep"
    settings = EXACT | {"job.test_from": datetime.date(2021, 7, 1), "job.baseline": True}
    run = trial.run(config, out=tmp_path / "run", settings=settings)
    late = (cases["seen"] >= "2021-07-01").to_numpy()
    assert sorted(run.predictions["table_row"] - 1) == np.flatnonzero(late).tolist()
    columns = sm.add_constant(summarised(cases, events)[["tests"]].assign(age=cases["age"]))
    pooled = sm.Logit(cases["ill"][~late], columns[~late]).fit(disp=0)
    assert scored(trial, config, run, cases, events)["score"].to_list() == pytest.approx(
        pooled.predict(columns).tolist(), abs=1e-4
    )
    today = sm.add_constant(cases[["age"]]).assign(tests=0)[columns.columns]
    undated = scored(trial, config, run, cases.drop(columns="seen"), events)
    assert undated["score"].to_list() == pytest.approx(pooled.predict(today).tolist(), abs=1e-4)


@pytest.mark.slow
def test_table_one_is_of_each_rows_period_and_names_no_category_of_one_person(trial, tmp_path):
    cases, events = tables()
    events["ward"] = np.where(events["id"] == 7, "isolation", np.where(events["id"] % 2, "east", "west"))
    config = federation(
        cases, events, columns=COLUMNS | {"ward": {"of": "ward"}}, policy={"approve": "ask", "max_bits_per_row": 20}
    )
    config["server"]["policy"], config["study"] = {"max_bits_per_row": 20}, {"show_owners": True}
    run = trial.describe(config, out=tmp_path / "run")
    lines = run.parties["lab"]["table_one"]["lab"]
    means = {line["column"]: line["values"][0] for line in lines if line["statistic"] == "mean"}
    assert means == pytest.approx(dict(summarised(cases, events).mean()), abs=5e-3)
    assert "isolation" not in json.dumps(lines)
    approved = (run.folder / "lab" / "ledger.jsonl").read_text()
    assert "each month from 2020 to 2021" in approved and f"The events of {len(cases)} IDs" in approved


@pytest.mark.slow
def test_without_as_of_a_site_needs_a_fixed_day(trial, tmp_path):
    cases, events = tables()
    config = federation(cases.drop(columns="seen"), events, columns={"tests": COLUMNS["tests"]})
    with pytest.raises(ColonnadeError, match="needs a sealed job"):
        trial.run(federation(cases, events), out=tmp_path / "open", settings=open_job("lab"))
    del config["server"]["as_of"]
    with pytest.raises(ColonnadeError, match=r"`as_of` under .* `before`"):
        trial.run(config, out=tmp_path / "refused", settings=EXACT)
    config["clients"]["lab"]["before"] = "2020-06-01"
    run = trial.run(config, out=tmp_path / "run", settings=EXACT, report=False)
    known = summarised(cases.assign(seen=pd.Timestamp("2020-06-01")), events).assign(age=cases["age"]).dropna()
    columns = sm.add_constant(known[["tests", "age"]])
    train = columns[~cases["id"][known.index].isin(run.predictions["id"].cast(int))]
    pooled = sm.Logit(cases["ill"][train.index], train).fit(disp=0)
    scores = scored(trial, config, run, cases, events)["score"].to_numpy()
    np.testing.assert_allclose(scores, pooled.predict(columns).reindex(cases.index), atol=1e-4)


@pytest.mark.slow
def test_events_that_are_linked_by_name_score_as_with_a_common_id(trial, tmp_path):
    cases, events = tables()
    random, roles = np.random.default_rng(0), ["first_name", "last_name", "birth_date", "postcode"]
    names = (["".join(word) for word in random.choice(list("bcdfgiklmnprst"), (PEOPLE, 7))] for _ in range(2))
    fields = [*names, days(random, PEOPLE, "1940-01-01", 20_000), random.permutation(PEOPLE) + 10_000]
    register = pd.DataFrame(dict(zip(roles, fields, strict=True)))
    named, own = cases.join(register, on="id"), events.join(register, on="id")
    own["id"] = "L" + (7 * own["id"] % PEOPLE).astype(str)
    is_latest = own["taken"] == own.groupby("id")["taken"].transform("max")
    own.loc[is_latest & own["id"].duplicated(keep=False), roles[:2]] = None
    linked = federation(named, own, link=(link := {role: role for role in roles}))
    linked["server"]["link"] = link
    scores = []
    for name, config, both in ("id", federation(cases, events), (cases, events)), ("link", linked, (named, own)):
        run = trial.run(config, out=tmp_path / name, settings=QUICK["trees"] | {"job.split_seed": 1}, report=False)
        scores.append(scored(trial, config, run, *both)["score"].to_list())
    assert scores[1] == pytest.approx(scores[0], abs=1e-6) and None not in scores[1]


@pytest.mark.slow
def test_split_deals_snapshots_out_so_that_they_run(trial, tmp_path):
    cases, events = tables()
    events.drop_duplicates(["id", "taken"]).merge(cases).to_csv(path := tmp_path / "visits.csv", index=False)
    split = split_table(path, tmp_path, labels=["ill"], when="taken", as_of="seen", settings=TableSettings(id="id"))
    assert [party.columns for party in split.parties] == [["seen"], ["taken", "value"], ["taken", "age"]]
    run = trial.run(split.config, out=tmp_path / "run", settings=QUICK["linear"], report=False)
    assert run.summary["rows"]["aligned"] == len(cases) and run.summary["test"]["auc"] > 0.75


@pytest.mark.slow
def test_a_long_batch_scores_as_a_short_one_with_a_client_that_has_no_events_beside_one_that_has(trial, tmp_path):
    cases, events = tables()
    config = federation(cases, events, every="year")
    bank = pd.DataFrame({"id": range(3 * PEOPLE), "debt": np.random.default_rng(1).normal(size=3 * PEOPLE)})
    config["clients"]["bank"] = {"data": bank, "predict_data": bank, "id": "id"}
    # So wide a layer leaves room for 256 rows in a block.
    settings = {"job.model": "splitnn", "splitnn.epochs": 1, "splitnn.head": [1024]}
    run = trial.run(config, out=tmp_path / "run", settings=settings, report=False)
    tested = scored(trial, config, run, cases, events).join(run.predictions, on="id")
    assert len(cases) > 256 and len(tested) > 50
    assert tested["score"].to_list() == pytest.approx(tested["score_right"].to_list(), abs=1e-6)
