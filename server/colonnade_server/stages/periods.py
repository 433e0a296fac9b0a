"""Taking, of the rows that a client with events brings for a person, that of the period which holds the row's date."""

from dataclasses import replace

import numpy as np
import polars as pl

from colonnade_common.arrays import Indices
from colonnade_common.data.periods import Periods
from colonnade_common.jobs.study import Years
from colonnade_common.models.plan import MAX_ROWS, JoinedTable
from colonnade_common.wire.job_pb2 import Days
from colonnade_server.attempt import Attempt
from colonnade_server.labels.dates import days_to_name
from colonnade_server.labels.table import LabelledTable
from colonnade_server.stages.align import Cohort


def in_periods(attempt: Attempt, cohort: Cohort, labelled: LabelledTable) -> Cohort:
    """A person's place becomes place × periods + period."""
    tables, places = dict(cohort.tables), dict(cohort.places)
    for name, every in attempt.every.items():
        if labelled.dates is None or not labelled.years or name not in tables:
            raise attempt.links[name].violation("periods in a job that has none")
        periods, optional = Periods.of_years(every, labelled.years), tables[name].optional
        # A client refuses far fewer rows than the most, and the job then ends with its reason.
        size = min((tables[name].rows - optional) * len(periods), MAX_ROWS - 1)
        tables[name] = JoinedTable(rows=size + optional, optional=optional, periods=len(periods))
        own = places[name].astype(np.int64) * len(periods) + periods.holding(labelled.dates.gather(cohort.rows))
        places[name] = np.where(cohort.supplied[name], own, size).astype(np.int32)
    return replace(cohort, tables=tables, places=places)


async def announce_days(attempt: Attempt, dates: pl.Series, years: Years) -> tuple[dict[str, int], dict[str, Indices]]:
    """In scoring, return each client's number of periods, if it has several, and the place of each row among them."""
    first, last = days_to_name(dates, years)
    counts, places = {}, dict[str, Indices]()
    for name, every in attempt.every.items():
        periods = Periods(every, first, last)
        periods.check_room(len(dates), "Score fewer rows at a time.")
        await attempt.links[name].send(Days(first=first.toordinal(), last=last.toordinal()))
        if len(periods) > 1:
            counts[name] = len(periods)
            places[name] = (np.arange(len(dates)) * len(periods) + periods.holding(dates)).astype(np.int32)
    return counts, places
