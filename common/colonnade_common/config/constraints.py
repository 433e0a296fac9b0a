"""What a column's owner asks of a model."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from colonnade_common.config.base import Settings

FINE_BINS = 20  # the most that a column is cut into, before bins are merged

_Edges = Annotated[
    list[Annotated[float, Field(allow_inf_nan=False)]],
    Field(min_length=1, max_length=FINE_BINS - 1),
    AfterValidator(lambda edges: sorted(set(edges))),
]


class Constraints(Settings):
    monotone: dict[str, Literal[-1, 0, 1]] = Field(
        {},
        description="For trees and scorecards, by column: 1 if the score may only rise with it, and -1 if it may only "
        "fall. In a scorecard, 0 lets it do both.",
    )
    edges: dict[str, _Edges] = Field(
        {},
        description=f"By column, up to {FINE_BINS - 1} edges of its bins, for a scorecard and for the information "
        "value. A number on an edge goes to the lower bin.",
    )
