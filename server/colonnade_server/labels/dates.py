"""The date of each of the server's rows, in training and in scoring. No client is told it."""

import datetime
import logging
from dataclasses import replace

import polars as pl

from colonnade_common.arrays import Mask
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.cells import count, quote
from colonnade_common.errors import DataError
from colonnade_common.jobs.study import Years, today

log = logging.getLogger(__name__)

_FAR_YEARS = 20


def with_dates_apart(table: Table, name: str) -> Table:
    """The date is no feature: a model is used on later ones."""
    features = pl.DataFrame([column for column in table.features if column.name != name])
    text = pl.DataFrame(table.text.to_dict() | {name: table.features[name].dt.date()})
    return replace(table, features=features, text=text)


def within_years(dates: pl.Series, labelled: Mask, given: Years | None) -> tuple[Mask, Years, list[str]]:
    """Return the `labelled` rows that have a date in the study's years, those years, and notes on the other rows."""
    years = dates.dt.year()
    if not len(present := years.filter(labelled).drop_nulls().sort()):
        raise DataError(f"no labelled row has a date in {quote(dates.name)}. Check as_of under [server].")
    first, last = given or (present[0], present[-1])
    kept = labelled & years.is_between(first, last).fill_null(False).to_numpy()
    if not kept.any():
        raise DataError(
            f"{quote(dates.name)} runs from {present[0]} to {present[-1]}, outside study.years. Widen that."
        )
    lacking = {
        f"with no date in {quote(dates.name)}": int(labelled.sum()) - len(present),
        f"from outside the study's years, {first} to {last}": len(present) - int(kept.sum()),
    }
    return kept, (first, last), [f"Left out {count(rows, 'row')} {why}." for why, rows in lacking.items() if rows]


def check_test_from(day: datetime.date, dates: pl.Series, ids: pl.Series) -> list[str]:
    if (late := dates >= day).all() or not late.any():
        raise DataError(
            f"test_from = {day} leaves no {'training' if late.all() else 'test'} rows, since {quote(dates.name)} runs "
            f"from {dates.sort()[0]} to {dates.sort()[-1]}. Choose a day between those under [job]."
        )
    seen = ids.filter(late).is_in(ids.filter(~late).implode()).sum()
    return [f"{seen:,} of the rows from {day} on are of IDs that have earlier rows, on which the model trains."] * bool(
        seen
    )


def check_dated(table: Table, name: str) -> list[str]:
    """In a file of past cases, a row that was scored as of today would see its own future."""
    if name not in table.features.columns:
        log.warning("%s", note := f"The table has no column {quote(name)}, so every row is scored as of today.")
        return [note]
    if len(blank := table.features[name].is_null().arg_true()):
        raise DataError(
            f"the table to score has {count(len(blank), 'row')} with no date in {quote(name)} (first in row "
            f"{blank[0] + 1:,}). Give each a date, or remove the column to score every row as of today."
        )
    return []


def dates_to_score(table: Table, name: str, years: Years) -> pl.Series:
    """A row with no date, or with one to come, is scored as of today."""
    if name not in table.features.columns:
        return pl.repeat(today(), len(table), eager=True)
    dates = table.features[name].dt.date().fill_null(today())
    if len(far := dates.filter(dates.dt.year() > today().year + _FAR_YEARS)):
        raise DataError(
            f"{quote(name)} has {far[0]}, which looks like a placeholder. Correct it, or leave that row out."
        )
    dates = dates.clip(upper_bound=today())
    if len(early := dates.filter(dates.dt.year() < years[0])):
        raise DataError(
            f"{quote(name)} has {early[0]}, which is before {years[0]}, the first year of the model's study. "
            "Correct it, or leave that row out."
        )
    return dates


def days_to_name(dates: pl.Series, years: Years) -> tuple[datetime.date, datetime.date]:
    """Return the days for which the clients bring rows: today, or all of the study's years, or all since, or both."""
    first, last = dates.sort()[0], dates.sort()[-1]
    if first == today():
        return first, last
    start = datetime.date(years[0] if first.year <= years[1] else years[1] + 1, 1, 1)
    return start, today() if last.year > years[1] else min(datetime.date(years[1], 12, 31), today())
