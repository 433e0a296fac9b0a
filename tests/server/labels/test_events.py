"""Survival outcomes as tables really have them."""

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from statsmodels.duration.hazard_regression import PHReg

from colonnade_common.errors import ColonnadeError, ConfigError, DataError
from colonnade_common.federation.schema import Federation

DAYS = list(range(1, 61))


@pytest.fixture
def survival(server_table):
    return lambda statuses, name="y", days=DAYS, **server: server_table(
        {name: (statuses * 60)[:60], "days": days}, time="days", **server
    )


@pytest.mark.parametrize("name", ["CNSR", "cens", "isCensored", "os_censor", "zensiert", "alive", "relapse_free"])
def test_a_name_that_speaks_of_censoring_needs_positive(survival, name):
    with pytest.raises(ConfigError, match=r'censored rows.* positive = "VALUE" under \[server\]'):
        survival([0, 0, 1], name)
    assert survival([0, 0, 1], name, positive="0").targets.values[:3, 0].tolist() == [1, 1, 0]


@pytest.mark.parametrize("name", ["died", "status", "license_revoked", "census_exit", "freeze"])
def test_under_other_names_one_is_the_event(survival, name):
    assert survival([0, 0, 1], name).targets.values[:3, 0].tolist() == [0, 0, 1]


@pytest.mark.parametrize("statuses", [["0", "1", "2"], ["alive", "transplant", "dead"]])
def test_every_status_but_the_event_is_censored(survival, statuses):
    with pytest.raises(ConfigError, match="positive"):
        survival(statuses)
    table = survival(statuses, positive=statuses[2])
    assert table.targets.counts() == {f"not {statuses[2]}": 40, statuses[2]: 20}
    assert table.notes == [f'Took "{statuses[0]}", "{statuses[1]}" in "y" as censored.']
    assert table.targets_of(np.array([2, 3])).classes == table.targets.classes
    with pytest.raises(DataError, match="no usable row has the event"):
        table.targets_of(np.array([0, 1]))


@pytest.mark.parametrize(
    "statuses", [["1", "0", "9"], ["dead", "alive", "unknown"], ["deceased", "alive"] * 29 + ["deceased", "decased"]]
)
def test_a_status_that_may_be_a_gap_or_a_slip_is_not_censored_in_silence(survival, statuses):
    with pytest.raises(DataError, match="not_missing"):
        survival(statuses, positive=statuses[0])
    assert len(survival(statuses, positive=statuses[0], format={"not_missing": statuses[-1:]}).targets.values) == 60


@pytest.mark.parametrize(
    ("statuses", "days", "message"),
    [
        ([1, 0], [5, None] * 30, '"days" is blank in 30 of the 30 censored rows and 0 of the 30 with the event'),
        ([1, 0], [5, None, 5, 7] * 15, "blank in 15 of the 30 censored rows"),
        ([0, 1], [5, None, 5, 7] * 15, "15 of the 30 with the event"),
        ([1, None], DAYS, "If it means censored"),
        ([0], DAYS, "no row has an event"),
        (DAYS, [0, 1] * 30, "not swapped"),
    ],
)
def test_an_outcome_that_would_mislead_is_refused(survival, statuses, days, message):
    with pytest.raises(ColonnadeError, match=message):
        survival(statuses, days=days)


def test_a_few_blank_times_are_left_out_under_their_own_cause(survival):
    table = survival([0, 1], days=[None, None, None, *DAYS[3:]])
    assert table.notes == [
        'Left out 3 rows without a time in "days": 2 of the 30 censored rows and 1 of the 30 with the event.'
    ]
    assert table.targets.values[:, 1].tolist() == DAYS[3:]


@pytest.mark.parametrize("key", ["server.time", "server.exposure", "job.weight", "job.group", "job.split_column"])
def test_an_empty_name_of_a_column_is_a_fault(key):
    section, name = key.split(".")
    with pytest.raises(ValidationError, match="is empty; name a column"):
        Federation.model_validate({section: {name: ""}})


def test_a_table_in_which_nobody_is_censored_is_fitted_as_statsmodels_does(trial, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=60)
    days, ids = random.exponential(np.exp(-x)), [f"p{row}" for row in range(60)]
    server = {"data": pl.DataFrame({"id": ids, "left": 1, "days": days}), "id": "id", "label": "left", "time": "days"}
    lab = {"data": pl.DataFrame({"id": ids, "x": x}), "id": "id"}
    job = {"model": "linear", "test_fraction": 0}
    run = trial.run({"job": job, "linear": {"l2": 0}, "server": server, "clients": {"lab": lab}}, out=tmp_path)
    pooled = PHReg(days, x[:, None], ties="efron").fit()
    found = run.parties["lab"]["linear"]["coefficients"]["x"] / x.std()
    assert found == pytest.approx(pooled.params[0], abs=0.02 * pooled.bse[0])
    assert "Nobody is censored" in run.report.read_text()
