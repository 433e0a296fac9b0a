"""Keeping a session open on the newest model. A new one is ready before the old one closes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.data.tables import Table
from colonnade_common.errors import AbsentError, ColonnadeError, ConfigError, LinkLostError, PeerError
from colonnade_common.federation.schema import Federation
from colonnade_common.interruption import in_thread
from colonnade_common.models.parts import is_retired, manifest_of
from colonnade_common.storage.files import stamp
from colonnade_server.online.session import Session
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0  # between offers that a client refuses, each of which it writes in its ledger


class Partners:
    """`locate` gives the model's folder as it is now, and `load` its scorer."""

    def __init__(
        self,
        service: Service,
        *,
        read_config: Callable[[], Federation],
        locate: Callable[[], Path],
        load: Callable[[Path], Scorer],
        deadline: float,
    ) -> None:
        self._service, self._read_config, self._deadline = service, read_config, deadline
        self._locate, self._load = locate, load
        self._folder = locate()
        self._stamp, self._newest = stamp(manifest_of(self._folder)), load(self._folder)
        self._session: Session | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._retired = False
        # Whoever holds this has the session's links, and sees one model throughout.
        self.turn = asyncio.Lock()
        self.trouble = "the partners have not joined yet."
        self.rounds = 0

    @property
    def scorer(self) -> Scorer:
        return self._session.scorer if self._session else self._newest

    @property
    def present(self) -> bool:
        return not self._retired and (self._session is not None or not self._newest.groups)

    @property
    def can_score(self) -> bool:
        return self.present or (self.scorer.falls_back and not self._retired)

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
                return results
        if not self.can_score:
            raise AbsentError(self.trouble)
        alone = [] if scorer.groups else [await scorer.score(None, table, np.arange(len(table)), {}, {})]
        return await scorer.results(table, alone)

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
                if session := self._session:
                    try:
                        await session.check()
                    except ColonnadeError as error:
                        self._drop(error)
            with suppress(ConfigError):  # while the file is being edited, the last roster holds
                self._service.config = self._read_config()
            await self._look_at_model()

    async def _look_at_model(self) -> None:
        folder = self._locate()
        if (found := stamp(manifest_of(folder))) not in (None, self._stamp):
            self._stamp = found
            try:
                self._newest, self._folder = await in_thread(self._load, folder), folder
            except ColonnadeError as error:
                log.warning("Staying with model %s: %s", self.scorer.part.job[:8], error)
        self._retired = is_retired(self._folder)
        if self._retired:
            async with self.turn:
                self._drop(PeerError("has retired this model."))
            self._report("this model is retired.")

    async def _renew(self) -> None:
        pause, retry_at, refused = _LOOK_SECONDS, 0.0, None
        while True:
            await asyncio.sleep(0.05)
            old, scorer = self._session, self._newest
            # A model that the partners refuse must not keep the old one from reading their new tables.
            if old and scorer is refused and time.monotonic() < retry_at:
                scorer = old.scorer
            waiting = scorer is refused and time.monotonic() < retry_at
            if (
                self._retired
                or waiting
                or (old and old.scorer is scorer and not old.stale)
                or not (old or scorer.groups)
            ):
                continue
            try:
                new = await Session.open(self._service, scorer, deadline=self._deadline) if scorer.groups else None
            except ColonnadeError as error:
                self._report(str(error))
                if isinstance(error, AbsentError | LinkLostError):
                    continue
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS) if scorer is refused else _LOOK_SECONDS
                retry_at, refused = time.monotonic() + pause, scorer
                if old and old.scorer is scorer:  # its rows are no longer the site's
                    async with self.turn:
                        self._replace(None)
            else:
                async with self.turn:
                    self._replace(new)
                self.trouble = ""
                log.info("Online with model %s.", scorer.part.job[:8])

    def _drop(self, error: BaseException) -> None:
        if self._session:
            self._report(str(error))
            self._replace(None, error)

    def _replace(self, new: Session | None, error: BaseException | None = None) -> None:
        """A partner that has stopped takes seconds to leave, so nobody waits for that."""
        old, self._session = self._session, new
        if old:
            self._closing.add(task := asyncio.create_task(old.close(error)))
            task.add_done_callback(self._closing.discard)

    def _report(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s", trouble)
        self.trouble = trouble
