"""The server's part of a model, loaded once for any number of tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from colonnade_common.alignment.linkage.scheme import check_roles
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.data.scoring import Pipeline
from colonnade_common.data.tables import Profile, Table
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.interruption import on_rows
from colonnade_common.jobs.features import check_scoring
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.settings import Protection
from colonnade_common.models.parts import ModelPart
from colonnade_common.models.spec import MAX_REASONS
from colonnade_common.storage.state import State
from colonnade_common.tasks import task_named
from colonnade_common.tasks.task import HALF
from colonnade_common.wire.job_pb2 import Offer
from colonnade_server.attempt import Attempt
from colonnade_server.jobs import predictions
from colonnade_server.labels.dates import dates_to_score
from colonnade_server.stability import Stability
from colonnade_server.stages.periods import announce_days
from colonnade_server.stages.reasons import Published, explain, reason_names
from colonnade_server.studies.proposing import to_score
from colonnade_server.studies.study import Study, register_of
from colonnade_server.training import Scoring, lacking, method_for

ROW = "row"


class Scorer:
    """Scores come as frames of the table's `row`, a status, and the outputs. `results` puts them together."""

    def __init__(
        self,
        config: Federation,
        part: ModelPart,
        folder: Path,
        *,
        scratch: Path,
        kind: Literal["predict", "serve", "evaluate"] = "predict",
        fallback: bool = False,
        reasons: int = 0,
        adverse: bool = False,
    ) -> None:
        state = part.state
        self.part, self.groups, self.optional = part, state["groups"], state.get("optional", [])
        self._config, self._folder, self._scratch = config, folder, scratch
        self._register = register_of(config) if self.groups else None
        self._task, self._exposure = task_named(state["task"]), state.get("exposure")
        self._as_of: State | None = state.get("as_of")
        self.date_columns: list[str] = [self._as_of["column"]] if self._as_of else []  # which a table may lack
        if absent := [name for group in self.groups for name in group if name not in config.clients]:
            raise ConfigError(
                f"the model was trained with {absent[0]}, which is not on the roster. Add [clients.{absent[0]}]."
            )
        helped = config.helper_address is not None or not self.groups
        # A part of format 1 does not say whether its clients randomise their inputs. If not, they refuse.
        protection: Protection = state["protection"] or ("sealed" if helped else "open")
        if not 0 <= reasons <= MAX_REASONS:
            raise ConfigError(f"a score has from 0 to {MAX_REASONS} reasons, not {reasons}.")
        if adverse and not reasons:
            raise ConfigError("--adverse limits the reasons. Ask for some, as with --reasons 4.")
        self._adverse, self.stability = adverse, Stability(state.get("deciles"))
        if fallback and not state.get("fallback"):
            raise ConfigError(
                "--fallback needs the server's own model, and this one has none. "
                "Train again with job.baseline = true, and without terms or a condition."
            )
        self.request = Request(
            kind=kind,
            model=part.model,
            protection=protection,
            frozen=state.get("frozen", False),
            purpose=config.job.purpose,
            reasons=reasons,
            judged=part.job * (kind == "evaluate"),
        )
        check_scoring(
            self.request, helped=helped, repeats=config.server.duplicates == "keep", linked=bool(config.server.link)
        )
        self.linkage: State | None = state.get("linkage")
        if self.groups:
            check_roles(config.server.link, self.linkage, section=SERVER)
        self._method, self.pipeline = method_for(self.request), self._load_pipeline(state)
        self._fallback: State | None = state["fallback"] if fallback else None
        self._fallback_pipeline = (
            self._load_pipeline(self._fallback) if self._fallback and "model" in self._fallback else None
        )

    @property
    def falls_back(self) -> bool:
        return self._fallback is not None

    @cached_property
    def profile(self) -> Profile:
        return Profile.from_state(self.part.state.get("profile"))

    @cached_property
    def columns(self) -> dict[str, str]:
        """The table's columns that scoring reads, and their types."""
        own = self.pipeline.columns | (self._fallback_pipeline.columns if self._fallback_pipeline else {})
        return own | ({self._exposure: "number"} if self._exposure else {})

    def dates(self, table: Table) -> pl.Series | None:
        """Return the day as of which each row is scored, if the model has a client with periods."""
        return dates_to_score(table, self._as_of["column"], self._as_of["years"]) if self._as_of else None

    def pipeline_behind(self, status: str) -> Pipeline | None:
        return {"ok": self.pipeline, "partial": self.pipeline, "fallback": self._fallback_pipeline}.get(status)

    def study(self, config: Federation, job: str, *, listed: int = 0) -> Study:
        """Return the proposal to score with this model: a batch of `listed` IDs, or online."""
        proposal = to_score(config, self.part, self._folder, listed=listed)
        proposals, requests = dict.fromkeys(proposal.parties, proposal), dict.fromkeys(proposal.parties, self.request)
        offer = Offer(job=job, series=job, model_job=self.part.job, ids=listed)
        return Study(config, proposals, requests, offer, self._register)

    async def offer(self, attempt: Attempt) -> dict[str, Published]:
        answers = await attempt.offer()
        return {
            link.peer: Published.by(link, answer) for link, answer in zip(attempt.links.values(), answers, strict=True)
        }

    async def score(
        self,
        attempt: Attempt | None,
        table: Table,
        rows: Indices,
        supplied: Mapping[str, Mask],
        clients: Mapping[str, Published],
    ) -> pl.DataFrame:
        """Score `rows`, which the clients expect in this order."""
        scoring = Scoring(
            self._config,
            await on_rows(len(rows), self.pipeline.transform, table.features, rows),
            attempt,
            supplied,
            self._scratch,
        )
        if attempt and self._as_of and (dates := self.dates(table)) is not None:
            periods, places = await announce_days(attempt, dates.gather(rows), self._as_of["years"])
            scoring = replace(scoring, periods=periods, places=places)
        status = predictions.status_column(lacking([supplied[name] for name in self.optional], len(rows)))
        return await self._scored(self.part.state, self.pipeline, scoring, table, rows, status, clients)

    async def results(
        self, table: Table, scored: Sequence[pl.DataFrame], *, limited: Indices | None = None, away: bool = False
    ) -> pl.DataFrame:
        """Return every row of `table`, in order. Those that are not `scored` fall back, or else have no score.

        A client lacks those rows, unless they are `limited` or a party is `away`.
        """
        sources = np.full(len(table), -1)
        taken = np.concatenate([np.empty(0, np.int64), *(frame[ROW].to_numpy() for frame in scored)])
        frames = [self._no_rows, *scored]
        if len(taken) < len(table):
            rest = np.setdiff1d(np.arange(len(table)), taken)
            unasked = np.isin(rest, () if limited is None else limited) | away
            frames.append(await self._without_partners(table, rest, unasked))
        whole = pl.concat(frames, how="diagonal")
        sources[whole[ROW].to_numpy()] = np.arange(len(table))
        columns = [*predictions.id_columns(table.id_columns), *whole.drop(ROW)[sources]]
        return pl.DataFrame({column.name: column for column in columns})

    async def _without_partners(self, table: Table, rows: Indices, unasked: Mask) -> pl.DataFrame:
        if not self._fallback:
            return pl.DataFrame({ROW: rows, "status": np.where(unasked, "limited", "unmatched")})
        status = pl.repeat("fallback", len(rows), eager=True).alias("status")
        # The shift is for people whom a client is known to lack. The model itself is of everyone.
        shift = ~unasked[:, None] * self._fallback.get("shift", 0)
        if not (pipeline := self._fallback_pipeline):
            margins = self._task.constant_margins(self._fallback["average"])
            return self._frame(table, rows, status, self._task.predict(margins + shift))
        scoring = Scoring(
            self._config, await on_rows(len(rows), pipeline.transform, table.features, rows), None, {}, self._scratch
        )
        return await self._scored(
            {**self.part.state, "groups": [], **self._fallback}, pipeline, scoring, table, rows, status, {}, shift
        )

    async def _scored(
        self,
        state: State,
        pipeline: Pipeline,
        scoring: Scoring,
        table: Table,
        rows: Indices,
        status: pl.Series,
        clients: Mapping[str, Published],
        shift: Floats | float = 0,
    ) -> pl.DataFrame:
        scores = self._task.predict(await self._method.score(state, scoring) + shift)
        reasons = []
        if count := self.request.reasons:
            reasons = await explain(
                state,
                scoring,
                pipeline,
                table.features,
                rows,
                scores=scores,
                clients=clients,
                count=count,
                adverse=self._adverse,
            )
        return self._frame(table, rows, status, scores, reasons)

    def _frame(
        self, table: Table | None, rows: Indices, status: pl.Series, scores: Floats, reasons: Sequence[pl.Series] = ()
    ) -> pl.DataFrame:
        state = self.part.state
        exposures = None
        if table is not None and self._exposure:  # a row without a possible one has its rate, and no prediction
            exposures = table.features[self._exposure].gather(rows).to_numpy()
            exposures = np.where(exposures >= 0, exposures, np.nan)
        unfilled = (
            pl.Series(name, [None] * len(rows), pl.String)
            for name in reason_names(self.request.reasons)[len(reasons) :]
        )
        columns = [
            pl.Series(ROW, rows, pl.Int64),
            status,
            *predictions.series(
                self._task.score_columns(scores, state["classes"], state.get("threshold", HALF), exposures)
            ),
            *predictions.points_columns(state.get("points"), self._task, scores),
            # The fallback has no baseline hazard of its own.
            *predictions.survival_columns(
                state.get("hazards", ()), np.where((status == "fallback").to_numpy()[:, None], np.nan, scores)
            ),
            *reasons,
            *unfilled,
        ]
        return pl.DataFrame({column.name: column for column in columns})

    @cached_property
    def _no_rows(self) -> pl.DataFrame:
        """Every column of the results, whichever rows are scored."""
        outputs = self._task.count_outputs(self.part.state["classes"])
        return self._frame(None, np.empty(0, np.int64), pl.Series("status", [], pl.String), np.empty((0, outputs)))

    def _load_pipeline(self, state: State) -> Pipeline:
        return Pipeline.from_state(state, raw=self.request.spec.raw_columns, device=self._config.server.device)
