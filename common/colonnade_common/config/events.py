"""The settings of a table in which a row is an event, and of the columns that are made from it."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from colonnade_common.config.base import ColumnName, Settings

Every = Literal["day", "week", "month", "quarter", "year"]
Take = Literal["last", "first", "mean", "min", "max", "sum", "count", "any"]

_CENTURY = 36_525  # days


def _as_words(given: object) -> object:
    values = given if isinstance(given, list) else [given]
    return [str(value).lower() if isinstance(value, int | float) else value for value in values]


class Summary(Settings):
    """One column, made from a person's earlier events."""

    of: ColumnName | None = Field(None, description="The column whose cells are taken. `count` and `any` need none.")
    where: dict[str, Annotated[list[str], BeforeValidator(_as_words), Field(min_length=1)]] = Field(
        {}, description='Only the events that have this value, or one of a list, such as { test = "HDL" }.'
    )
    take: Take = Field("last", description="What is made of those events.")
    days: int | None = Field(None, ge=1, le=_CENTURY, description="How far to look back. By default there is no limit.")

    @model_validator(mode="after")
    def _has_cells_to_take(self) -> Self:
        if not self.of and self.take not in ("count", "any"):
            raise ValueError(f'take = "{self.take}" needs `of`, the column to take it from; or take "count" or "any"')
        return self


class EventSettings(Settings):
    when: ColumnName | None = Field(
        None, description="Makes each row an event or a snapshot, and names the column of its date."
    )
    every: Every = Field(
        "month", description="The period. A row of the server's gets the events from before its own period began."
    )
    lag: int = Field(0, ge=0, le=_CENTURY, description="The days that an event takes to arrive in this table.")
    before: datetime.date | None = Field(
        None, description="Events count only if they precede this day. Needed if the server has no `as_of`."
    )
    columns: dict[str, Summary] = Field(
        {}, max_length=1000, description="The columns to make of each person's events. By default, the latest row."
    )

    @model_validator(mode="after")
    def _has_dates(self) -> Self:
        if not self.when and (self.columns or self.before or self.lag or self.every != "month"):
            raise ValueError("columns, every, lag and before are for events; name the column of their dates in `when`")
        for name, summary in self.columns.items():
            if summary.of == self.when and summary.take not in ("first", "last", "count", "any"):
                raise ValueError(f'columns.{name} can take only the "first" or the "last" of the events\' dates')
        return self
