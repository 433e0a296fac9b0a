"""This client's part of a model and its table to score, loaded once for any number of rows."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.site import policy
from colonnade_client.stages import periods, programs, sealed
from colonnade_client.stages.absence import MARK, Absence
from colonnade_client.stages.division import Division
from colonnade_client.training import method_for
from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.data.codes import Coder
from colonnade_common.data.custom import code_names
from colonnade_common.data.partition import Partition
from colonnade_common.data.scoring import Pipeline
from colonnade_common.data.signals import Rows, SignalProfile
from colonnade_common.data.tables import Table
from colonnade_common.jobs.request import Request
from colonnade_common.models.context import InputMap, Typical
from colonnade_common.models.parts import load_part
from colonnade_common.programs.explain import Explain, Variants, left_out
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
        site, model_job = attempt.settings, attempt.offer.model_job or request.judged
        part = load_part(
            attempt.site.job_folder(model_job), party=attempt.site.name, job=model_job, site_key=attempt.site.key
        )
        request, pipeline = policy.agree_to_score(site, request, part), None
        if part.state["preparation"]:
            pipeline = Pipeline.from_state(part.state, raw=request.spec.raw_columns, device=site.device)
        table, summary = await attempt.read_to_score(part.state, is_study=bool(request.judged))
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
        features = await self.features(division.rows.test)
        await method_for(self.request).score(self.attempt, self.request, self.state, division, features)
        if self.request.reasons:
            await self._explain(division, np.asarray(features))

    async def features(self, rows: Indices) -> Rows:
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
    def inputs(self) -> InputMap:
        return self.request.spec.load().load_inputs(self.state["inputs"])

    @property
    def absence(self) -> Absence | None:
        return Absence.of(self.request, self.state.get("absent"))

    @cached_property
    def _explained(self) -> dict[str, list[str]]:
        """The model's columns, by the name that a reason has. A signal counts as one, and so do an encoder's codes."""
        site, custom = self.attempt.settings, self.state.get("custom_encoder")
        if not self.pipeline:
            return {site.signal.column if site.signal else "": self._coder.names if self._coder else []}
        codes, found = {*code_names(custom["vectors"].shape[1])} if custom else set(), dict[str, list[str]]()
        for name in self.pipeline.columns:
            found.setdefault(custom["columns"][0] if custom and name in codes else name, []).append(name)
        return found

    @cached_property
    def _published(self) -> list[str | None]:
        """The site's text for each column, and if it is optional, for lacking a person."""
        texts = self.attempt.settings.policy.reasons
        absent = [texts.get(MARK, f"No record at {self.attempt.site.name}")] * self.request.optional
        return [*map(texts.get, self._explained), *absent]

    @cached_property
    def _texts(self) -> list[str]:
        return sorted(set(filter(None, self._published)))

    def _variants(self, division: Division, features: Floats, block: slice) -> list[Array]:
        inputs, absence, sets = self.inputs, self.absence, [*self._explained.values()]
        block = slice(block.start * division.periods, block.stop * division.periods)
        own = slice(*np.searchsorted(division.places.test, [block.start, block.stop]))
        places, rows = division.places.test[own] - block.start, division.rows.test[own]
        part = Division.to_score(block.stop - block.start, places, rows, self.table.ids)
        blank = np.full_like(features[own], np.nan if self.request.spec.raw_columns else 0)
        found = self.pipeline.variants(self.table.features, rows, sets) if self.pipeline else [features[own], blank]
        applied = [sealed.job_inputs(absence, inputs, Partition(each[:0], each[:0], each), part).test for each in found]
        whole, *others = left_out(inputs, applied, sets)
        if not absence:
            return [whole, *others]
        # Someone without a record has no cell to blame, and is compared with an average person who has one.
        is_held, average = np.isin(np.arange(len(whole)), places)[:, None], np.zeros((1, features.shape[1]))
        usual = inputs.typical() if isinstance(inputs, Typical) else inputs.apply(absence.present(average), [""])
        return [whole, *(np.where(is_held, other, whole) for other in others), np.where(is_held, whole, usual)]

    async def _explain(self, division: Division, features: Floats) -> None:
        request, link, inputs = self.request, self.attempt.link, self.inputs
        expected = sealed.scoring_plan(request, self.state, division)
        plan = await programs.receive_plan(
            self.attempt, Explain, width=inputs.width, expected=expected, periods=division.periods
        )
        if plan.reasons > request.reasons or plan.explained[self.attempt.site.name] != len(self._published):
            raise link.violation("a plan that differs from its offer")
        texts = [1 + self._texts.index(text) if text else 0 for text in self._published]
        held = np.isin(np.arange(plan.test), division.places.test // division.periods) | request.optional
        own = Variants(inputs, partial(self._variants, division, features), texts, held)
        await programs.run(self.attempt, plan, own, words=self.state["model"]["shares"])
