"""Tables from SQL queries, on SQLite and on a PostgreSQL of the tests' own."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import datetime
from pathlib import Path

import psycopg
import pytest

from colonnade_common.config.table import QuerySettings
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.federation.loading import validate

PASSWORD = "hunter2"
TABLE = """
create table lab (id bigint, short real, glucose numeric, ward text, seen date);
insert into lab values (9007199254740993, 123456789, 1.234, '5% east', '2024-01-31'), (2, 2, null, null, null);
"""


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("sqlite") / "lab.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(TABLE)
    return f"sqlite:///{path}"


@pytest.fixture(scope="module")
def postgresql():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "--username=owner", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k ''")
        try:
            url = f"postgresql://owner:{PASSWORD}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url) as connection:
                connection.execute(TABLE)
            yield url
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def query(read, monkeypatch):
    def query(url, text="select id, glucose, ward, seen from lab where ward like '%:%' or true", **settings):
        monkeypatch.setenv("LAB_DB", url)
        return read(QuerySettings(query=text, url_env="LAB_DB"), **settings)

    return query


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return request.getfixturevalue(request.param)


def test_a_query_gives_typed_cells(query, url):
    table = query(url, format={"decimal": ","})
    assert table.ids.to_list() == ["9007199254740993", "2"]
    assert table.features.rows() == [(1.234, "5% east", datetime(2024, 1, 31)), (None, None, None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select nothing_such from lab", "nothing_such.*Check the query"),
        ("select * from lab where false", "no rows"),
        ("delete from lab", "failed"),
        ("with unused as (select 1) delete from lab returning *", "failed"),
        ("with gone as (delete from lab returning *) select * from gone", "failed"),
        ("commit; delete from lab returning *", "failed"),
        ("select * from lab; commit; begin read write; delete from lab; commit", "failed"),
        ("set transaction read write; delete from lab; commit", "failed"),
        ("drop table lab", "failed"),
    ],
)
def test_a_bad_query_is_named_and_changes_nothing(query, url, text, message):
    with pytest.raises(DataError, match=f"^the query on LAB_DB .*{message}"):
        query(url, text)
    assert len(query(url)) == 2


def test_postgresql_refuses_a_function_that_writes_whichever_driver_the_url_names(query, postgresql):
    with psycopg.connect(postgresql) as connection:
        connection.execute("create function purge() returns int language sql as 'delete from lab returning 1'")
    with pytest.raises(DataError, match="read-only transaction"):
        query(postgresql.replace("postgresql:", "postgresql+psycopg2:"), "select purge() as id;")
    assert len(query(postgresql)) == 2


@pytest.mark.parametrize("text", ["pragma user_version = 7", "vacuum into '{}/copy.db'", "attach '{}/new.db' as new"])
@pytest.mark.parametrize("form", ["sqlite:///{}", "sqlite:///file:{}?mode=rwc&uri=true"])
def test_sqlite_writes_no_file_whatever_the_url_allows(query, sqlite, text, form):
    path = Path(sqlite.removeprefix("sqlite:///"))
    before = path.read_bytes()
    with pytest.raises(DataError, match="Check the query"):
        query(form.format(path), text.format(path.parent))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]
    assert len(query(form.format(path))) == 2


def test_sqlite_is_read_while_its_owner_writes_and_is_never_made(query, tmp_path):
    path = tmp_path / "lab #1.db"
    with pytest.raises(DataError, match="Check the URL"):
        query(f"sqlite:///{path}")
    assert not path.exists()
    with closing(sqlite3.connect(path)) as owner:
        owner.executescript(f"pragma journal_mode = wal; {TABLE}")
        assert len(query(f"sqlite:///{path}")) == 2
    assert len(query(f"sqlite:///{path}")) == 2


def test_another_database_needs_an_account_that_only_reads(read, query, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)  # so that nothing is dialled
    with pytest.raises(ConfigError, match="read_only_account = true"):
        query("mysql+pymysql://127.0.0.1/lab")
    with pytest.raises(ConfigError, match="needs the package pymysql"):
        read(QuerySettings(query="select 1", url_env="LAB_DB", read_only_account=True))


def test_a_binary_id_is_its_text_or_is_refused(query, url):
    kind = "blob" if url.startswith("sqlite") else "bytea"
    assert query(url, f"select cast('P007' as {kind}) as id").ids.to_list() == ["P007"]
    with pytest.raises(DataError, match="hexadecimal"):
        query(url, "select x'00ff' as id" if kind == "blob" else "select decode('00ff', 'hex') as id")


def test_an_interval_is_a_number_of_seconds(query, postgresql):
    table = query(postgresql, "select 1 as id, interval '2 days 1 second' as stay")
    assert (table.features["stay"][0], table.describe_columns()["stay"]) == (172_801, "number (a duration, in seconds)")


def test_an_id_in_a_32_bit_float_is_refused(query, postgresql):
    with pytest.raises(DataError, match="rounded"):
        query(postgresql, "select short as id from lab")


@pytest.mark.parametrize(("old", "new"), [(PASSWORD, f"{PASSWORD}-old"), ("@127.0.0.1", ""), ("postgresql://", "")])
def test_no_message_holds_the_password(query, postgresql, old, new):
    # Without a host, the password stands where the port belongs, and so nothing is dialled.
    with pytest.raises(DataError, match="Check the URL in LAB_DB") as caught:
        query(postgresql.replace(old, new))
    assert PASSWORD not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize(
    "data", ["{url}", {"query": "select 1", "url_env": "{url}"}, {"query": "select 1", "url": "{url}"}]
)
def test_a_url_in_the_settings_is_refused_and_not_repeated(data):
    url = f"postgresql://owner:{PASSWORD}@127.0.0.1/lab"
    data = url if isinstance(data, str) else {key: value.format(url=url) for key, value in data.items()}
    with pytest.raises(ConfigError, match=r"server\.data.*url_env") as caught:
        validate({"server": {"data": data}}, folder=Path(), source="federation.toml")
    assert PASSWORD not in str(caught.value)


def test_an_unset_variable_and_a_missing_extra_are_named(query, sqlite, monkeypatch):
    with pytest.raises(ConfigError, match=r"LAB_DB, .* is not set"):
        query("")
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    with pytest.raises(ConfigError, match=r"\[sql\]"):
        query(sqlite)
