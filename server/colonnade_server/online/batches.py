"""Requests that arrive while one batch is scored make up the next."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from colonnade_common.alignment.notes import MAX_BATCH_ROWS
from colonnade_common.config.links import SERVER
from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import Table, check_drift
from colonnade_common.data.tables.drift import FEWEST_CELLS
from colonnade_common.data.tables.formats.records import Record
from colonnade_common.data.tables.placeholders import HUGE
from colonnade_common.data.tables.reader import read_records
from colonnade_common.errors import AbsentError, ColonnadeError
from colonnade_server.online.partners import Partners
from colonnade_server.online.rows import rows_in
from colonnade_server.scorer import Scorer

MAX_WAITING_ROWS = 5 * MAX_BATCH_ROWS
SCORED_AS_BLANK = "scored_as_blank"


@dataclass(frozen=True)
class Scores:
    rows: list[dict[str, Any]]
    model_job: str


@dataclass
class _Request:
    """It waits as bytes, which are far smaller than what they parse to. Only its turn tells which keys are read."""

    body: bytearray
    size: int  # in rows
    answer: asyncio.Future[Scores]
    rows: Sequence[Record] = ()

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


class Batcher:
    def __init__(self, partners: Partners, settings: TableSettings) -> None:
        self._partners, self._settings = partners, settings
        self._waiting: deque[_Request] = deque()
        self._arrival = asyncio.Event()

    async def score(self, body: bytearray) -> Scores:
        size = len(rows_in(body, ()))
        if sum(request.size for request in self._waiting) + size > MAX_WAITING_ROWS:
            raise AbsentError(f"more than {MAX_WAITING_ROWS:,} rows are waiting.")
        self._waiting.append(request := _Request(body, size, asyncio.get_running_loop().create_future()))
        self._arrival.set()
        return await request.answer

    async def run(self) -> None:
        """Run until cancelled."""
        while await self._arrival.wait():
            async with self._partners.turn:
                batch, room = [], MAX_BATCH_ROWS
                while self._waiting and (room := room - self._waiting[0].size) >= 0:
                    batch.append(self._waiting.popleft())
                if not self._waiting:
                    self._arrival.clear()
                try:
                    await self._answer(batch)
                except Exception as error:
                    for request in batch:
                        request.fail(error)
            await asyncio.sleep(0)

    async def _answer(self, batch: list[_Request]) -> None:
        scorer = self._partners.scorer
        for request in batch:
            try:
                request.rows = rows_in(
                    request.body,
                    [*self._settings.id_names, *self._settings.link.values(), *scorer.columns, *scorer.date_columns],
                )
            except ColonnadeError as error:
                request.fail(error)
        requests, tables = self._read(scorer, [request for request in batch if request.rows])
        if not requests:
            return
        results = (await self._partners.score(table := _joined(tables))).to_dicts()
        _mark_blanks(results, [row for request in requests for row in request.rows], table, scorer)
        rows = iter(results)
        for request in requests:
            scores = Scores([next(rows) for _ in request.rows], scorer.part.job)
            if not request.answer.done():
                request.answer.set_result(scores)

    def _read(self, scorer: Scorer, batch: list[_Request]) -> tuple[list[_Request], list[Table]]:
        """Return the requests that can be read, in the order of the tables' rows, and fail the others."""

        def read(rows: Sequence[Record]) -> Table:
            columns, undated = (
                scorer.columns | dict.fromkeys(scorer.date_columns, "date"),
                dict.fromkeys(scorer.date_columns),
            )
            rows = [{**undated, **row} for row in rows]
            table = read_records(
                rows, self._settings, section=SERVER, columns=columns, readings=scorer.profile.readings
            )
            scorer.dates(table)  # a bad one fails only its own request
            return table

        requests, tables = [request for request in batch if _is_plain(scorer, request.rows)], []
        if requests:
            with suppress(ColonnadeError):
                tables.append(read([row for request in requests for row in request.rows]))
        requests = requests if tables else []
        together = set(map(id, requests))
        for request in (request for request in batch if id(request) not in together):
            try:
                table = read(request.rows)
                check_drift(table, scorer.profile, section=SERVER, accept=self._settings.accept_drift)
            except ColonnadeError as error:
                request.fail(error)
            else:
                requests.append(request)
                tables.append(table)
        return requests, tables


def _mark_blanks(results: list[dict[str, Any]], asked: Sequence[Record], table: Table, scorer: Scorer) -> None:
    """Name the columns in which a row gave a value that its model took for a blank."""
    for status in {result["status"] for result in results}:
        pipeline = scorer.pipeline_behind(status)
        for name, rows in pipeline.blanks(table.features).items() if pipeline else ():
            for row in rows:
                if results[row]["status"] == status and asked[row][name] not in (None, ""):
                    results[row].setdefault(SCORED_AS_BLANK, []).append(name)


def _is_plain(scorer: Scorer, rows: Sequence[Record]) -> bool:
    """Whether `rows` read alike beside any others, and are too few to show drift. Reading them together is faster."""
    cells = (row.get(name) for name, kind in scorer.columns.items() if kind != "category" for row in rows)
    return (
        len(rows) < FEWEST_CELLS
        and not any(reading.unit for reading in scorer.profile.readings.values())
        and all(row.get(name) is None for name in scorer.date_columns for row in rows)
        and all(cell is None or (isinstance(cell, int | float) and abs(cell) < HUGE) for cell in cells)
    )


def _joined(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    # Each table has categories of its own.
    columns = zip(*(table.features.get_columns() for table in tables), strict=True)
    features = [
        pl.concat(part.cast(pl.String) if isinstance(part.dtype, pl.Categorical) else part for part in parts)
        for parts in columns
    ]
    ids, written = pl.concat(table.ids for table in tables), pl.concat(table.id_columns for table in tables)
    return replace(
        tables[0],
        ids=ids,
        id_columns=written,
        features=pl.DataFrame(features),
        text=pl.concat(table.text for table in tables),
    )
