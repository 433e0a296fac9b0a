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
        (["72 kg", "80.5kg", "64 KG"], [72, 80.5, 64]),
        (["5,5 mmol/L", "6 mmol/l"], [5.5, 6]),
        (["1 year", "3 years"], [1, 3]),
        (["37.5 °C", "39 °C"], [37.5, 39]),
        (["2 doses", "1 dose"], [2, 1]),
        (["CHF 1'200", "CHF 80"], [1200, 80]),
        (["1a", "2b", "3a"], ["1a", "2b", "3a"]),
        (["1A", "1B", "2B", "3B"], ["1A", "1B", "2B", "3B"]),
        (["250g", "500g"], [250, 500]),
        (["22.5 kg/m²", "31 kg/m2"], [22.5, 31]),
        (["1 week", "1 month"] * 2, ["1 week", "1 month"] * 2),
        (["1e3", "1e-3", "1,200.5"] * 2, [1000, 0.001, 1200.5] * 2),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
        (["< 1 year", "2 years", "10+ years"] * 2, ["< 1 year", "2 years", "10+ years"] * 2),
        (["0", "1", "2", "3+"] * 2, ["0", "1", "2", "3+"] * 2),
        (["18-24", "25-34", "65+"], ["18-24", "25-34", "65+"]),
        (["01120", "80331"], ["01120", "80331"]),
        (["007.5", "010.25"], [7.5, 10.25]),
        ([f"{hour % 24:02}" for hour in range(48)], [hour % 24 for hour in range(48)]),
        (["900-40-1000", "1.2.3"], ["900-40-1000", "1.2.3"]),
        (["1.5", "1e20", "2"], [1.5, None, 2]),
        (["52000", "-999", "61000"], [52000, None, 61000]),
        (["-5000", "-999", "7000"], [-5000, -999, 7000]),
        (["1e20", "3e21", "7e19"], [1e20, 3e21, 7e19]),
        (["Male", "male", "Male", "Female"], ["Male", "Male", "Male", "Female"]),
        (["2024-02", "02/2024", "Feb 2024", "February-2024", "2024M02"], [datetime(2024, 2, 1)] * 5),
        (["02.2024", "11.2023"], [datetime(2024, 2, 1), datetime(2023, 11, 1)]),
        (["2024Q2", "Q4 2023"], [datetime(2024, 4, 1), datetime(2023, 10, 1)]),
        (["31JAN2024", "01FEB2024:13:30:00"], [datetime(2024, 1, 31), datetime(2024, 2, 1, 13, 30)]),
        ([f"2023{month:02}15" for month in range(1, 13)], [datetime(2023, month, 15) for month in range(1, 13)]),
        (["2024-01-02", "9999-12-31", "1900-01-01", "0000-00-00"], [datetime(2024, 1, 2), None, None, None]),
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
        (["4b", "1", "2"], 'types."x" = "category"', {"types": {"x": "category"}}, "4b"),
        (["Dec-11", "Jan-12"], 'format.date = "%b-%y"', {"format": {"date": "%b-%y"}}, datetime(2011, 12, 1)),
        ([999, *range(20, 30)], r'format.missing_in."x" = \["999"\]', {"format": {"missing_in": {"x": ["999"]}}}, None),
        ([999, *range(20, 30)], r'format.not_missing = \["999"\]', {"format": {"not_missing": ["999"]}}, 999),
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
        (["72 kg", "80 kg", "160 lb"], '"160 lb" at line 4 .* another unit'),
        ([*range(30), "<5"], '"<5" at line 32 .*detection_limits = "limit" or "half"'),
        ([*(f"2024-{day:02}-03" for day in range(1, 13)), "13/03/2024"], "swapped their day and month"),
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


def test_a_code_for_missing_holds_only_where_it_is_no_ordinary_value(read):
    content = "id,smoking,excess\n-2,-1,-3\n-1,0,-1\n0,1,2\n"
    for form in {"missing": ["-1"]}, {"missing_in": {"Smoking": ["-1"]}}:
        table = read(content, format=form)
        assert table.features.to_dict(as_series=False) == {"smoking": [None, 0, 1], "excess": [-3, -1, 2]}
        assert table.ids.to_list() == ["-2", "-1", "0"]
    assert read(content, format={"missing": ["-1"], "missing_in": {"excess": ["-1"]}}).features["excess"][1] is None
    assert read("id,a,b\n1,X,X\n2,Y,Y\n", format={"missing_in": {"a": ["X"]}}).features.row(0) == (None, "X")
    with pytest.raises(ConfigError, match='no column "smokin"'):
        read(content, format={"missing_in": {"smokin": ["-1"]}})


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        (range(1, 101), False),
        ([7 * row % 100 for row in range(100)], False),
        (range(5000, 5300, 3), False),
        ([1000 * row**2 for row in range(100)], True),
        ([row // 2 for row in range(100)], True),
        (range(1947, 1963), True),
    ],
    ids=["row number", "shuffled", "with gaps", "sorted incomes", "sorted ages", "a few years"],
)
def test_a_row_number_is_no_feature_unless_declared(read_column, cells, kept):
    assert read_column(cells).features.width == kept
    assert read_column(cells, types={"x": "number"}).features["x"].to_list() == list(cells)


def test_a_table_says_how_every_column_was_read(read):
    content = "id;name;kg;seen;zip;gap;n;y\na;A;7,5 kg;13.01.2024;01067;;1;0\nb;B;8 kg;01.02.2024;80331;;-999;1\n"
    assert read(content, labels=["y"], exclude=["name"]).describe_columns() == {
        "id": "ID",
        "y": "label",
        "kg": "number (in kg, decimal comma)",
        "seen": "date (day first)",
        "zip": "category (codes with leading zeros)",
        "gap": "left out (empty)",
        "n": "number (decimal comma, -999 is missing)",
        "name": "left out (excluded)",
    }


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


@pytest.mark.parametrize(("rule", "below"), [("limit", [0.5, 2]), ("half", [0.25, 1])])
def test_a_result_beyond_a_detection_limit_is_read_by_the_setting(read, read_column, rule, below):
    table = read_column(["<0,5 mg/L", "≤ 2 mg/L", "7,8 mg/L", ">=90 mg/L", ""], format={"detection_limits": rule})
    assert table.features["x"].to_list() == [*below, 7.8, 90, None]
    later = read_column(["<0,5 mg/L"], columns={"x": "number"}, readings=table.readings)
    assert later.features["x"].to_list() == below[:1]
    labelled = read("id,y\na,<0.5\nb,3\n", labels=["y"], format={"detection_limits": rule})
    assert labelled.label_numbers["y"].to_list() == [below[0], 3]


@pytest.mark.parametrize("words", [["<30", ">30"], ["<18", "18-64", ">64"]])
def test_bands_stay_categories_beside_detection_limits(read_column, words):
    assert read_column(words * 3, format={"detection_limits": "half"}).features["x"].to_list() == words * 3


def test_a_few_results_with_a_limit_are_categories_with_a_note(read_column):
    assert "format.detection_limits" in read_column(["<0.01", "0.02", "0.05"] * 3).notes[0]
