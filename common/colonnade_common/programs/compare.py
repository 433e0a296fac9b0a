"""What the clients add, from the shares of each model's test margins, which each party has kept."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np
from pydantic import Field

from colonnade_common.arrays import Array
from colonnade_common.config.links import MAX_CLIENTS
from colonnade_common.models.context import Context
from colonnade_common.models.plan import Forecast, Outline, SomeRows
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import Opening, Shown
from colonnade_common.shares.ring import WIDE
from colonnade_common.tasks import task_named
from colonnade_common.tasks.paired_tally import PairedTally
from colonnade_common.tasks.spec import ADDED
from colonnade_common.tasks.tally import MARGIN_BITS, MARGIN_REACH, SHIFT_REACH, Findings, Scope, Truth


class Compare(Program[None, Truth, Findings | None]):
    """The final model comes first, and then one that was trained without each set of clients."""

    program: Literal["compare"] = "compare"
    test: SomeRows
    without: list[list[str]] = Field(min_length=1, max_length=MAX_CLIENTS + 1)

    @property
    def stored(self) -> Mapping[str, Outline]:
        shape = [self.test, 1 + len(self.without)]
        return {"margins": Outline(shape=shape, ring=64, bits=MARGIN_BITS, bound=MARGIN_REACH + SHIFT_REACH)}

    def words(self, kept: Sequence[Array | None]) -> dict[str, Array]:
        """A party that took no part in a model has shares of 0."""
        filled = [np.zeros((self.test, 1), WIDE) if own is None else own for own in kept]
        if [own.shape for own in filled] != [(self.test, 1)] * (1 + len(self.without)):
            raise ValueError("The models are not those that were tested.")
        return {"margins": np.hstack(filled)}

    @property
    def openings(self) -> tuple[Opening, ...]:
        return (ADDED,)

    def _tally(self) -> PairedTally:
        return PairedTally(task_named("binary"), Scope(self.test, 1 + len(self.without)))

    def _shows(self) -> list[Shown]:
        return self._tally().shows() * self.keeps(ADDED)

    @property
    def _remedy(self) -> str:
        return "Use fewer test rows."

    def _cost(self) -> Forecast:
        return Forecast(1e8 + 200 * (self.test + 5000) * (1 + len(self.without)), 2 * self._tally().traffic)

    async def _run(self, context: Context[Self, None, Truth]) -> Findings | None:
        truth = context.labels and replace(
            context.labels, labels=context.labels.labels.repeat(1 + len(self.without), 1)
        )
        return await self._tally().judge(context.shares["margins"], truth)
