"""Terms and conditions are read, divided among the parties, and never run."""

import datetime

import polars as pl
import pytest
from pydantic import ValidationError

from colonnade_common.config.analysis import Analysis, Asked
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells
from colonnade_common.data.row_marks import marks_to_describe
from colonnade_common.errors import ConfigError
from colonnade_common.models.linear.settings import LinearSettings

TABLE = pl.DataFrame(
    {
        "a": [1.0, 2.0, None, 0.0],
        "ph.ecog": [0.0, None, 1.0, 1.0],
        "blood group": pl.Series(["A", "B", "A", None], dtype=pl.Categorical),
        "seen": [datetime.datetime(2019 + year, 6, 1) for year in range(4)],
    }
)


@pytest.mark.parametrize(
    ("clause", "rows"),
    [
        ("lab.a > 1", [1]),
        ("not lab.a > 1", [0, 3]),
        ("lab.a > 1 or lab.ph.ecog", [1, 2, 3]),
        ("not (lab.a > 1 and lab.ph.ecog == 0)", [0, 2, 3]),
        ("0 < lab.a <= 2", [0, 1]),
        ("missing(log(lab.a))", [2, 3]),
        ("`lab.blood group` not in ['a']", [1]),
        ("lab.seen >= '2021-01-01'", [2, 3]),
    ],
)
def test_a_missing_cell_meets_neither_a_condition_nor_its_negation(clause, rows):
    assert Cells(TABLE, 4, "lab", least=1).meeting(clause).nonzero()[0].tolist() == rows


def test_a_level_that_few_have_is_refused_as_one_that_nobody_has():
    refusals = []
    for level in "BO":
        with pytest.raises(ConfigError) as refusal:
            Cells(TABLE, 4, "lab", least=2).meeting(f"`lab.blood group` == '{level}'")
        refusals.append(refusal.value.public)
    assert refusals[0] == refusals[1] and "blood" not in refusals[0]


def test_the_servers_columns_are_in_no_error_for_its_peers():
    with pytest.raises(ConfigError, match="blood group") as refusal:
        Cells(TABLE, 4, "server", least=1).meeting("b > 1")
    assert "blood" not in refusal.value.public


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os').getcwd()",
        "I([x for x in a])",
        "a[0]",
        "y ~ a",
        "-1 + a; b",
        "a:b:c:d",
        "bs(a, df=900)",
        "I(2)",
        "(a",
        pytest.param("I(a + " + "-" * 980 + "1)", id="signs"),
        pytest.param("a" + ".b" * 490, id="dots"),
        pytest.param(":".join("(" + "+".join(f"{g}{n}" for n in range(30)) + ")" for g in "abcdefg"), id="product"),
        pytest.param("(" + "+".join(f"a{n}" for n in range(100)) + ")**99", id="power"),
    ],
)
def test_anything_but_a_term_is_refused(term):
    with pytest.raises(ValidationError):
        LinearSettings(terms=[term])
    with pytest.raises(ValidationError):
        Asked(terms=[[{"code": term}]])


def test_each_party_is_told_only_of_its_own_columns():
    terms, where = ["age * log(lab.crp)", "ph.ecog"], "not (age < 50 or lab.hdl > 90)"
    analysis = Analysis.of(terms, where, None, ["lab", "ward"])
    assert [term.label for term in analysis.terms] == ["age", "log(lab.crp)", "age:log(lab.crp)", "ph.ecog"]
    assert analysis.condition == ["server", "lab", "&"] and analysis.asked("lab").clauses == ["not lab.hdl > 90"]
    assert "age" not in analysis.asked("lab").model_dump_json() and analysis.asked("ward").is_idle
    assert "terms" not in LinearSettings(terms=terms).public()
    with pytest.raises(ValueError, match="columns of one party"):
        Analysis.of(["I(age / lab.hdl)"], None, None, ["lab"])


def test_sums_and_powers_of_terms_are_multiplied_out():
    terms = Analysis.of(["(a + b + c + d)**2", "e * f * g + h / i"], None, None, []).terms
    assert len(terms) == 4 + 6 + 7 + 2


def test_a_term_is_no_longer_than_the_name_that_a_site_publishes():
    with pytest.raises(ValidationError, match="more than 1,000 characters"):
        LinearSettings(terms=[":".join(f"I(lab.{name} in [{'1,' * 200}])" for name in "ab")])


@pytest.mark.parametrize("form", ["({}) in [1, 2, 3]", "0 < ({}) < 2"])
def test_nested_comparisons_read_a_column_no_more_often_than_one_does(form, monkeypatch):
    clause, reads, column = "lab.a == 1", [], Cells.column
    for _ in range(8):
        clause = form.format(clause)
    monkeypatch.setattr(Cells, "column", lambda cells, name: reads.append(name) or column(cells, name))
    assert Cells(TABLE, 4, "lab", least=1).meeting(clause).tolist() == [True, False, False, False]
    assert len(reads) <= 2


def test_an_interaction_names_no_level_that_few_have():
    table = pl.DataFrame({"grade": ["SECRET", *["a", "b", None] * 13], "z": range(40)})
    terms = ["lab.grade:lab.z", "lab.grade:age"]
    cells = Cells(table, 40, "lab", least=10)
    design = Design.fit(Analysis.of(terms, None, None, ["lab"]).asked("lab"), cells, {}, indicators=False)
    levels = ["lab.grade=(rare 1)", "lab.grade=a", "lab.grade=b"]
    assert design.frame(cells).columns == [f"{level}:lab.z" for level in levels] and design.keys()[0].names == levels


def test_one_person_with_many_rows_names_no_group():
    table = pl.DataFrame({"ward": ["SECRET"] * 10 + ["a"] * 10})
    cells = Cells(table, 20, "server", least=10, ids=pl.Series(["one"] * 10 + list("abcdefghij")))
    assert marks_to_describe(cells, Asked(by="ward"))[1] == ["a", "(other)"]
