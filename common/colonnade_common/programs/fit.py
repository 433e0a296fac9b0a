"""Fitting a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Self

from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Context, Fitted, Fitting, Holding, Labels, Progress, Shares
from colonnade_common.models.curve import KEPT, VALIDATION_CLAMPED, curve_shown, open_curve
from colonnade_common.models.plan import FitPlan, Forecast
from colonnade_common.models.spec import STOP
from colonnade_common.programs.program import Program
from colonnade_common.shares.disclosure import EVERYONE, Opening, Shown


class Fit(FitPlan, Program[Holding, Labels, Fitted]):
    program: Literal["fit"] = "fit"

    on_cluster = True

    @property
    def openings(self) -> tuple[Opening, ...]:
        return self.spec.opens

    def _shows(self) -> list[Shown]:
        settings = self.spec.settings.model_validate(self.settings)
        return [
            Shown(EVERYONE, STOP, settings.most_decisions(patient=bool(self.patience))),
            curve_shown(self, settings.most_steps),
            *self.spec.load().shows(self),
        ]

    @property
    def _remedy(self) -> str:
        return self.spec.load().REMEDY

    def _cost(self) -> Forecast:
        cost = self.spec.load().fit_forecast(self)
        # Turning a party's statistics back to its own columns takes a matrix of its columns by its inputs.
        turns = [8 * self.columns[party] * self.widths[party] for party in self.parties if self.readers(party)]
        return Forecast(cost.memory + 3 * max(turns, default=0), cost.traffic + sum(turns), cost.disk)

    async def _run(self, context: Context[Self, Holding, Labels]) -> Fitted:
        progress = _WithLosses(context.progress, context.shares)
        own = {name: value for name, value in context.shares.items() if name not in KEPT}
        fitting = Fitting(**vars(replace(context, shares=own, progress=progress)))
        fitted = replace(await self.spec.load().fit(fitting), curve=await open_curve(fitting))
        if fitted.curve and progress.is_validation_clamped:
            fitted.notes.setdefault(SERVER, []).append(VALIDATION_CLAMPED)
        return fitted


class _WithLosses(Progress):
    """Adds the losses so far to each checkpoint."""

    def __init__(self, inner: Progress, restored: Shares) -> None:
        super().__init__()
        self._inner, self.losses = inner, {name: restored[name] for name in KEPT if name in restored}

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        await self._inner.step_done(step, total, lambda: {**shares(), **self.losses})
