"""The result of an SQL query. The database's URL is a secret, so no message may hold a part of it."""

import os
import re
from urllib.parse import unquote

from colonnade_common.config.table import FormatSettings, QuerySettings
from colonnade_common.data.tables.formats.layout import tidy_names
from colonnade_common.data.tables.formats.typed import TypedSource, column_of
from colonnade_common.errors import ConfigError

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
            from sqlalchemy import NullPool, create_engine

            engine = create_engine(re.sub("^postgres:", "postgresql:", url), poolclass=NullPool)
            if engine.name == "sqlite" and not (engine.url.query or os.path.isfile(engine.url.database or "")):
                raise FileNotFoundError("no such file")  # SQLite would make an empty one
            # The transaction is never committed.
            with engine.connect().execution_options(no_parameters=True, postgresql_readonly=True) as connection:
                remedy = f"Check the query under [{section}]."
                result = connection.exec_driver_sql(query.query)
                names = list(result.keys())
                self._single = [column[1] == _POSTGRESQL_REAL for column in result.cursor.description or ()]
                rows = result.fetchall()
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


def _without_secrets(message: str, url: str) -> str:
    """Hide every word of the URL, because in a malformed one a part of the password can pass for the host."""
    private = url.partition("://")[2] or url
    words = {*re.findall(r"[^\W_]+", f"{private} {unquote(private)}")}
    return re.sub(r"[^\W_]+", lambda word: "…" if word[0] in words else word[0], message)
