"""What Newton's method asks of a way to find its steps."""

from abc import ABC, abstractmethod

from colonnade_common.models.linear.information import Information
from colonnade_common.models.linear.objective import Point
from colonnade_common.shares.values import Shared


class Steps(ABC):
    kept: dict[str, Shared]  # what a resumed fit needs

    async def look_ahead(self, point: Point) -> None:  # noqa: B027
        """Begin on a point while the step to it is tested. It may yet be given up, so this opens nothing."""

    @abstractmethod
    async def step(self, point: Point) -> tuple[Shared, bool]:
        """Return the step from `point`, and whether it is the last."""

    async def is_rounding(self, step: Shared) -> bool:
        """Tell, while a step is tested, whether it is too short to take, and so the last after all."""
        return False

    async def finish(self, point: Point, step: Shared) -> tuple[Shared, bool, Information | None]:
        """Return the last step, whether the classes separate, and what the Hessian says of the weights."""
        return step, False, None
