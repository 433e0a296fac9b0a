"""Fitting a model."""

from typing import Literal, Self

from colonnade_common.models.context import Context, Fitted, Fitting, Holding, Labels
from colonnade_common.models.plan import FitPlan, Forecast
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import Opening


class Fit(FitPlan, Program[Holding, Labels, Fitted]):
    program: Literal["fit"] = "fit"

    on_cluster = True

    @property
    def openings(self) -> tuple[Opening, ...]:
        return self.spec.opens

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        cost = self.spec.load().fit_forecast(self)
        # Turning a party's statistics back to its own columns takes a matrix of its columns by its inputs.
        turns = [8 * self.columns[party] * self.widths[party] for party in self.shown]
        return Forecast(cost.memory + 3 * max(turns, default=0), cost.traffic + sum(turns), cost.disk)

    async def _run(self, context: Context[Self, Holding, Labels]) -> Fitted:
        return await self.spec.load().fit(Fitting(**vars(context)))
