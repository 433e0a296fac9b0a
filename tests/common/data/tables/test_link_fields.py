"""The fields of `link`, as people write them."""

import pytest
from pydantic import ValidationError

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import read_table
from colonnade_common.errors import DataError


@pytest.fixture
def field(read):
    def field(role, cells, **settings):
        rows = "".join(f'p{row},"{cell}",t,j\n' for row, cell in enumerate(cells))
        return (
            read("id,x,town,job\n" + rows, link={role: "x", "town": "town", "job": "job"}, **settings)
            .link[role]
            .to_list()
        )

    return field


@pytest.mark.parametrize(
    ("role", "cells"),
    [
        ("last_name", ["Müller", "Mueller", "MULLER", " müller ", "Mu\u0308ller"]),
        ("last_name", ["O'Brien-Strauß", "OBRIEN STRAUSS"]),
        ("first_name", ["Søren", "Soeren", "SOREN"]),
        ("first_name", ["Иван", "Ivan"]),
        ("postcode", ["01067", "1067", "1067.0"]),
        ("postcode", ["LA12 0RD", "la120rd"]),
        ("birth_date", ["1980-01-31", "19800131", "31.01.1980", "31 Jan 1980", "1980-01-31T00:00:00+02:00"]),
        ("birth_date", ["1980-01-31", "01/31/1980"]),
    ],
)
def test_spellings_of_one_value_are_one(field, role, cells):
    [value] = set(field(role, cells))
    assert value


def test_placeholders_are_blank_and_a_mistyped_day_is_kept(field):
    cells = ["1900-01-01", "9999-12-31", "0000-00-00", "", "1953-01-76", *["1970-01-01"] * 30]
    days = [f"1980-03-{day:02}" for day in range(1, 31)]
    found = field("birth_date", cells + days)
    assert found == [None] * 4 + ["19530176"] + [None] * 30 + [day.replace("-", "") for day in days]


def test_a_first_of_january_that_stands_for_its_year_is_kept(field):
    days = [f"1980-03-{day:02}" for day in range(1, 31)]
    assert None not in field("birth_date", ["1961-01-01", "1962-01-01"] * 30 + days)


def test_the_order_of_day_and_month_is_that_of_most_dates(field):
    assert field("birth_date", ["13/02/1980", "14/02/1980", "03/02/1980", "02/15/1980"]) == [
        f"198002{day}" for day in ("13", "14", "03", "15")
    ]
    assert field("birth_date", ["03021980"], format={"date": "%d%m%Y"}) == ["19800203"]


@pytest.mark.parametrize(
    ("role", "cells", "message"),
    [
        ("birth_date", ["01/02/1980", "03/04/1981"], "day or the month first"),
        ("birth_date", ["31011980", "19111975"], "cannot be read as a date .*format.date"),
        ("birth_date", ["29251", "31002"], "cannot be read as a date"),
        ("sex", ["H", "M", "M"], '"m" may be a woman'),
        ("sex", ["0", "1", "0"], 'cannot be read as a sex .*Write "m" and "f"'),
    ],
)
def test_a_column_that_would_be_misread_is_refused(field, role, cells, message):
    with pytest.raises(DataError, match=message):
        field(role, cells)


def test_sex_is_read_in_words_and_codes(field):
    assert field("sex", ["M", "männlich", "1", "Female", "w", "2", "x"]) == [*"mmmfff", None]


def test_fields_are_no_features_unless_asked_for(read):
    content = "id,name,born,sex,x\n1,Ann,1980-01-31,f,1.5\n2,Bob,1975-06-02,m,2.5\n"
    link = {"last_name": "name", "birth_date": "born", "sex": "sex"}
    assert read(content, link=link).features.columns == ["x"]
    table = read(content, link=link, link_features=["birth_date", "sex"])
    assert table.features.columns == ["born", "sex", "x"] and table.link.row(0) == ("ann", "19800131", "f")
    with pytest.raises(ValidationError, match="at least two roles beside sex"):
        read(content, link={"last_name": "name", "sex": "sex"})
    with pytest.raises(DataError, match='no column "nome" to link by'):
        read(content, link=link | {"last_name": "nome"})


def test_nobody_is_born_in_the_future_or_called_unknown(field):
    assert field("birth_date", ["31/01/55", "01/02/99", "01/02/05"], format={"date": "%d/%m/%y"}) == [
        "19550131",
        "19990201",
        "20050201",
    ]
    assert field("last_name", ["UNKNOWN", "Unbekannt", "Xu"]) == [None, None, "xu"]


def test_a_blank_in_a_persons_first_row_is_filled_from_their_others(tmp_path):
    (path := tmp_path / "server.csv").write_text("id,name,town,x\n1,,Ulm,1\n2,,Bonn,2\n1,Ann,Kiel,3\n")
    settings = TableSettings(id="id", link={"last_name": "name", "town": "town"}, duplicates="keep")
    assert read_table(path, settings, section="server").link.rows()[:2] == [("ann", "ulm"), (None, "bonn")]
