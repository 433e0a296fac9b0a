"""Several of the server's rows for one person."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.features import check_scoring
from colonnade_common.jobs.request import Request
from colonnade_server.jobs.requests import check_plan
from colonnade_server.labels.units import units_of


def loans(seed=0):
    random = np.random.default_rng(seed)
    people = random.permutation(np.repeat(np.arange(200), [5, *random.integers(1, 4, 199)]))
    # Most people bank at one branch, and a few at two.
    branches = (people // 4 + (random.random(len(people)) < 0.02)).tolist()
    return {"id": [f"c{person}" for person in people], "bad": random.integers(2, size=len(people)), "at": branches}


def test_the_refusal_of_repeated_ids_names_keep_which_keeps_every_row(server_table):
    with pytest.raises(DataError, match='duplicates = "keep"'):
        server_table(loans())
    table = server_table(loans(), duplicates="keep")
    assert table.ids.to_list() == loans()["id"]
    assert table.notes == [f"Kept all {len(table.ids)} rows of 200 IDs. One ID has up to 5."]
    assert table.repeats == table.sample(table.rows[:100], split_seed=0).without_test().repeats == 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("group", [None, "at"])
def test_the_rows_of_an_id_and_of_a_group_stay_together_in_the_split_and_in_folds(server_table, seed, group):
    columns, job = loans(seed), {"group": group, "test_fraction": 0.2, "validation_fraction": 0.1, "folds": 3}
    table = server_table(columns, job, duplicates="keep")
    whole = table.sample(table.rows, split_seed=seed)
    assert whole.parts.test.mean() == pytest.approx(0.2, abs=0.08)
    for sample in whole, *table.folds(table.rows, among=~whole.parts.test, split_seed=seed):
        for name in filter(None, ["id", group]):
            sides = [set(np.array(columns[name])[rows]) for rows in sample.rows]
            assert sides[2] and sum(map(len, sides)) == len(set.union(*sides))


def test_only_what_an_id_or_a_group_ties_is_one_unit():
    units, _ = units_of(pl.Series(list("aabbcde")), pl.Series(["1", "2", "2", None, "1", None, "3"]))
    assert len(set(units[:5])) == 1 and sorted(set(units)) == [0, 1, 2]


def test_a_split_column_that_divides_an_id_is_refused(server_table):
    columns = {"id": list("aabb"), "y": [0, 1, 0, 1], "part": ["train", "Train", "train", "test"]}
    with pytest.raises(DataError, match='divides the rows of 1 ID, such as "b"'):
        server_table(columns, {"split_column": "part"}, duplicates="keep")


def test_keep_is_refused_at_a_client_and_in_an_open_job():
    with pytest.raises(ValidationError, match="for the server alone"):
        Federation.model_validate({"clients": {"lab": {"duplicates": "keep"}}})
    server = {"data": "loans.csv", "id": "id", "label": "bad", "duplicates": "keep"}
    with pytest.raises(ConfigError, match='duplicates = "keep" needs a sealed job'):
        check_plan(Federation.model_validate({"job": {"protection": "open"}, "server": server, "clients": {"a": {}}}))
    with pytest.raises(ConfigError, match='duplicates = "keep" needs a sealed job'):
        check_scoring(Request(kind="predict", model="splitnn", protection="open"), helped=True, repeats=True)


def test_a_jobs_files_say_which_row_of_an_id_is_meant(trial, tmp_path):
    table = pl.DataFrame(loans())
    lab = {"data": table.unique("id", maintain_order=True).select("id", "at"), "id": "id"}
    server = {"data": table.drop("at"), "id": "id", "label": "bad", "duplicates": "keep"}
    job = {"model": "linear", "folds": 2, "test_fraction": 0.2}
    run = trial.run({"job": job, "linear": {"tolerance": 0.5}, "server": server, "clients": {"lab": lab}}, out=tmp_path)
    tested, folds = (pl.read_csv(tmp_path / "server" / name) for name in ("predictions.csv", "folds.csv"))
    assert sorted([*tested["table_row"], *folds["table_row"]]) == list(range(1, len(table) + 1))
    assert tested.select("id", "label").rows() == table[tested["table_row"] - 1].select("id", "bad").rows()
    assert run.summary["coverage"]["clients"]["lab"] == {"held": 200, "rate": 1, "optional": False}
    assert "treat the rows of one ID as independent" in run.report.read_text()
