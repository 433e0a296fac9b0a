"""What the programs of all statistics have in common."""

from dataclasses import dataclass
from typing import Generic

from colonnade_common.arrays import Floats, Mask
from colonnade_common.models.plan import LearningPlan, Outputs
from colonnade_common.programs.program import Own, Program


@dataclass(frozen=True)
class Marks:
    groups: Floats  # rows × groups
    firsts: Mask  # rows × groups: each person's first row there


class Figures(LearningPlan, Program[Own, Marks, dict[str, Floats]], Generic[Own]):
    """Each party gets the figures that it is shown, by whose columns they are about."""

    outputs: Outputs  # the groups
