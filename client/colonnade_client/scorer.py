"""This client's part of a model and its table to score, loaded once for any number of rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages import periods, programs, sealed
from colonnade_client.stages.absence import Absence
from colonnade_client.stages.division import Division
from colonnade_client.training import method_for
from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.data.codes import Coder
from colonnade_common.data.partition import Partition
from colonnade_common.data.scoring import Pipeline
from colonnade_common.data.signals import Rows, SignalProfile
from colonnade_common.data.tables import Table
from colonnade_common.errors import ConfigError
from colonnade_common.jobs.request import Request
from colonnade_common.models.parts import load_part
from colonnade_common.programs.explain import Explain, Variants
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Scorer:
    attempt: Attempt
    request: Request  # with what training settled
    state: State
    pipeline: Pipeline | None  # none, for signals
    table: Table
    summary: dict[str, Any]  # of how the table was read

    @classmethod
    async def load(cls, attempt: Attempt, request: Request) -> Self:
        site, model_job = attempt.settings, attempt.offer.model_job
        part = load_part(
            attempt.site.job_folder(model_job), party=attempt.site.name, job=model_job, site_key=attempt.site.key
        )
        request = policy.agree_to_score(site, request, part)
        if (has_columns := bool(part.state["preparation"])) == (site.signal is not None):
            raise ConfigError(
                f"the model was trained on {'columns' if has_columns else 'signals'}. Set `signal` as it was then."
            )
        pipeline = (
            Pipeline.from_state(part.state, raw=request.spec.raw_columns, device=site.device) if has_columns else None
        )
        table, summary = await attempt.read_to_score(part.state, pipeline.columns if pipeline else {})
        method_for(request)
        return cls(attempt, request, part.state, pipeline, table, summary)

    async def accept(self) -> None:
        if not self.request.reasons:
            return await self.attempt.accept(self.request)
        return await self.attempt.accept(self.request, explained=len(self._published), texts=self._texts)

    async def score(self, division: Division) -> None:
        if not self.attempt.by_period:
            return await self._score(division)
        table, division = await periods.to_score(self.attempt, self.request, division)
        return await replace(self, table=table)._score(division)

    async def _score(self, division: Division) -> None:
        features = await self._features(division.rows.test)
        await method_for(self.request).score(self.attempt, self.request, self.state, division, features)
        if self.request.reasons:
            await self._explain(division, np.asarray(features))

    async def _features(self, rows: Indices) -> Rows:
        if self.pipeline:
            return await self.attempt.compute(
                partial(self.pipeline.transform, self.table.features, rows), rows=len(rows)
            )
        if not len(rows):
            return np.empty((0, len(self._coder.names) if self._coder else 0))
        signals = await self.attempt.signals(
            self.table, rows, SignalProfile.from_state(self.state.get("signal_profile"))
        )
        return await self.attempt.compute(partial(self._coder.transform, signals)) if self._coder else signals

    @cached_property
    def _coder(self) -> Coder | None:
        return (
            Coder.from_state(self.state["coder"], device=self.attempt.settings.device) if self.state["coder"] else None
        )

    @cached_property
    def _published(self) -> list[str | None]:
        """The site's text for each column. A signal counts as one column."""
        site = self.attempt.settings
        names = list(self.pipeline.columns) if self.pipeline else [site.signal.column if site.signal else ""]
        return [site.policy.reasons.get(name) for name in names]

    @cached_property
    def _texts(self) -> list[str]:
        return sorted(set(filter(None, self._published)))

    async def _explain(self, division: Division, features: Floats) -> None:
        request, link = self.request, self.attempt.link
        inputs, absence = (
            request.spec.load().load_inputs(self.state["inputs"]),
            Absence.of(request, self.state.get("absent")),
        )

        def variants(block: slice) -> list[Array]:
            block = slice(block.start * division.periods, block.stop * division.periods)
            own = slice(*np.searchsorted(division.places.test, [block.start, block.stop]))
            places, rows = division.places.test[own] - block.start, division.rows.test[own]
            part = Division.to_score(block.stop - block.start, places, rows, self.table.ids)
            blank = np.full_like(features[own], np.nan if request.spec.raw_columns else 0)
            found = self.pipeline.variants(self.table.features, rows) if self.pipeline else [features[own], blank]
            return [
                sealed.job_inputs(absence, inputs, Partition(each[:0], each[:0], each), part).test for each in found
            ]

        expected = sealed.scoring_plan(request, self.state, division)
        plan = await programs.receive_plan(
            self.attempt, Explain, width=inputs.width, expected=expected, periods=division.periods
        )
        if plan.reasons > request.reasons or plan.explained[self.attempt.site.name] != len(self._published):
            raise link.violation("a plan that differs from its offer")
        texts = [1 + self._texts.index(text) if text else 0 for text in self._published]
        own = Variants(inputs, variants, texts, np.isin(np.arange(plan.test), division.places.test // division.periods))
        await programs.run(self.attempt, plan, own, words=self.state["model"]["shares"])
