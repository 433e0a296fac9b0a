import polars as pl
import pytest

from colonnade_common.data.tables import describe_ids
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
