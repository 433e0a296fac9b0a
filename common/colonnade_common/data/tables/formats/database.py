"""The result of an SQL query. The database's URL is a secret, so no message may hold a part of it."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from colonnade_common.config.table import FormatSettings, QuerySettings
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TypedSource, column_of
from colonnade_common.errors import ConfigError

if TYPE_CHECKING:
    from sqlalchemy import Connection

_POSTGRESQL_REAL = 700  # the code of its 32-bit floats


class Query(TypedSource):
    def __init__(self, query: QuerySettings, form: FormatSettings, section: str | None) -> None:
        super().__init__(query.name, form, section)
        url = os.environ.get(query.url_env, "").strip()
        if not url:
            raise ConfigError(
                f"the environment variable {query.url_env}, which url_env under [{section}] names, is not set. "
                "Set it to the database's URL, such as postgresql://user:password@host/database."
            )
        remedy = f"Check the URL in {query.url_env}, and that the database is running."
        try:
            with _reading_connection(url, query, section) as connection:
                remedy = f"Check the query under [{section}]. It must be one SELECT, and change nothing."
                result = connection.exec_driver_sql(query.query)
                names = list(result.keys())
                self._single = [column[1] == _POSTGRESQL_REAL for column in result.cursor.description or ()]
                rows = result.fetchall()
        except ConfigError:
            raise
        except ImportError as error:
            raise ConfigError(
                f"{self.name} needs the package {error.name}. The extra `sql` has what SQLite and PostgreSQL need: "
                'pip install ".[sql]" in Colonnade\'s folder. For another database, install its driver too.'
            ) from None
        except Exception as error:  # each driver has errors of its own
            cause = _without_secrets(str(getattr(error, "orig", error)), url).partition("\n")[0]
            raise self.fault(f"failed ({cause}). {remedy}") from None
        self.check_width(len(names))
        self.names = tidy_names(names)
        self._hold([column_of([row[position] for row in rows]) for position in range(len(names))])

    def exact_below(self, position: int) -> float:
        return 2.0**24 if self._single[position] else super().exact_below(position)


@contextmanager
def _reading_connection(written: str, query: QuerySettings, section: str | None) -> Iterator["Connection"]:
    """The database itself refuses to write. A rollback would not do, since a statement can commit."""
    from sqlalchemy import NullPool, create_engine, make_url

    url = make_url(re.sub("^postgres:", "postgresql:", written))
    kind, options = url.get_backend_name(), dict[str, Any]()
    if kind == "sqlite":
        file = url.database or ""
        file = file if file.startswith("file:") else Path(file).absolute().as_uri()
        url = url.set(database=file).update_query_dict({"uri": "true", "mode": "ro"})
    elif kind == "postgresql":
        # The query becomes the body of a cursor, which can only be a SELECT. Psycopg 3 declares that by the
        # extended protocol, which takes no second statement, so nothing can end the read-only transaction.
        url, options = url.set(drivername="postgresql+psycopg"), {"postgresql_readonly": True, "stream_results": True}
    elif not query.read_only_account:
        raise ConfigError(
            f"{query.name} could change its database, since only SQLite and PostgreSQL can be opened for reading "
            f"alone. Use an account that can only read, and add read_only_account = true to its query in [{section}]."
        )
    with create_engine(url, poolclass=NullPool).connect() as connection:
        if isinstance(driver := connection.connection.dbapi_connection, sqlite3.Connection):
            driver.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # ATTACH and VACUUM INTO would write other files
        yield connection.execution_options(no_parameters=True, **options)


def _without_secrets(message: str, url: str) -> str:
    """Hide every word of the URL, because in a malformed one a part of the password can pass for the host."""
    private = url.partition("://")[2] or url
    words = {*re.findall(r"[^\W_]+", f"{private} {unquote(private)}")}
    return re.sub(r"[^\W_]+", lambda word: "…" if word[0] in words else word[0], message)
