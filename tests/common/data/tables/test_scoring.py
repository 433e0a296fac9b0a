"""A table to be scored is read as training read its own, and refused when it is plainly something else."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from benchmarks.drift import drawn, is_refused
from colonnade.checks.tables import check_tables
from colonnade_common.data.tables import Cleaner, Profile, check_drift
from colonnade_common.errors import DataError
from colonnade_common.federation.schema import Federation
from colonnade_common.storage.state import from_bytes, to_bytes


def people(rows, seed):
    random = np.random.default_rng(seed)
    columns = {
        "weight": random.normal(75, 12, rows).round(1),
        "income": random.lognormal(10, 0.8, rows).round(),
        "z": random.normal(size=rows),
        "flag": random.integers(0, 2, rows),
        "visits": random.poisson(2, rows),
        "year": random.integers(2015, 2024, rows),
        "smoker": random.choice(["Y", "N"], rows),
        "rare": random.choice(["yes", "no"], rows, p=[0.05, 0.95]),
        "town": [f"t{min(rank, 15)}" for rank in random.zipf(1.7, rows)],
        "gaps": np.where(random.random(rows) < 0.4, np.nan, random.normal(size=rows)),
        "seen": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 365, rows), "D"),
    }
    return pd.DataFrame(columns).rename_axis("id")


@pytest.fixture
def score(read):
    """Read `new` by the saved profile of `old`, and check it."""

    def score(old, new, *, accept=False, **settings):
        old, new = (table if isinstance(table, str) else table.to_csv() for table in (old, new))
        trained = read(old, **settings)
        profile = Profile.from_state(from_bytes(to_bytes(Profile.fit(trained).state())))
        columns = Cleaner.fit(trained.features, np.arange(len(trained))).columns
        table = read(new, columns=columns, readings=profile.readings, **settings)
        return table, check_drift(table, profile, section="clients.lab", accept=accept)

    return score


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("id,x\na,13/02/2023\nb,01/02/2023\n", "id,x\nc,01/02/2023\n", datetime(2023, 2, 1)),
        ("id,x\na,02/13/2023\nb,01/02/2023\n", "id,x\nc,01/02/2023\n", datetime(2023, 1, 2)),
        ("id,x\na,02/13/2023\nb,01/02/2023\n", "id,x\nc,2023-01-05\n", datetime(2023, 1, 5)),
        ('id,x\na,"1.234,5"\nb,"2,5"\n', "id,x\nc,1.234\n", 1234),
        ("id;x\na;1,5\nb;2,5\n", "id;x\nc;1,234\n", 1.234),
        ("id;x\na;1,5\nb;2,5\n", "id,x\nc,1.234\n", 1.234),
        ("id,x\na,72 kg\nb,80 kg\n", "id,x\nc,75\n", 75),
        ("id,x\na,1\nb,2\nc,1e20\n", "id,x\nc,1e20\n", None),
        ("id,x\na,01120\nb,80331\n", "id,x\nc,80331\n", "80331"),
        ("id,x\na,1\nb,2\n", "id,x\nc,-999\n", None),
        ("id,x\na,-2000\nb,2000\n", "id,x\nc,-999\n", -999),
        ("id,x\na,2020-01-01\n", "id,x\nc,9999-12-31\n", None),
        ("id,x\na,1901-01-01\n", "id,x\nc,1900-01-01\n", datetime(1900, 1, 1)),
        ("id,x\na,7\nb,12\n", "id,x\nc,007\n", 7),
    ],
)
def test_one_row_is_read_as_training_read_its_column(score, old, new, value):
    assert score(old, new)[0].features["x"].to_list() == [value]


def test_a_code_for_missing_holds_in_the_columns_where_it_held_in_training(score):
    table, _ = score("id,x,y\na,-1,-3\nb,0,-1\nc,1,2\n", "id,x,y\nd,-1,-1\n", format={"missing": ["-1"]})
    assert table.features.rows() == [(None, -1)]


def test_categories_match_whatever_their_case_unless_two_could_be_meant(read):
    trained = read("id,x,gene\na,New York,AA\nb,01120,Aa\n", types={"x": "category"}).features
    cleaner = Cleaner.fit(trained, np.arange(2))
    new = read("id,x,gene\na,NEWYORK,AA\nb,1120,Aa\nc,York,aa\n", columns=cleaner.columns).features
    np.testing.assert_array_equal(cleaner.transform(new, np.arange(3)), [[1, -1], [-1, 1], [np.nan, np.nan]])


@pytest.mark.parametrize(
    ("name", "change", "rows", "message"),
    [
        ("weight", lambda cells: None, 8, "is blank in 8 of 8"),
        ("smoker", lambda cells: None, 8, "is blank in 8 of 8"),
        ("weight", lambda cells: 0, 8, "is 0 in 8 of 8"),
        ("smoker", lambda cells: cells.map({"Y": "Oui", "N": "Non"}), 8, '.* where training had only "N", "Y"'),
        ("weight", lambda cells: cells * 2.2, 8, "has values around"),
        ("weight", lambda cells: -cells, 8, "has values around"),
        ("income", lambda cells: cells / 1000, 8, "has values around"),
        ("z", lambda cells: cells / 1000, 8, "has values around"),
        ("z", lambda cells: cells + 10, 8, "has values around"),
        ("flag", lambda cells: cells + 1, 20, 'has "2"'),
        ("year", lambda cells: cells - 2000, 8, "is more than 30 years"),
        ("seen", lambda cells: "1970-01-01", 8, "is more than 30 years"),
        ("weight", lambda cells: -999, 8, "is blank in 8 of 8"),
        ("rare", lambda cells: cells.replace("yes", "J"), 400, 'has "J"'),
        ("gaps", lambda cells: None, 50, "is blank"),
        ("income", lambda cells: cells * 12, 50, "has values around"),
    ],
)
def test_a_plainly_changed_column_is_refused_and_named_to_its_owner_alone(score, name, change, rows, message):
    batch = people(rows, 1)
    batch[name] = change(batch[name])
    with pytest.raises(DataError, match=f'"{name}" {message}.*accept_drift = true under .clients.lab') as caught:
        score(people(200, 0), batch)
    assert name not in caught.value.public.split()
    assert f'"{name}"' in score(people(200, 0), batch, accept=True)[1].notes[0]


def test_another_unit_is_refused_in_one_row(score):
    with pytest.raises(DataError, match="is in lb, and was in kg"):
        score("id,x\na,60 kg\nb,120 kg\n", "id,x\nc,110 lb\n")
    with pytest.raises(DataError, match="is in no unit, and was in %"):
        score("id,x\na,6%\nb,12%\n", "id,x\nc,7\n")


def test_a_spreadsheets_day_numbers_are_named(score):
    with pytest.raises(DataError, match="spreadsheet's day number"):
        score("id,x\na,2023-02-01\nb,2023-02-02\n", "id,x\nc,44958\n")


def test_later_dates_and_one_kind_of_person_are_scored(score):
    batch = people(300, 1).assign(year=2025, seen="2025-06-01", smoker="y", flag=0)
    drift = score(people(200, 0), batch)[1]
    assert {name for name, index in drift.stability.items() if index > 0.25} == {"year", "seen", "smoker", "flag"}


def test_the_stability_index_is_the_textbooks_and_mild_drift_is_a_note(score):
    old, new = people(5000, 0), people(5000, 1)
    new["z"] += 0.5
    edges = [-np.inf, *np.quantile(old["z"], np.arange(1, 10) / 10), np.inf]
    before, after = (np.histogram(table["z"], edges)[0] / 5000 for table in (old, new))
    drift = score(old, new)[1]
    assert drift.stability["z"] == pytest.approx(((after - before) * np.log(after / before)).sum(), rel=0.02)
    assert [note.split('"')[1] for note in drift.notes] == ["z"]


def test_one_odd_row_is_scored_with_a_note(score):
    drift = score(people(200, 0), people(1, 1).assign(weight=7500, smoker="?", town="Ulm"))[1]
    assert [note.split('"')[1] for note in drift.notes] == ["weight", "smoker", "town"]


def test_ordinary_batches_are_not_refused(read):
    """benchmarks/drift.py measures the rate, on public tables."""
    population, random = read(people(30_000, 0).to_csv()), np.random.default_rng(0)
    profiles = [Profile.fit(drawn(population, rows, random)) for rows in [30, 100, 1000, 10_000] * 5]
    sizes = [1, 2, 3, 4, 8, 8, 30, 300, 10_000]
    assert not any(is_refused(drawn(population, size, random), profile) for profile in profiles for size in sizes)


def test_a_model_without_a_profile_finds_no_drift(read):
    table = read("id,x\na,\nb,\nc,\n", columns={"x": "number"}, readings=Profile.from_state(None).readings)
    assert read("id,x\na,1\nb,1e20\n", columns={"x": "number"}).features["x"].to_list() == [1, 1e20]
    assert check_drift(table, Profile.from_state(None), section="server", accept=False).stability == {}


def test_check_lists_the_columns_and_holds_the_table_to_score_against_training(tmp_path):
    people(200, 0).to_csv(tmp_path / "old.csv")
    people(8, 1).assign(weight=None).drop(columns="z").to_csv(tmp_path / "new.csv")

    def findings(**settings):
        lab = {"data": tmp_path / "old.csv", "predict_data": tmp_path / "new.csv", "id": "id", **settings}
        found = check_tables(Federation.model_validate({"clients": {"lab": lab}}), "lab")
        return "\n".join(f"{finding.level} {finding.text}" for finding in found)

    said = findings()
    assert 'note Category: "smoker", "rare", "town".' in said
    assert 'warning new.csv lacks "z"' in said
    assert 'fault the table to score is not what the model was trained on. The column "weight"' in said
    assert "fault" not in findings(accept_drift=True)


def test_a_new_category_is_named_to_its_owner_even_in_a_column_that_has_drifted(score):
    batch = people(300, 1).assign(smoker=["gave up"] + ["Y"] * 299)
    drifted, unknown = (note for note in score(people(200, 0), batch)[1].notes if '"smoker"' in note)
    assert "has drifted" in drifted and '"gave up", which training lacked' in unknown
