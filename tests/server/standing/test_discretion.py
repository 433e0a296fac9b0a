"""What an analyst may see of the server's table."""

import json

import polars as pl
import pytest

from colonnade_common.errors import ConfigError, DataError, PolicyError
from colonnade_common.federation.loading import override, validate
from colonnade_server.errors import ToldError
from colonnade_server.standing.discretion import Discretion, cause_for_analysts

ROWS = 120


@pytest.fixture
def discretion(tmp_path):
    rows = range(ROWS)
    columns = {
        "id": [f"SECRET{row}" for row in rows],
        "y": [row % 2 for row in rows],
        "x": [row * 37 % 101 + 0.5 for row in rows],
        "smoker": ["never" if row % 3 else "daily" for row in rows],
        "ward": ["SECRET" if row < 4 else "ab"[row % 2] for row in rows],
        "days": [row % 17 + 1 for row in rows],
        "hiv": [row % 3 == 0 for row in rows],
        "home": [f"SECRET-{row // 10}" for row in rows],
        "letter": [f"Dear SECRET {row}" for row in rows],
    }
    pl.DataFrame(columns).write_csv(tmp_path / "a.csv")
    server = {"data": "a.csv", "id": "id", "label": "y", "exclude": ["hiv"]}
    document = {"server": server, "job": {"group": "home"}, "clients": {"lab": {}}}

    def under(settings, operators=None):
        usual = override(document, operators or {})
        configs = (validate(own, folder=tmp_path, source="") for own in (override(usual, settings), usual))
        return Discretion(*configs, settings)

    return under


@pytest.mark.parametrize(
    "settings",
    [
        *({"server.label": name, "job.task": "multiclass"} for name in ("id", "hiv", "letter", "ward", "x", "absent")),
        {"server.label": "home", "job.group": None},
        {"server.label": ["y", "hiv"]},
        {"job.group": None},
        {"job.group": "hiv"},
        {"job.split_column": "id"},
        {"job.weight": "id"},
        {"server.time": "letter"},
        {"server.as_of": "letter"},
        *({"server.time": "days", "server.strata": name} for name in ("id", "hiv", "home", "letter")),
        *({key: f"{name} == 1"} for key in ("job.where", "job.by") for name in ("id", "hiv", "home", "letter", "y")),
        *({"job.model": "linear", "linear.terms": [term]} for term in ("C(id)", "hiv", "home:lab.a", "x:letter")),
    ],
    ids=str,
)
def test_a_job_that_would_show_a_column_that_is_kept_out_or_a_rare_class_is_refused_without_a_cell(
    discretion, settings
):
    with pytest.raises(ToldError) as refusal:
        discretion(settings)
    assert "SECRET" not in cause_for_analysts(refusal.value) and "a.csv" not in str(refusal.value)


def test_another_outcome_among_the_usual_columns_is_allowed_and_its_common_classes_are_named(discretion):
    with pytest.raises(ToldError, match=r'common values of "smoker" are "daily", "never"\. Check server\.positive'):
        discretion({"server.label": "smoker"})
    assert discretion({"server.label": "smoker", "server.positive": "daily"}).table.targets.classes == [
        "never",
        "daily",
    ]
    assert discretion({"server.label": "x"}).table.targets.task.name == "regression"


def test_a_fault_in_the_servers_own_table_is_not_quoted(discretion):
    with pytest.raises(ToldError, match="cannot read its own table") as refusal:
        discretion({}, {"server.id": "home"})
    assert "home" not in str(refusal.value)


def test_a_summary_loses_its_rare_categories_and_the_notes_that_quote_cells(discretion):
    summary = {
        "rows": {"test": 24, "validation": 0},
        "classes": ["0", "1"],
        "readings": {"x": "number (SECRET is missing)"},
        "linear": {"effects": {"ward=SECRET": None, "ward=SECRET#2": None, "ward=a": {"reference": "SECRET"}}},
        "trees": {"column_gain": {"notes": 0.5}},
        "selection": {"kept": ["x", "ward=SECRET"]},
        "table_one": {"server": [{"column": "ward", "level": "SECRET"}, {"column": "ward", "level": "a"}]},
        "fallback": {"notes": ['It failed on "SECRET".', "It is not judged."]},
        "notes": ['No estimate for "ward=a".', 'No estimate for "ward=a", "ward=SECRET".', "See /srv/SECRET."],
    }
    shared = discretion({}).shared(summary)
    assert "SECRET" not in json.dumps(shared)
    assert list(shared["linear"]["effects"]) == ["ward=a"] and shared["selection"]["kept"] == ["x"]
    assert len(shared["table_one"]["server"]) == 1 and shared["fallback"]["notes"] == ["It is not judged."]
    assert shared["notes"][0] == summary["notes"][0] and "2 more notes" in shared["notes"][1]
    with pytest.raises(ToldError, match="about single people"):
        discretion({}).shared(summary | {"rows": {"test": 2}})


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (DataError('the split divides the ID "SECRET".'), "operator has it"),
        (ConfigError("cannot use /srv/SECRET: No space left."), "operator has it"),
        (PolicyError("refuses the list. IDs look like SECRET.", public="refuses the list."), "refuses the list."),
        (DataError("selection kept no column."), "selection kept no column."),
    ],
)
def test_a_cause_is_given_only_if_it_quotes_nothing(error, words):
    assert words in cause_for_analysts(error) and "SECRET" not in cause_for_analysts(error)


@pytest.mark.parametrize(
    ("key", "form"),
    [("job.where", "ward != '{}'"), ("job.by", "ward == '{}'"), ("linear.terms", "C(ward, reference='{}')")],
)
def test_an_expression_cannot_test_for_a_rare_level(discretion, key, form):
    def under(level):
        text = form.format(level)
        return discretion({"job.model": "linear", key: [text] if key == "linear.terms" else text})

    for level in "SECRET", "absent":
        with pytest.raises(ToldError) as refusal:
            under(level)
        assert str(refusal.value) == f'ward has no common level "{level}". It has "a", "b".'
    assert under("a").table.targets.classes == ["0", "1"]


def test_terms_and_strata_name_no_rare_level_and_keep_their_notes(discretion):
    cell, terms = "C(I(x * (x > 100)))", ["C(ward)", "ward:x", "lab.a:ward", "log(x)"]
    common = ["C(ward)=a", "ward=b:x", "lab.a:ward=a", f"{cell}=0", "log(x)"]
    rare = ["C(ward)=SECRET", "ward=SECRET:x", "lab.a:ward=SECRET", f"{cell}=100.5"]
    summary = {
        "rows": {},
        "classes": ["0", "1"],
        "linear": {"effects": dict.fromkeys([*common, *rare])},
        "notes": [f'There is no effect for "{name}".' for name in (*common, *rare)],
    }
    shared = discretion({"job.model": "linear", "linear.terms": [*terms, cell]}).shared(summary)
    assert list(shared["linear"]["effects"]) == common and shared["notes"][:-2] == summary["notes"][:5]

    points = [{"stratum": name, "time": 3, "survival": None} for name in ("SECRET", "a")]
    for settings, operators in ({"server.strata": "ward"}, {}), ({}, {"server.strata": "ward"}):
        own = discretion(settings, {"job.model": "linear", "server.time": "days", **operators})
        assert (
            own.shared(summary | {"linear": {"baseline_survival": points}})["linear"]["baseline_survival"] == points[1:]
        )
