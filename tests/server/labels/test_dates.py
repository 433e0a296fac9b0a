"""The dates of the server's rows: which rows take part, which are tested, and what the clients are told."""

import datetime

import numpy as np
import polars as pl
import pytest

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import read_table
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.loading import override, validate
from colonnade_common.jobs.study import today
from colonnade_server.labels.dates import dates_to_score, days_to_name
from colonnade_server.labels.table import LabelledTable

DATES = [datetime.date(2018 + row % 4, 1 + row % 12, 15) for row in range(200)]


def labelled(folder, settings, dates=DATES):
    table = {
        "id": [f"p{row % 70}" for row in range(200)],
        "seen": dates,
        "x": np.arange(200) % 7,
        "y": np.arange(200) % 3 == 0,
    }
    pl.DataFrame(table).write_csv(folder / "server.csv")
    server = {"data": "server.csv", "id": "id", "label": "y", "as_of": "seen", "duplicates": "keep"}
    return LabelledTable(validate(override({"server": server}, settings), folder=folder, source="the config"))


def test_the_date_is_no_feature_and_rows_outside_the_years_are_left_out(tmp_path):
    assert labelled(tmp_path, {}).years == (2018, 2021)
    table = labelled(tmp_path, {"study.years": [2018, 2020]}, [None, *DATES[1:]])
    assert table.table.features.columns == ["x"] and len(table.rows) == table.ids.count() == 149
    assert {
        'Left out 1 row with no date in "seen".',
        "Left out 50 rows from outside the study's years, 2018 to 2020.",
    } <= set(table.notes)


def test_no_late_row_is_trained_or_validated_on_even_in_a_fold(tmp_path):
    job = {"test_from": "2021-04-15", "validation_fraction": 0.2, "folds": 3}
    table = labelled(tmp_path, {"job": job})
    whole = table.sample(table.rows, split_seed=1)
    assert whole.parts.test.tolist() == [date.year == 2021 for date in DATES]
    assert 30 <= whole.parts.validation.sum() <= 33 and not set(whole.ids.train) & set(whole.ids.validation)
    for fold in table.folds(table.rows, among=~whole.parts.test, split_seed=1):
        assert (sum(fold.parts) == ~whole.parts.test).all()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"job.test_from": "2030-01-01"}, "no test rows.* runs from 2018-01-15"),
        ({"job.test_from": "2000-01-01"}, "no training rows"),
        ({"study.years": [2000, 2001]}, "outside study.years"),
        ({"server.as_of": "seem"}, 'Did you mean "seen"'),
    ],
)
def test_dates_that_leave_nothing_are_refused(tmp_path, settings, words):
    with pytest.raises(ColonnadeError, match=words):
        labelled(tmp_path, settings)


@pytest.mark.parametrize(
    ("years", "told"), [([2012], (2010, 2015)), ([2011, 2017], (2010, None)), ([2017], (2016, None))]
)
def test_in_scoring_the_clients_are_told_only_whether_dates_lie_in_the_study_or_after_it(years, told):
    found = days_to_name(pl.Series([datetime.date(year, 5, 6) for year in years]), (2010, 2015))
    assert found == (datetime.date(told[0], 1, 1), datetime.date(told[1], 12, 31) if told[1] else today())
    assert days_to_name(pl.Series([today()]), (2010, 2015)) == (today(), today())


def test_a_placeholder_is_no_date_in_training_or_in_scoring(tmp_path):
    table = labelled(tmp_path, {}, [datetime.date(1970, 1, 1), *DATES[1:]])
    assert table.years == (2018, 2021) and len(table.rows) == 199
    (path := tmp_path / "later.csv").write_text("id,seen\na,2021-03-01T00:00+01:00\nb,9999-12-31\n")
    later = read_table(
        path, TableSettings(id="id"), section="server", columns={}, readings=table.profile().readings, dates=["seen"]
    )
    with pytest.raises(ColonnadeError, match="9999-12-31, which looks like a placeholder"):
        dates_to_score(later, "seen", table.years)
    assert later.features["seen"].dt.date()[0] == datetime.date(2021, 3, 1)
