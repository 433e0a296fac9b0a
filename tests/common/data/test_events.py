"""Each person's columns as they stood on a day, against pandas."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import ValidationError

from colonnade_common.data.event_reading import read_events
from colonnade_common.data.events import Events
from colonnade_common.data.periods import Periods
from colonnade_common.data.tables import read_table
from colonnade_common.errors import ColonnadeError, ConfigError
from colonnade_common.federation.parties import ClientSettings
from public_tables import liver_study

RESULTS = """id,taken,test,value
a,2020-01-10,HDL,40
a,2020-01-31 23:59,hdl ,50
a,2020-01-10,LDL,100
a,2020-02-01,HDL,60
b,2020-02-20,HDL,
b,,HDL,70
,2020-01-01,HDL,80
"""
HDL = {"of": "value", "where": {"test": "HDL"}}


def events_of(folder, table, **settings):
    path = folder / "lab.csv"
    path.write_text(table if isinstance(table, str) else table.to_csv(index=False))
    site = ClientSettings(id="id", when="taken", **settings)
    return Events(read_events(path, site, site, section="clients.lab"), site)


@pytest.mark.slow
def test_the_last_result_is_that_of_pandas_as_of_join_at_the_periods_start(tmp_path):
    people, results = liver_study()
    tests = ["hdl", "sbp", "smoke"]
    events = events_of(
        tmp_path, results, columns={test: {"of": "value", "where": {"test": test}, "days": 730} for test in tests}
    )
    periods, people = Periods.of_years("month", (2010, 2012)), people.set_index("id")
    ids = events.people.ids.cast(int).to_numpy()
    table, _ = events.at(np.arange(len(ids)), periods.starts)
    entered = people.loc[ids, "entered"]
    found = table.features[
        np.arange(len(ids)) * len(periods) + periods.holding(pl.Series(entered.to_numpy()).dt.date())
    ]
    starts = pd.DataFrame(
        {"id": ids, "taken": entered.dt.to_period("M").dt.start_time.to_numpy(results["taken"].dtype)}
    )
    for test in tests:
        own = results[results["test"] == test].dropna().sort_values("taken", kind="stable")
        joined = pd.merge_asof(
            starts.sort_values("taken"),
            own,
            on="taken",
            by="id",
            allow_exact_matches=False,
            tolerance=pd.Timedelta(days=730),
        )
        assert joined["value"].count() > 50
        np.testing.assert_array_equal(found[test].to_numpy(), joined.set_index("id").loc[ids, "value"])


@pytest.mark.parametrize("every", ["week", "quarter"])
def test_every_summary_equals_that_of_the_events_in_its_window(tmp_path, every):
    random = np.random.default_rng(0)
    taken = pd.Timestamp("2019-10-01") + pd.to_timedelta(random.integers(0, 200, 90), "D")
    table = pd.DataFrame({"id": random.integers(0, 4, 90), "taken": taken, "value": random.normal(size=90).round(3)})
    takes = {"last": lambda own: own.iloc[-1] if len(own) else np.nan, "first": lambda own: next(iter(own), np.nan)}
    takes |= {take: getattr(pd.Series, take) for take in ("mean", "min", "max", "sum", "count")}
    takes["any"] = lambda own: len(own) > 0
    events = events_of(tmp_path, table, lag=3, columns={t: {"of": "value", "take": t, "days": 20} for t in takes})
    starts, people = Periods.of_years(every, (2020, 2020)).starts[:16], np.array([2, 0, 3, 2])
    assert starts[0] == (datetime.date(2019, 12, 30) if every == "week" else datetime.date(2020, 1, 1))
    rows, table = iter(events.at(people, starts)[0].features.to_numpy()), table.sort_values("taken", kind="stable")
    for person in people:
        for start in starts:
            age = (pd.Timestamp(start) - table["taken"]).dt.days
            own = table["value"][(table["id"] == person) & (age > 3) & (age <= 23)]
            np.testing.assert_allclose(next(rows), [float(take(own)) for take in takes.values()], atol=1e-12)


def test_an_event_counts_from_the_day_after_it(tmp_path):
    columns = {"hdl": HDL, "since": {"of": "taken"}, "tests": {"take": "count"}}
    events = events_of(tmp_path, RESULTS, columns=columns)
    table = events.on(datetime.date(2020, 2, 1))
    assert (table.ids.to_list(), table.features.rows()) == (["a"], [(50, 1, 3)])
    assert events.on(datetime.date(2020, 3, 1)).features.rows() == [(60, 29, 4), (None, 10, 1)]
    assert 'Left out 1 event with no date in "taken".' in table.notes
    capped = events_of(tmp_path, RESULTS, columns=columns, before="2020-01-11")
    assert capped.on(datetime.date(2030, 1, 1)).features.rows() == [(40, 1, 2)]


def test_without_columns_a_person_has_their_latest_row(tmp_path):
    snapshots = "id,taken,balance,kind\na,2020-02-29,,gold\na,2020-01-31,5,plain\na,2020-01-31,5,plain\n"
    table, known = events_of(tmp_path, snapshots).at(np.array([0]), Periods.of_years("month", (2020, 2020)).starts[:3])
    assert table.features.rows() == [(None, None), (5, "plain"), (None, "gold")]
    assert known.tolist() == [False, True, True]


def test_a_filter_may_have_any_number_of_values_and_other_columns_are_not_read(tmp_path):
    rows = "".join(f"a,2020-01-01,drug {n},{n if n else 'lost'}\n" for n in range(2000))
    columns = {"some": {"where": {"drug": ["Drug 7", "drug 8", "drug x"]}, "take": "count"}}
    table = events_of(tmp_path, f"id,taken,drug,dose\n{rows}", columns=columns).on(datetime.date(2021, 1, 1))
    assert table.features.rows() == [(2,)] and '"drug x"' in table.notes[0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, r"no one latest row.*\[clients.lab.columns\]"),
        ({"columns": {"x": HDL | {"where": {"test": "HLD"}}}}, 'columns.x .* no event has. Its values are "HDL"'),
        ({"columns": {"x": {"of": "test", "take": "mean"}}}, "read as a category"),
        ({"columns": {"x": {"of": "values"}}}, 'Did you mean "value"'),
        ({"columns": {"x": HDL}, "exclude": ["value"]}, "exclude keeps out"),
        ({"columns": {"x": {"take": "mean"}}}, "needs `of`"),
    ],
)
def test_what_would_make_nonsense_is_refused(tmp_path, settings, words):
    with pytest.raises((ColonnadeError, ValidationError), match=words):
        events_of(tmp_path, RESULTS, **settings)


def test_repeated_ids_on_dated_rows_point_to_when(tmp_path):
    (path := tmp_path / "lab.csv").write_text(RESULTS)
    with pytest.raises(ColonnadeError, match='set when = "taken" under'):
        read_table(path, ClientSettings(id="id"), section="clients.lab")


def test_too_many_periods_are_refused_without_telling_peers_the_tables_length():
    with pytest.raises(ConfigError, match=r"for 3,000 people.*3,653 days.*coarser") as refusal:
        Periods.of_years("day", (2011, 2020)).check_room(3000, "Set a coarser one.")
    assert "3,000" not in refusal.value.public


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_event_counts_on_the_day_that_is_written_whatever_its_offset(tmp_path, suffix):
    taken = pd.to_datetime(["2020-02-29", "2020-03-01"]).tz_localize("Europe/Berlin")
    table, path = pd.DataFrame({"id": "a", "taken": taken, "value": [1.5, 2.5]}), tmp_path / f"lab.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    site = ClientSettings(id="id", when="taken")
    events = Events(read_events(path, site, site, section="clients.lab"), site)
    assert events.on(datetime.date(2020, 3, 1)).features.rows() == [(1.5,)]


def test_an_event_of_unknown_date_is_not_the_earliest(tmp_path):
    events = events_of(
        tmp_path, "id,taken\na,2020-01-05\na,1970-01-01\na,1900-01-01\n", columns={"n": {"take": "count"}}
    )
    assert events.on(datetime.date(2021, 1, 1)).features.rows() == [(1,)]


def test_the_words_of_other_tests_do_not_spoil_a_column_of_numbers(tmp_path):
    numbers = "".join(f"p{n:02},2020-01-01,HDL,{40 + n % 30}\n" for n in range(90))
    words = "".join(
        f"p{n % 90:02},2020-01-01,HIV,{['positive', 'negative', 'unclear', 'lost'][n % 4]}\n" for n in range(200)
    )
    hiv = {"where": {"test": "HIV", "value": "positive"}, "take": "any"}
    events = events_of(tmp_path, table := f"id,taken,test,value\n{numbers}{words}", columns={"hdl": HDL, "hiv": hiv})
    assert events.on(datetime.date(2021, 1, 1)).features.rows()[:2] == [(40, 1), (41, 0)]
    with pytest.raises(ConfigError, match=r"columns\.hdl .* takes numbers"):
        events_of(tmp_path, table, columns={"hdl": HDL, "hiv": {"of": "value", "where": {"test": "HIV"}}})
