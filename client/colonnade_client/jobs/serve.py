"""An online session: the table stays loaded, and the server asks for a batch of rows at a time."""

import math
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from colonnade_client import metrics
from colonnade_client.attempt import Attempt
from colonnade_client.scorer import Scorer
from colonnade_client.stages.division import Division
from colonnade_common.alignment.matching import marks
from colonnade_common.alignment.notes import MAX_BATCH_ROWS, Notes
from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.jobs.request import Request
from colonnade_common.jobs.study import today
from colonnade_common.link.tensors import pack
from colonnade_common.models.parts import is_retired
from colonnade_common.storage.files import make_folder, stamp
from colonnade_common.wire.job_pb2 import Done
from colonnade_common.wire.online_pb2 import Answer, Ask, Batch, Permit, Try

_LOOK_SECONDS, _LEDGER_SECONDS = 0.5, 60.0
_QUERY_SECONDS = 300.0  # a database does not say when its rows change
_GRACE_SECONDS = 600.0  # for the server to open a new session


async def serve(attempt: Attempt, request: Request) -> None:
    link, study, changes = attempt.link, attempt.study, _Changes(attempt)
    scorer = await Scorer.load(attempt, request)
    if attempt.settings.signal:
        make_folder(attempt.folder)
    with closing(study.allowance()) as allowance:
        await scorer.accept()
        ids, settled = scorer.table.ids, -math.inf
        rows = await attempt.register(scorer.table)
        assert attempt.masks is not None
        notes = Notes(attempt.masks)
        permits = None if study.automatic else Notes(attempt.masks)
        while not isinstance(ask := await link.receive_any(Ask, Done, *[Try] * bool(permits), seconds=math.inf), Done):
            if permits and isinstance(ask, Try):
                study.check()
                permitted = allowance.try_ids(min(ask.ids, MAX_BATCH_ROWS), study.scores_a_day)
                await link.send(Permit(ids=permitted, sealed=permits.seal(np.array([permitted]))))
                continue
            if ask.tried and not permits:
                allowance.try_ids(ask.tried, None)
            positions = notes.unseal(ask.note) if ask.note else rows[:0]
            if positions is None or len(positions) > MAX_BATCH_ROWS or (positions >= len(rows)).any():
                raise link.violation("a batch that the helper did not look up")
            attempt.limit_traffic()
            stale, places = changes.look(), np.flatnonzero(positions >= 0)
            own = rows[positions[places]]
            granted = allowance.take(ids.gather(own).to_list(), changes.policy)
            attempt.entry.scored_rows += int(granted.sum())
            metrics.SCORED.inc(int(granted.sum()))
            await link.send(Answer(refused=pack(marks(places[~granted], len(positions))), stale=stale))
            if len(positions):
                kept = link.array((await link.receive(Batch)).kept, np.bool_, positions.shape)
                places, own = places[granted & kept[places]], own[granted & kept[places]]
                if scorer.request.holds_all_rows and len(places) < kept.sum():
                    raise link.violation("a batch with rows that this client does not supply")
                if kept.any():
                    await scorer.score(Division.to_score(int(kept.sum()), kept.cumsum()[places] - 1, own, ids))
            if time.monotonic() > settled + _LEDGER_SECONDS:
                allowance.settle()
                settled = time.monotonic()


class _Changes:
    """Whether the session still has the site's table and settings. The limits in its policy apply at once."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self.policy = attempt, attempt.settings.policy
        self._began = self._looked = time.monotonic()
        self._loaded = self._seen = self._stamp()
        self._stale_since = math.inf

    def look(self) -> bool:
        attempt, now = self._attempt, time.monotonic()
        if now >= self._looked + _LOOK_SECONDS:
            settings, before, self._seen, self._looked = attempt.settings, self._seen, self._stamp(), now
            with suppress(ConfigError, KeyError):  # while the file is being edited, the last rules hold
                settings = attempt.site.read_config().clients[attempt.site.name]
                self.policy = settings.policy
            if is_retired(attempt.site.job_folder(attempt.offer.model_job)):
                raise PolicyError("has retired this model.")
            # A file that is still being written is not read.
            if settings != attempt.settings or self._loaded != self._seen == before:
                self._stale_since = min(self._stale_since, now)
        if now > self._stale_since + _GRACE_SECONDS:
            raise PolicyError("ended the session, since its table or its settings have changed.")
        return now >= self._stale_since

    def _stamp(self) -> object:
        data = self._attempt.settings.predict_data
        table = stamp(data) if isinstance(data, Path) else (time.monotonic() - self._began) // _QUERY_SECONDS
        return table, self._attempt.settings.when and today()  # events are summarised anew each day
