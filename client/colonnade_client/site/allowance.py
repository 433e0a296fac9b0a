"""How often each person was scored online today. Scores of one person with other values would probe the site's row."""

import datetime
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from colonnade_client.site.ledger import Ledger
from colonnade_common.arrays import Mask
from colonnade_common.errors import ConfigError
from colonnade_common.federation.policy import Policy
from colonnade_common.storage.files import FILE_MODE, make_folder

FILE = "online.sqlite"
_EVERYONE = ""  # in place of an ID, which is never blank
# These statements suit SQLite 3.24, since Python uses the system's, and enterprise Linux has 3.26.
# A commit to the log outlives the process without waiting for the disk.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS scored (day TEXT, id TEXT, times INTEGER, PRIMARY KEY (day, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unlogged (job TEXT PRIMARY KEY, model_job TEXT, scored INTEGER, limited INTEGER);
"""
_COUNT = "INSERT INTO scored VALUES (?, ?, 1) ON CONFLICT (day, id) DO UPDATE SET times = times + 1"
_TIMES = "SELECT coalesce(max(times), 0) FROM scored WHERE day = ? AND id = ?"
_NOTE = """
INSERT INTO unlogged VALUES (?, ?, ?, ?)
ON CONFLICT (job) DO UPDATE SET scored = scored + excluded.scored, limited = limited + excluded.limited
"""


class Allowance:
    def __init__(self, ledger: Ledger, *, job: str, model_job: str) -> None:
        self._ledger, self._jobs, self._path = ledger, (job, model_job), ledger.path.with_name(FILE)
        make_folder(self._path.parent)
        if not self._path.exists():  # closing any descriptor of it would drop another session's locks
            os.close(os.open(self._path, os.O_CREAT, FILE_MODE))
        with self._explained():
            self._database = sqlite3.connect(self._path)
            self._database.executescript(_SCHEMA)

    def take(self, ids: Sequence[str], policy: Policy) -> Mask:
        """Return which of `ids` may be scored, once that is recorded."""
        day, granted = _today(), np.zeros(len(ids), np.bool_)
        limits = {_EVERYONE: np.inf if policy.max_predict_rows is None else policy.max_predict_rows}
        with self._explained(), self._database as database:
            for place, name in enumerate(ids):
                counted = [(day, name), (day, _EVERYONE)]
                if all(
                    database.execute(_TIMES, key).fetchone()[0] < limits.get(key[1], policy.max_scores_per_id)
                    for key in counted
                ):
                    database.executemany(_COUNT, counted)
                    granted[place] = True
            if ids:
                database.execute(_NOTE, (*self._jobs, int(granted.sum()), int((~granted).sum())))
        return granted

    def settle(self) -> None:
        """Add what was served to the ledger, a killed session's too, and forget who was scored on earlier days."""
        with self._explained(), self._database as database:
            database.execute("BEGIN IMMEDIATE")  # so that no other session counts between reading and deleting
            unlogged = database.execute("SELECT * FROM unlogged").fetchall()
            database.execute("DELETE FROM unlogged")
            for job, model_job, scored, limited in unlogged:
                self._ledger.append("served", job=job, model_job=model_job, scored_rows=scored, limited_rows=limited)
            database.execute("DELETE FROM scored WHERE day < ?", (_today(),))

    def close(self) -> None:
        try:
            self.settle()
        finally:
            self._database.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise ConfigError(f"cannot count scores in {self._path}: {error}. None is given until it can.") from None


def _today() -> str:
    return datetime.datetime.now(datetime.UTC).date().isoformat()
