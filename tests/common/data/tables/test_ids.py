from datetime import datetime

import numpy as np
import polars as pl
import pytest

from colonnade_common.alignment.ids import describe_match
from colonnade_common.data.tables import describe_ids, describe_unmatched
from colonnade_common.errors import DataError

REPEATED = "id,x\na,1\nb,2\n\n a ,3\n,4\n,5\n"


def test_ids_are_trimmed_text_in_which_only_a_spreadsheets_point_zero_is_dropped(read):
    table = read("id,x\n007,1\n7.0,1\n 8\t,1\n7.5,1\n1.10,1\nA,1\na,1\n,1\n")
    assert table.ids.to_list() == ["007", "7", "8", "7.5", "1.10", "A", "a", None]
    assert table.id_columns["id"][1] == "7.0"


def test_float_ids_in_parquet_match_whole_numbers(read, tmp_path):
    pl.DataFrame({"id": [7.0, None, float("nan"), 123456789012.0]}).write_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").ids.to_list() == ["7", None, None, "123456789012"]


def test_an_id_that_a_spreadsheet_rounded_is_refused(read):
    with pytest.raises(DataError, match=r'"1\.23457E\+15" at line 3.*rounded'):
        read("id,x\n12,1\n1.23457E+15,2\n")


def test_keys_of_two_columns_never_collide_and_need_both_parts(read):
    ids = read("site,n\na|b,c\na,b|c\na\\,|c\na,\n,a\n", id=["site", "n"]).ids
    assert ids[:3].n_unique() == 3
    assert ids[3:].to_list() == [None, None]


def test_repeated_ids_are_refused_with_their_lines(read):
    with pytest.raises(DataError, match=r'1 repeated value .* lines 2 and 5.*duplicates = "first" under \[clients.lab'):
        read(REPEATED)


@pytest.mark.parametrize(("rule", "kept"), [("first", [1, 2, 4, 5]), ("last", [2, 3, 4, 5])])
def test_duplicates_settles_repeated_ids(read, rule, kept):
    assert read(REPEATED, duplicates=rule).features["x"].to_list() == kept


def test_scoring_keeps_every_row_of_a_repeated_id(read):
    table = read(REPEATED, duplicates="last", columns={"x": "number"})
    assert table.ids.to_list() == [None, "b", "a", None, None]


def test_the_hint_shows_the_shape_of_ids_and_none_of_them():
    assert describe_ids(pl.Series(["P-017", "P-342", "x5", None])) == 'they look like "A-999" or "a9" (3 IDs)'
    assert "leading zeros" in describe_ids(pl.Series(["007", "123"]))


@pytest.mark.parametrize(("dtype", "safe"), [(pl.Float32, 2**24 - 1), (pl.Float64, 2**53 - 1)])
def test_a_float_id_is_exact_or_refused(read, tmp_path, dtype, safe):
    pl.DataFrame({"id": [safe]}).cast(dtype).write_parquet(tmp_path / "lab.parquet")
    assert read(tmp_path / "lab.parquet").ids.to_list() == [str(safe)]
    pl.DataFrame({"id": [safe, safe + 2]}).cast(dtype).write_parquet(tmp_path / "lab.parquet")
    with pytest.raises(DataError, match=r"at row 2.*rounded"):
        read(tmp_path / "lab.parquet")


def test_a_long_id_is_kept_unless_it_was_written_as_a_float(read):
    assert read("id\n9007199254740993\n").ids.to_list() == ["9007199254740993"]
    with pytest.raises(DataError, match="rounded"):
        read("id\n9007199254740992.0\n")


@pytest.mark.parametrize(
    "days",
    [
        ["31.01.1980", "1.2.1975"],
        ["1/31/1980", "02/01/1975"],
        ["31 Jan 1980", "1975-02-01 00:00:00"],
        ["19800131", "19750201"],
        ["1980-01-31T00:00:00+01:00", "1975-02-01T00:00:00Z"],
    ],
)
def test_dates_in_a_key_match_as_dates(read, days):
    ids = read("name,born\na,{}\nb,{}\n".format(*days), id=["name", "born"]).ids
    assert ids.to_list() == ["a|1980-01-31", "b|1975-02-01"]


def test_an_unclear_date_in_a_key_is_settled_by_a_setting_or_by_training(read):
    content, key = "name,born\na,01/02/1980\n", ["name", "born"]
    with pytest.raises(DataError, match="day or the month"):
        read(content, id=key)
    assert read(content, id=key, format={"date": "%m/%d/%Y"}).ids[0] == "a|1980-01-02"
    assert read(content, id=key, types={"born": "category"}).ids[0] == "a|01/02/1980"
    trained = read(content + "b,31/01/1980\n", id=key).readings
    assert read(content, id=key, columns={}, readings=trained).ids[0] == "a|1980-02-01"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Müller", "MULLER"),
        ("O\u2019Brien-Smith", "obrien smith"),
        ("P-007", "p7"),
        ("Søren Weiß", "soren WEISS"),
        ("0120", "120"),
    ],
)
def test_loose_ids_match_however_they_are_typed(read, one, other):
    ours, theirs = (read(f"id\n{cell}\n1020\n***\n", id_match="loose") for cell in (one, other))
    assert ours.ids.to_list() == theirs.ids.to_list() == [ours.ids[0], "1020", None]
    assert ours.id_columns["id"][0] == one


@pytest.mark.parametrize("duplicates", ["error", "first", "aggregate"])
def test_ids_that_only_loose_matching_confuses_are_refused(read, duplicates):
    with pytest.raises(DataError, match=r'"Ann Lee" at line 2 and "Annlee" at line 4'):
        read("id,x\nAnn Lee,1\nBo,1\nAnnlee,1\n", id_match="loose", duplicates=duplicates)


def test_loose_spellings_of_one_person_are_a_repeated_id(read):
    content = "id,x\nMüller-Lee 07,1\nBo,5\nMULLER  LEE 7.,3\n"
    assert read(content, id_match="loose", duplicates="aggregate").features["x"].to_list() == [2, 5]
    with pytest.raises(DataError, match=r"cannot tell from another .* line 4.*`duplicates`"):
        read(content, id_match="loose")


def test_loose_ids_that_break_elsewhere_are_one_only_if_the_site_says_so(read):
    content, settings = "id,x\nO'Brien,1\nOBrien,3\n", {"id_match": "loose", "duplicates": "aggregate"}
    with pytest.raises(DataError, match=r'duplicates_across = \["id"\]'):
        read(content, **settings)
    assert read(content, **settings, duplicates_across=["id"]).features["x"].to_list() == [2]


@pytest.mark.parametrize("order", [1, -1])
def test_a_persons_rows_are_combined_whatever_their_order(read, order):
    rows = ["a,1,2024-01-05,west,1", "b,7,,,0", "a,,2024-03-01,east,", "a,4,,west,1.0", "c,2,,x,0", "c,3,,w,0"]
    table = read(
        "\n".join(["id,x,seen,ward,y", *rows[::order], ",8,,,", ",9,,,"]),
        duplicates="aggregate",
        duplicates_across=["seen"],
        labels=["y"],
    )
    assert dict(zip(table.ids[:3], table.features.hstack(table.label_numbers).rows(), strict=False)) == {
        "a": (2.5, datetime(2024, 3, 1), "west", 1),
        "b": (7, None, None, 0),
        "c": (2.5, None, "w", 0),
    }
    assert table.features["x"][3:].to_list() == [8, 9]


def test_scoring_combines_rows_as_training_does(read):
    table = read(REPEATED, duplicates="aggregate", columns={"x": "number"})
    assert (table.ids.to_list(), table.features["x"][0]) == (["a", "b", None, None, None], 2)


def test_two_labels_of_one_person_are_not_combined(read):
    with pytest.raises(DataError, match=r'"1" at line 3 in the column "y", and "0" in an earlier row'):
        read("id,y\na,0\na,1\n", duplicates="aggregate", labels=["y"])


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ([f"0{row}" for row in range(960, 1000)], "All of the 40 unmatched IDs here start with 0"),
        ([str(row) for row in range(960, 1000)], 'All of the 40 unmatched IDs here look like "999"'),
        (["2000", "2001", "12-34", "12-35", "12-36"], "3 of the 5 unmatched IDs here have punctuation"),
        ([str(row) for row in range(2000, 2040)], None),
        ([], None),
    ],
)
def test_a_party_says_how_its_unmatched_ids_differ(others, said):
    ids, shared = pl.Series([*map(str, range(1000, 1060)), None, *others]), np.arange(60)
    note = describe_unmatched(ids, shared)
    assert (note and note.partition(", and no")[0]) == said
    assert describe_match(len(ids), len(shared), len(ids), {}, ()) == f"60 of {61 + len(others)} rows are shared."
