"""A row of Table 1, as a summary has it."""

from typing import Annotated, Literal

from pydantic import Field

from colonnade_common.config.base import Settings
from colonnade_common.models.legend import MAX_NAME

_Text = Annotated[str, Field(max_length=MAX_NAME)]
_Figure = Annotated[float, Field(allow_inf_nan=False)]

Statistic = Literal["count", "missing", "mean", "deviation", "lower_quartile", "median", "upper_quartile"]


class Line(Settings):
    """A row of Table 1. Its `values` are overall and then by class, and null where they are suppressed."""

    column: _Text
    level: _Text = ""
    statistic: Statistic
    values: list[_Figure | None]
    difference: _Figure | None = None  # of a mean or a count: the largest between two groups, standardised
