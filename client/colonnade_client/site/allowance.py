"""The IDs that were tried each day, and how often each person was scored online. Each is counted before it is used."""

import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from colonnade_common.arrays import Mask
from colonnade_common.errors import ConfigError
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.study import today
from colonnade_common.storage.files import FILE_MODE, make_folder
from colonnade_common.storage.ledger import Ledger

FILE = "online.sqlite"
# These statements suit SQLite 3.24, since Python uses the system's, and enterprise Linux has 3.26.
# A commit to the log outlives the process without waiting for the disk.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS scored (day TEXT, id TEXT, times INTEGER, PRIMARY KEY (day, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS unlogged (job TEXT PRIMARY KEY, model_job TEXT, scored INTEGER, limited INTEGER);
CREATE TABLE IF NOT EXISTS tried (
    day TEXT, model_job TEXT, job TEXT, ids INTEGER, logged INTEGER, PRIMARY KEY (day, model_job, job)
);
CREATE TABLE IF NOT EXISTS due (
    receipt TEXT, since INTEGER, job TEXT, model_job TEXT, tried INTEGER, scored INTEGER, limited INTEGER
);
"""
_COUNT = "INSERT INTO scored VALUES (?, ?, 1) ON CONFLICT (day, id) DO UPDATE SET times = times + 1"
_TIMES = "SELECT coalesce(max(times), 0) FROM scored WHERE day = ? AND id = ?"
_ALL_TIMES = "SELECT coalesce(sum(times), 0) FROM scored WHERE id = ?"
_TRIED = "SELECT coalesce(sum(ids), 0), coalesce(sum(ids * (job = ?)), 0) FROM tried WHERE day = ? AND model_job = ?"
_TRY = """
INSERT INTO tried VALUES (?, ?, ?, ?, ?)
ON CONFLICT (day, model_job, job) DO UPDATE SET ids = ids + excluded.ids, logged = logged + excluded.logged
"""
_MAKE_DUE = """
INSERT INTO due SELECT lower(hex(randomblob(8))), ?, job, model_job, sum(tried), sum(scored), sum(limited) FROM (
    SELECT job, model_job, 0 AS tried, scored, limited FROM unlogged
    UNION ALL SELECT job, model_job, ids - logged, 0, 0 FROM tried WHERE ids > logged
) GROUP BY job, model_job
"""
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

    def try_list(self, ids: int, most: int | None) -> bool:
        """Count a batch's whole list, or none of it. An interrupted job's is counted once. Its offer logs it."""
        job, model_job = self._jobs
        with self._explained(), self._database as database:
            tried, own = database.execute(_TRIED, (job, day := _today(), model_job)).fetchone()
            more = max(ids - own, 0)
            if fits := most is None or tried + more <= most:
                database.execute(_TRY, (day, model_job, job, more, more))
        return fits

    def try_ids(self, ids: int, most: int | None) -> int:
        """Return how many of an online batch's IDs may be tried, once that is recorded."""
        job, model_job = self._jobs
        with self._explained(), self._database as database:
            tried, _ = database.execute(_TRIED, (job, day := _today(), model_job)).fetchone()
            ids = ids if most is None else max(min(ids, most - tried), 0)
            database.execute(_TRY, (day, model_job, job, ids, 0))
        return ids

    def take(self, ids: Sequence[str], policy: Policy) -> Mask:
        """Return which of `ids` may be scored, once that is recorded. More scores of one person would probe the row."""
        day, granted = _today(), np.zeros(len(ids), np.bool_)
        with self._explained(), self._database as database:
            for place, name in enumerate(ids):
                if database.execute(_TIMES, (day, name)).fetchone()[0] < policy.max_scores_per_id:
                    database.execute(_COUNT, (day, name))
                    granted[place] = True
            if ids:
                database.execute(_NOTE, (*self._jobs, int(granted.sum()), int((~granted).sum())))
        return granted

    def settle(self) -> None:
        """Add what was served to the ledger, a killed session's too. A line's receipt shows if it is there."""
        with self._explained(), self._database as database:
            database.execute(_MAKE_DUE, (self._ledger.size,))
            database.execute("DELETE FROM unlogged")
            database.execute("UPDATE tried SET logged = ids WHERE ids > logged")
        with self._explained(), self._database as database:
            database.execute("BEGIN IMMEDIATE")  # so that no other session writes the same lines
            for receipt, since, job, model_job, *numbers in database.execute("SELECT * FROM due").fetchall():
                if all(entry.get("receipt") != receipt for entry in self._ledger.read(since)[0]):
                    counts = dict(zip(("ids_tried", "scored_rows", "limited_rows"), numbers, strict=True))
                    self._ledger.append("served", job=job, model_job=model_job, **counts, receipt=receipt)
            database.execute("DELETE FROM due")

    def scored(self) -> list[tuple[str, str, int]]:
        """Return each day, ID and number of scores online. Release 0.2.0 kept a day's total under a blank ID."""
        with self._explained():
            return self._database.execute("SELECT day, id, times FROM scored WHERE id != ''").fetchall()

    def forget(self, ids: Collection[str]) -> int:
        """Delete a person's counts, from the file's free pages and its log too. Return the scores that they had."""
        with self._explained():
            with self._database as database:
                rows = [(name,) for name in ids]
                times = sum(database.execute(_ALL_TIMES, row).fetchone()[0] for row in rows)
                database.executemany("DELETE FROM scored WHERE id = ?", rows)
            database.execute("VACUUM")
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise ConfigError(f"{self._path} is busy, so its log may still hold the ID. Run this again.")
        return int(times)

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
    return today().isoformat()
