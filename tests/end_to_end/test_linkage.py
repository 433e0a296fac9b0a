"""Whole jobs between parties that share no ID."""

import numpy as np
import polars as pl
import pytest

from benchmarks.register import LINK, extract, people
from colonnade.checks.tables import check_tables
from colonnade.splitting import split_table
from colonnade_common.config.table import TableSettings
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import load_config
from colonnade_server.jobs.requests import check_plan


@pytest.fixture(scope="module")
def tables():
    """The label is the sum of the clients' columns, so a score shows whose rows were taken. IDs coincide by chance."""
    a, b = np.random.default_rng(0).normal(size=(2, 500))
    register = people(500).with_columns(a=a, b=b, y=a + b)
    return {
        column: extract(register, rows, rows).select(*LINK, column, "person").with_row_index("id")
        for column, rows in {"y": 400, "a": 455, "b": 433}.items()
    }


def site(table):
    return {"data": table.drop("person"), "predict_data": table.drop("person"), "id": "id", "link": LINK}


@pytest.fixture(scope="module")
def config(tables):
    return {
        "job": {"model": "linear", "seed": 0, "baseline": False},
        "linear": {"l2": 0},
        "server": site(tables["y"]) | {"label": "y"},
        "clients": {"lab": site(tables["a"]), "bank": site(tables["b"]) | {"id_match": "loose"}},
    }


@pytest.fixture(scope="module")
def run(trial, config, tmp_path_factory):
    return trial.run(config, out=tmp_path_factory.mktemp("linked"))


def test_training_joins_each_persons_own_rows_and_reports_the_links(run, tables):
    for name, column in ("lab", "a"), ("bank", "b"):
        shared, found = len(set(tables["y"]["person"]) & set(tables[column]["person"])), run.summary["linkage"][name]
        assert 0.97 * shared <= found["linked"] <= shared and found["expected_false"] < 3
    assert run.summary["test"]["r2"] > 0.999
    assert run.summary["columns"]["lab"]["table"] == 1
    assert "Left out as ambiguous" in (run.folder / "server" / "report.html").read_text()


def test_scoring_takes_the_right_rows_even_from_tables_of_one(trial, config, run, tables):
    scores = trial.predict(config, model=run)
    ok = scores["status"] == "ok"
    assert ok.sum() >= 0.98 * run.summary["rows"]["aligned"]
    assert scores.filter(ok)["prediction"].to_numpy() == pytest.approx(tables["y"].filter(ok)["y"].to_numpy(), abs=0.01)
    person = tables["y"].filter(ok)["person"][0]
    y, a, b = (site(table.filter(person=person)) for table in tables.values())
    alone = trial.predict(config | {"server": y | {"label": "y"}, "clients": {"lab": a, "bank": b}}, model=run)
    assert alone["prediction"][0] == pytest.approx(y["data"]["y"][0], abs=0.01)


def test_a_linked_model_never_scores_by_the_parties_own_ids(trial, config, run):
    with pytest.raises(ConfigError, match=r"matches people by the fields birth_date.* now by ID"):
        trial.predict(config | {"server": config["server"] | {"link": {}}}, model=run)


@pytest.mark.slow
def test_describe_and_a_shown_cohort_find_the_same_people(trial, config, run, tmp_path):
    assert trial.describe(config, out=tmp_path / "described").summary["linkage"] == run.summary["linkage"]
    settings = {"study.show_cohort": True, "clients.bank.optional": True, "linear.missing": "mean"}
    shown = trial.run(config, out=tmp_path / "shown", settings=settings, report=False).summary
    assert shown["rows"]["aligned"] == run.summary["linkage"]["lab"]["linked"]
    assert shown["optional"]["ok"]["test"]["r2"] > 0.99


def test_split_shares_the_fields_and_no_id_and_check_describes_them(tmp_path):
    table = people(200).with_columns(x=pl.col("person") % 7, ill=pl.col("person") % 2).drop("person")
    table.with_columns(postcode=pl.when(pl.col("ill") == 1).then("postcode")).write_csv(tmp_path / "people.csv")
    made = split_table(tmp_path / "people.csv", tmp_path, labels=["ill"], settings=TableSettings(link=LINK))
    server, client = (pl.read_csv(tmp_path / f"{name}.csv") for name in ("server", "client1"))
    assert not set(server["id"]) & set(client["id"])
    assert set(server.select(*LINK).rows()) == set(client.select(*LINK).rows())
    said = "\n".join(map(str, check_tables(load_config(made.config), "client1")))
    assert "postcode: 50.0% have it" in said and "tell 200 of 200 IDs from all others" in said
    with pytest.raises(ConfigError, match="linking by fields needs a sealed job"):
        check_plan(load_config(made.config, {"job.protection": "open"}))


def test_split_gives_each_persons_events_one_id_at_a_client(tmp_path):
    table = people(60).with_columns(ill=pl.col("person") % 2, seen=pl.date(2021, 1, 1))
    visits = pl.concat(
        table.with_columns(taken=pl.date(2020, month, 1), x=pl.col("person") % 7 + month) for month in (1, 2)
    )
    visits.select("person", *LINK, "ill", "seen", "taken", "x").write_csv(path := tmp_path / "visits.csv")
    settings = TableSettings(id="person", link=LINK)
    split_table(path, tmp_path, labels=["ill"], when="taken", as_of="seen", clients=1, settings=settings)
    client = pl.read_csv(tmp_path / "client1.csv")
    assert (len(client), client["person"].n_unique(), client.n_unique(["person", *LINK])) == (120, 60, 60)
