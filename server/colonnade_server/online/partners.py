"""Keeping a session open on the newest model that the clients accept. A new one is ready before the old one closes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.data.tables import Table
from colonnade_common.errors import AbsentError, ColonnadeError, LinkLostError, PeerError, explained
from colonnade_common.interruption import in_thread
from colonnade_common.models.parts import is_retired, manifest_of
from colonnade_common.storage.files import stamp
from colonnade_server.online.session import Session
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service
from colonnade_server.studies.waiting import ASK_SECONDS, UnapprovedError

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0  # between offers that a client refuses, each of which it writes in its ledger


@dataclass
class _Pause:
    """The wait before another try. It doubles with each failure."""

    seconds: float = 0
    until: float = 0

    @property
    def is_over(self) -> bool:
        return time.monotonic() >= self.until

    def lengthen(self) -> None:
        self.seconds = min(2 * self.seconds or _LOOK_SECONDS, _LONGEST_PAUSE_SECONDS)
        self.until = time.monotonic() + self.seconds


class _Model:
    def __init__(self, folder: Path, scorer: Scorer) -> None:
        self.folder, self.scorer, self.name = folder, scorer, scorer.part.job[:8]
        self.retired, self.pause = False, _Pause()
        self.trouble = "the partners have not joined yet."

    def report(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("Model %s: %s", self.name, trouble)
        self.trouble = trouble


class Partners:
    """`locate` gives the model's folder as it is now, and `load` its scorer.

    The current model answers. Another in that folder is the next one, until every client has accepted it.
    """

    def __init__(
        self,
        service: Service,
        *,
        locate: Callable[[], Path],
        load: Callable[[Path], Scorer],
        deadline: float,
    ) -> None:
        self._service, self._deadline = service, deadline
        self._locate, self._load = locate, load
        folder = locate()
        self._stamp, self._current = stamp(manifest_of(folder)), _Model(folder, load(folder))
        self._next: _Model | None = None
        self._reload: _Pause | None = None  # while the model in the folder is not loaded
        self._session: Session | None = None  # with the current model
        self._closing: set[asyncio.Task[None]] = set()
        # Whoever holds this has the session's links, and sees one model throughout.
        self.turn = asyncio.Lock()
        self.rounds = 0

    @property
    def _models(self) -> list[_Model]:
        return [self._current, self._next] if self._next else [self._current]

    @property
    def _answering(self) -> _Model:
        """Once the current model is retired, the next one can at least fall back."""
        return next((model for model in self._models if not model.retired), self._current)

    @property
    def scorer(self) -> Scorer:
        return self._answering.scorer

    @property
    def present(self) -> bool:
        return not self._answering.retired and (self._session is not None or not self.scorer.groups)

    @property
    def shifted(self) -> list[str]:
        return self._session.shifted if self._session else []

    @property
    def can_score(self) -> bool:
        return self.present or (self.scorer.falls_back and not self._answering.retired)

    async def score(self, table: Table) -> pl.DataFrame:
        """Call this within `turn`, with a table that was read for `scorer`."""
        scorer = self.scorer
        if session := self._session:
            try:
                before, results = session.rounds, await session.score(table)
            except BaseException as error:
                self._drop(error)  # a program that was cut short leaves the parties out of step
                if not isinstance(error, ColonnadeError):
                    raise
            else:
                self.rounds += session.rounds - before
                scorer.stability.record(results)
                return results
        if not self.can_score:
            upcoming = f" The next model, {self._next.name}: {self._next.trouble}" if self._next else ""
            raise AbsentError(self._current.trouble + upcoming)
        alone = [] if scorer.groups else [await scorer.score(None, table, np.arange(len(table)), {}, {})]
        return await scorer.results(table, alone, away=True)

    async def keep(self) -> None:
        """Run until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._watch())
                tasks.create_task(self._renew())
        finally:
            async with self.turn:
                self._replace(None)
            await asyncio.gather(*self._closing)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            async with self.turn:
                self._look_for_retirement()
                if session := self._session:
                    try:
                        await session.check()
                    except ColonnadeError as error:
                        self._drop(error)
            try:
                await self._look_for_a_new_model()
            except (ColonnadeError, OSError) as error:
                self._reload = self._reload or _Pause()
                if not self._reload.seconds:
                    log.warning("Staying with model %s: %s", self._current.name, explained(error))
                self._reload.lengthen()

    def _look_for_retirement(self) -> None:
        for model in self._models:
            with suppress(OSError):
                model.retired = is_retired(model.folder)
            if model.retired:
                model.report("this model is retired.")
        if self._current.retired:
            self._replace(None, PeerError("has retired this model."))

    async def _look_for_a_new_model(self) -> None:
        """One that cannot be loaded is tried again: it may be half copied, or its client not yet on the roster."""
        folder = self._locate()
        if (found := stamp(manifest_of(folder))) not in (None, self._stamp):
            async with self.turn:
                self._stamp, self._next, self._reload = found, None, _Pause()
        if self._reload and self._reload.is_over:
            model = _Model(folder, await in_thread(self._load, folder))
            async with self.turn:
                self._next, self._reload = model, None

    async def _renew(self) -> None:
        """The two take turns, so that a model which the clients refuse never keeps the other from them."""
        while True:
            await asyncio.sleep(0.05)
            if self._next:
                await self._connect(self._next)
            if self._session.stale if self._session else self._current.scorer.groups:
                await self._connect(self._current)

    async def _connect(self, model: _Model) -> None:
        if model.retired or not model.pause.is_over:
            return
        try:
            scorer = model.scorer
            session = await Session.start(self._service, scorer, deadline=self._deadline) if scorer.groups else None
        except (AbsentError, LinkLostError) as error:
            model.report(str(error))
        except (ColonnadeError, OSError) as error:
            model.report(str(explained(error)))
            if isinstance(error, UnapprovedError):
                model.pause = _Pause(until=time.monotonic() + ASK_SECONDS)
            else:
                model.pause.lengthen()
            if model is self._current:  # the rows of its session are no longer the site's
                async with self.turn:
                    self._replace(None)
        else:
            async with self.turn:
                if model.retired or model not in self._models:  # since the offer
                    return self._close(session)
                self._replace(session)
                if model is self._next:
                    self._current, self._next = model, None
            model.trouble, model.pause = "", _Pause()
            log.info("Online with model %s.", model.name)

    def _drop(self, error: BaseException) -> None:
        self._current.report(str(error))
        self._replace(None, error)

    def _replace(self, new: Session | None, error: BaseException | None = None) -> None:
        old, self._session = self._session, new
        self._close(old, error)

    def _close(self, session: Session | None, error: BaseException | None = None) -> None:
        """A partner that has stopped takes seconds to leave, so nobody waits for that."""
        if session:
            self._closing.add(task := asyncio.create_task(session.close(error)))
            task.add_done_callback(self._closing.discard)
