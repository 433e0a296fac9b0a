"""The calendar periods for each of which a client with events brings a row."""

import datetime
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import polars as pl

from colonnade_common.arrays import Indices
from colonnade_common.config.events import Every
from colonnade_common.errors import ConfigError

MAX_PERIOD_ROWS = 10_000_000
LENGTHS: dict[Every, str] = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q", "year": "1y"}


@dataclass(frozen=True)
class Periods:
    """From the period that holds the `first` day to that of the `last`. Weeks begin on Monday."""

    every: Every
    first: datetime.date
    last: datetime.date

    @classmethod
    def of_years(cls, every: Every, years: tuple[int, int]) -> Self:
        return cls(every, datetime.date(years[0], 1, 1), datetime.date(years[1], 12, 31))

    @cached_property
    def starts(self) -> pl.Series:
        length = LENGTHS[self.every]
        return pl.date_range(pl.lit(self.first).dt.truncate(length), self.last, length, eager=True)

    def __len__(self) -> int:
        return len(self.starts)

    def holding(self, dates: pl.Series) -> Indices:
        return (self.starts.search_sorted(dates, side="right").cast(pl.Int64) - 1).to_numpy()

    def check_room(self, people: int, remedy: str) -> None:
        """A client's peers are not told the length of its table."""
        if people * len(self) > MAX_PERIOD_ROWS:
            excess = (
                f"a row for each of {len(self):,} {self.every}s would make more than {MAX_PERIOD_ROWS:,} rows, which "
                f"is the limit. {remedy}"
            )
            raise ConfigError(f"for {people:,} people, {excess}", public=f"found that {excess}")
