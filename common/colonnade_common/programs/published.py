"""What a site may publish of its own results. It travels as JSON, and the server checks it like a config file."""

from typing import Annotated, Literal

from pydantic import Field

from colonnade_common.config.base import Settings

MAX_NAME = 1000

_Text = Annotated[str, Field(max_length=MAX_NAME)]
_Figure = Annotated[float, Field(allow_inf_nan=False)]

Statistic = Literal["count", "missing", "mean", "deviation"]


class Line(Settings):
    """A row of Table 1. Its `values` are overall and then by class, and null where they are suppressed."""

    column: _Text
    level: _Text = ""
    statistic: Statistic
    values: list[_Figure | None]


class Effect(Settings):
    estimate: _Figure
    std_error: _Figure
    low: _Figure
    high: _Figure
    p: _Figure
    ratio: _Figure | None = None
    ratio_low: _Figure | None = None
    ratio_high: _Figure | None = None
    reference: _Text | None = None


class Published(Settings):
    effects: dict[_Text, Effect | None] | None = None
    coefficients: dict[_Text, _Figure | list[_Figure] | None] | None = None
    column_gain: dict[_Text, _Figure] | None = None
