"""A column is numbers, dates, categories or free text. What could be read two ways is refused."""

from datetime import datetime

import polars as pl
import pytest

from colonnade_common.data.tables.formats import delimited
from colonnade_common.errors import ConfigError, DataError


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2000)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "+2", "-3.5e2", ".5", " 4\t"], [1, 2, -350, 0.5, 4]),
        (["1,5", "1.234,5", "1\u202f234,25", "1,234"], [1.5, 1234.5, 1234.25, 1.234]),
        (["1,234", "1,234,567", "1'000"], [1234, 1234567, 1000]),
        (["−1", "2-", "(3)", "\uff14"], [-1, -2, -3, 4]),
        (["50%", "12.5 %"], [0.5, 0.125]),
        (["1", "-", "none", "Unknown", "#DIV/0!"], [1, None, None, None, None]),
        (["51 years 108 days", "38 years"], [51 + 108 / 365.25, 38]),
        (["yes", "No", "YES", "NA"], ["yes", "no", "yes", None]),
        (["+", "-", "none"], ["+", "-", "none"]),
        (["13/01/2024", "01/02/2024"], [datetime(2024, 1, 13), datetime(2024, 2, 1)]),
        (["01/13/2024", "01/02/2024"], [datetime(2024, 1, 13), datetime(2024, 1, 2)]),
        (
            ["2024-01-02T03:04:05+02:00", "Jan 2, 2024 1:30 PM"],
            [datetime(2024, 1, 2, 1, 4, 5), datetime(2024, 1, 2, 13, 30)],
        ),
    ],
)
def test_usual_spellings_give_their_values(read_column, cells, values):
    assert read_column(cells).features["x"].to_list() == values


@pytest.mark.parametrize(
    ("cells", "message", "settings", "first"),
    [
        (["1,234", "2,500"], "decimals or thousands.*format.decimal", {"format": {"decimal": ","}}, 1.234),
        (["1,234", "2,500"], "decimals or thousands.*format.decimal", {"format": {"decimal": "."}}, 1234),
        (
            ["01/02/2024", "03/04/2024"],
            "day or the month.*format.date",
            {"format": {"date": "%d/%m/%Y"}},
            datetime(2024, 2, 1),
        ),
        (
            ["13/02/24", "03/04/24"],
            "date belongs.*format.date",
            {"format": {"date": "%d/%m/%y"}},
            datetime(2024, 2, 13),
        ),
        (
            ["pending", "1", "2"],
            r'"pending" at line 2.*format.missing = \["pending"\]',
            {"format": {"missing": ["pending"]}},
            None,
        ),
        (["4+", "1", "2"], 'types."x" = "category"', {"types": {"x": "category"}}, "4+"),
    ],
)
def test_the_setting_that_an_error_names_cures_it(read_column, cells, message, settings, first):
    with pytest.raises(DataError, match=message):
        read_column(cells)
    assert read_column(cells, **settings).features["x"][0] == first


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5%", "7%", "9"], '"9" at line 4 .* another unit'),
        (["1", "2", "inf"], '"inf" at line 4'),
        (["2024-01-02", "2024-02-30"], '"2024-02-30" at line 3'),
        (["1.5", "2.25", "2,5"], '"2,5" at line 4'),
        (["13/01/2024", "14/01/2024", "01/13/2024"], '"01/13/2024" at line 4'),
    ],
)
def test_a_cell_that_does_not_fit_its_column_is_reported(read_column, cells, message):
    with pytest.raises(DataError, match=message):
        read_column(cells)


def test_a_point_in_a_file_with_semicolons_needs_proof(read):
    with pytest.raises(DataError, match="decimals or thousands"):
        read("id;x\na;1.234\nb;12\n")
    assert read("id;x;y\na;1.234;0,5\nb;12;1\n").features["x"].to_list() == [1234, 12]
    assert read("id;x;y\na;1.234;0.5\nb;12;1\n").features["x"].to_list() == [1.234, 12]


def test_the_last_row_counts_as_much_as_the_first(read_column):
    small = [row % 3 for row in range(3000)]
    assert read_column([*small, "70000.25"]).features["x"].to_list() == [*small, 70000.25]
    assert read_column([*small, "70,000.25"]).features["x"].to_list() == [*small, 70000.25]
    assert read_column([""] * 3000 + ["a"]).features["x"].to_list() == [None] * 3000 + ["a"]
    with pytest.raises(DataError, match='"high" at line 3002 in the column "x", where a number belongs'):
        read_column([*small, "high"])


def test_missing_values_can_be_added_and_taken_away(read_column):
    assert read_column(["-999", "-999.0", "3"], format={"missing": ["-999"]}).features["x"].to_list() == [None, None, 3]
    assert read_column(["NA", "EU", ""], format={"not_missing": ["NA"]}).features["x"].to_list() == ["NA", "EU", None]


def test_codes_declared_as_categories_keep_their_zeros(read_column):
    assert read_column(["007", "7", "7.0"], types={"x": "category"}).features["x"].to_list() == ["007", "7", "7"]


def test_free_text_is_left_out_unless_declared_and_then_has_a_limit(read_column):
    words = [f"w{row % 150}" for row in range(600)]
    table = read_column(words)
    assert table.features.width == 0
    assert '"x" as free text' in table.notes[0]
    assert read_column(words, types={"x": "category"}).features["x"].n_unique() == 150
    with pytest.raises(DataError, match=r"1,001 categories .* limit is 1,000"):
        read_column([f"w{row}" for row in range(1001)], types={"x": "category"})


def test_categories_that_differ_only_in_case_stay_apart_with_a_note(read_column):
    table = read_column(["Aa", "aa", "aa"])
    assert table.features["x"].n_unique() == 2
    assert 'both "Aa" and "aa"' in table.notes[0]


def test_a_misspelt_exclusion_is_an_error_and_not_a_leak(read):
    assert read("id,Age,x\na,old,2\n", exclude=["age"]).features.columns == ["x"]
    with pytest.raises(ConfigError, match=r'no column "agee" .* Did you mean "Age"'):
        read("id,Age,x\na,1,2\n", exclude=["agee"])


def test_scoring_reads_the_trained_columns_with_their_trained_types(read):
    columns = {"code": "category", "x": "number", "seen": "date"}
    table = read("note,X,seen,id,code\nanything,,,a,1\n", columns=columns)
    assert table.features.rows(named=True) == [{"code": "1", "x": None, "seen": None}]
    assert table.features.dtypes[1:] == [pl.Float64, pl.Datetime("ms")]
    with pytest.raises(DataError, match='no columns "code", "seen", which the model was trained on'):
        read("id,x\na,1\n", columns=columns)
    with pytest.raises(ConfigError, match='trained on "x", which exclude'):
        read("id,x\na,1\n", columns={"x": "number"}, exclude=["x"])
