"""A client with events brings a row for each person and period. Only the server knows which of them it takes."""

import datetime
import logging
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages.absence import ABSENT
from colonnade_client.stages.align import Brought
from colonnade_client.stages.division import Division
from colonnade_common.arrays import Indices, Mask
from colonnade_common.data.events import Events
from colonnade_common.data.periods import Periods
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.data.tables.cleaner import type_of
from colonnade_common.errors import DataError
from colonnade_common.jobs.request import Request
from colonnade_common.models.plan import Forecast, JoinedTable
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.wire.job_pb2 import Days

log = logging.getLogger(__name__)

_COARSER = "Its site can set a coarser `every`, or the server narrower study.years."
_BYTES_A_CELL = 48  # as a summary, cleaned, whitened and masked


async def bring(attempt: Attempt, request: Request, table: Table) -> tuple[Table, Brought]:
    """Align the people of `table`, and return the rows that the job joins."""
    if not (attempt.events and (years := attempt.study.proposal.years)):
        return table, await attempt.bring(table, request)
    periods = Periods.of_years(attempt.settings.every, years)
    if not attempt.study.show_cohort:
        _check_room(attempt, periods, len(table), _COARSER)
    brought = await attempt.bring(table, request)
    _check_room(attempt, periods, len(brought.rows), _COARSER)
    least = max(attempt.settings.policy.rare_rows * request.is_statistic, RARE_ROWS)
    table, brought = await attempt.compute(partial(_by_period, attempt.events, periods, brought, request, least))
    attempt.joined = brought.table
    return table, brought


def _by_period(
    events: Events, periods: Periods, brought: Brought, request: Request, least: int
) -> tuple[Table, Brought]:
    assert brought.order is not None
    if not events.at(brought.rows, periods.starts[-1:])[1].any():
        message = "has no event before the last of the study's periods. Check `when`, `before` and study.years."
        raise DataError(f"this client {message}", public=message)
    table, kept = _rows(events, brought.rows, periods, request)
    owners = np.flatnonzero(kept) // len(periods)
    features, notes = table.features, list[str]()
    if not request.judged:  # a saved model takes the columns as it would in scoring
        features, notes = _of_enough_people(features, owners, least, "(suppressed)" if request.is_statistic else None)
    for note in notes:
        log.warning("%s", note)
    order = np.where(kept, kept.cumsum() - 1, ABSENT).reshape(-1, len(periods))[brought.order]
    order[brought.order == NOWHERE] = NOWHERE
    joined = JoinedTable(rows=order.size + request.optional, optional=request.optional, periods=len(periods))
    rows, notes = np.arange(len(table)), [*brought.notes, *notes]
    return replace(table, features=features), replace(
        brought, rows=rows, order=order.ravel(), table=joined, notes=notes
    )


async def to_score(attempt: Attempt, request: Request, division: Division) -> tuple[Table, Division]:
    """Return the people to score, each in every period of the days that the server names."""
    assert attempt.events is not None
    link, events = attempt.link, attempt.events
    days = await link.receive(Days)
    if not datetime.date(1000, 1, 1).toordinal() <= days.first <= days.last <= datetime.date(2999, 1, 1).toordinal():
        raise link.violation("impossible days")
    periods = Periods(events.recipe.every, *map(datetime.date.fromordinal, (days.first, days.last)))
    _check_room(attempt, periods, division.sizes.test, "Score fewer rows at a time.")
    size = division.sizes.test * len(periods)
    table, kept = await attempt.compute(partial(_rows, events, division.rows.test, periods, request), rows=size)
    places = (division.places.test[:, None] * len(periods) + np.arange(len(periods))).ravel()[kept]
    return table, replace(Division.to_score(size, places, np.arange(len(table)), table.ids), periods=len(periods))


def _rows(events: Events, people: Indices, periods: Periods, request: Request) -> tuple[Table, Mask]:
    """An optional client lacks a person until their first event. Otherwise having a row would foretell that event."""
    table, known = events.at(people, periods.starts)
    if not request.optional:
        return table, np.ones_like(known)
    return replace(table, ids=table.ids.filter(known), features=table.features.filter(known)), known


def _check_room(attempt: Attempt, periods: Periods, people: int, remedy: str) -> None:
    assert attempt.events is not None
    periods.check_room(people, remedy)
    cells = people * len(periods) * len(attempt.events.summaries)
    policy.check_forecast(attempt.settings.policy, Forecast(_BYTES_A_CELL * cells, 0))


def _of_enough_people(
    features: pl.DataFrame, owners: Indices, least: int, stand_in: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """The rules on rare cells count rows, and here one person fills many. So first take out what too few have."""
    columns, scarce, notes = [], [], []
    for column in features:
        cells = pl.DataFrame({"cell": column, "owner": owners})
        if type_of(column.dtype) == "category":
            holders = cells.drop_nulls().group_by("cell").agg(pl.col("owner").n_unique())
            if rare := holders.filter(pl.col("owner") < least)["cell"].cast(pl.String).to_list():
                words = column.cast(pl.String)
                column = words.set(words.is_in(rare).fill_null(False), stand_in).cast(column.dtype)
                cells = cells.with_columns(cell=column)
                notes.append(
                    f"Fewer than {least} people have {quote_some(sorted(rare))} in {quote(column.name)}, which "
                    f"therefore counts as {stand_in or 'blank'}."
                )
        if 0 < _differing(cells) < least or 0 < _differing(cells.drop_nulls()) < least:
            scarce.append(column.name)
            continue
        columns.append(column)
    if scarce:
        notes.append(
            f"Left out {count(len(scarce), 'column')} in which fewer than {least} people differ from the rest: "
            f"{quote_some(scarce)}."
        )
    if not columns:
        raise DataError(f"this client has no column left. {' '.join(notes)}")
    return pl.DataFrame(columns), notes


def _differing(cells: pl.DataFrame) -> int:
    """Count the people who ever differ from the commonest cell."""
    return cells.filter(pl.col("cell").ne_missing(pl.col("cell").mode().sort().first()))["owner"].n_unique()
