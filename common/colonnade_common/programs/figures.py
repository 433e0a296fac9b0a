"""What the programs of all statistics have in common."""

from dataclasses import dataclass
from typing import Generic, Self

from pydantic import Field, model_validator

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.models.plan import LearningPlan, Outputs
from colonnade_common.programs.program import Own, Program


@dataclass(frozen=True)
class Marks:
    groups: Floats  # rows × groups
    firsts: Mask  # rows × groups: each person's first row there


class Figures(LearningPlan, Program[Own, Marks, dict[str, Floats]], Generic[Own]):
    """Each party gets the figures that it is shown, by whose columns they are about."""

    outputs: Outputs  # the groups
    published: list[str] = Field([])  # the clients whose figures the server is shown

    @model_validator(mode="after")
    def _only_clients_publish(self) -> Self:
        if not set(self.published) <= set(self.parties[1:]):
            raise ValueError("it would publish the figures of a party that is no client")
        return self

    def readers(self, party: str) -> list[str]:
        return [*[party] * (party in self.shown), *[SERVER] * (party in self.published)]
