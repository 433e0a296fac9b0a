"""What a job asks of each party that holds data."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from colonnade_common.config.analysis import MAX_TIMES
from colonnade_common.config.base import ColumnName
from colonnade_common.config.constraints import Constraints
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.owners import Owner, keys_of
from colonnade_common.open.registry import ColumnDefences

# `positive = 1` and `positive = true` mean the label as it is written in the table.
_LabelText = Annotated[
    str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)
]


class Outcome(Constraints, Encoding):
    """The server's part: what is to be predicted."""

    label: str | list[str] | None = Field(None, description="The label column, or a list of them for multilabel.")
    time: ColumnName | None = Field(
        None, description="For survival: the column of times, until the event that `label` marks or until censoring."
    )
    entry: ColumnName | None = Field(
        None,
        description="For survival: the column of the times after which each row is at risk, if not from the start.",
    )
    strata: ColumnName | None = Field(
        None, description="For survival: a column each of whose values has its own baseline hazard."
    )
    times: Annotated[list[Annotated[float, Field(gt=0)]], AfterValidator(lambda times: sorted(set(times)))] = Field(
        [],
        max_length=MAX_TIMES,
        description="For survival: the times at which a model gives the probability of surviving, and `describe` its "
        "curves.",
    )
    exposure: ColumnName | None = Field(
        None,
        description="For counts and costs: the column of each row's time at risk, or of whatever else its label is in "
        "step with.",
    )
    as_of: ColumnName | None = Field(
        None, description="The column of each row's date. Of a client's events, only earlier ones count for that row."
    )
    positive: _LabelText | None = Field(
        None,
        description="The positive class of two, or in survival the event. Not needed for 0/1, false/true or no/yes, "
        "unless a survival label has a name such as `censored`.",
    )

    @property
    def label_names(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label or []


class Member(Encoding):
    """A client's part."""

    relay: Annotated[str | None, Owner.BOTH] = Field(
        None,
        min_length=1,
        max_length=100,
        description="The relay group: clients that hold the same columns for different rows. The site must set it too.",
    )
    optional: Annotated[bool, Owner.SERVER] = Field(
        False, description="At the server: keep the rows that this client lacks, in training and in scoring."
    )
    privacy: Annotated[ColumnDefences, Owner.PINNABLE] = Field(
        ColumnDefences(), description="Defences for this client's columns."
    )


# The server owns these, but a site that writes one in its own file pins it.
PINNABLE = keys_of(Member, Owner.PINNABLE)
