"""What the programs of all statistics have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Generic

from pydantic import Field

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.analysis import MAX_TIMES
from colonnade_common.models.plan import LearningPlan, Outputs
from colonnade_common.programs.program import Own, Program


@dataclass(frozen=True)
class Marks:
    """What the server puts in about its rows."""

    groups: Floats  # rows × (all, and then each class), unless some party's column gives the groups
    people: Indices  # the number of each one's ID
    labels: Floats
    times: Sequence[float] = ()  # of the survival curves


class Figures(LearningPlan, Program[Own, Marks, dict[str, Floats]], Generic[Own]):
    """Each party gets the figures that it is shown, by whose columns they are about.

    A condition that is refused gives none at all.
    """

    outputs: Outputs  # the groups
    times: int = Field(0, ge=0, le=MAX_TIMES)  # of the survival curves
    binned: dict[str, Annotated[int, Field(ge=0, le=4096)]] = Field({})  # each party's columns that are in bins
