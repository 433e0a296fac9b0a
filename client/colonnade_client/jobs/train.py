"""A training job: align, prepare, select, train, evaluate, save."""

import logging
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from colonnade_client.attempt import Attempt
from colonnade_client.checkpoints import Checkpoints
from colonnade_client.site import policy
from colonnade_client.stages import periods
from colonnade_client.stages.align import Brought
from colonnade_client.stages.division import Division
from colonnade_client.stages.events import events_state
from colonnade_client.stages.folds import compare, judge_folds
from colonnade_client.stages.prepare import encode, prepare
from colonnade_client.training import Trained, Training, method_for
from colonnade_common.arrays import Array
from colonnade_common.data.bin_edges import bin_edges
from colonnade_common.data.custom import encoded
from colonnade_common.data.features import Features
from colonnade_common.data.tables import Profile, Table
from colonnade_common.errors import DataError
from colonnade_common.federation.loading import write_document
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.request import Request
from colonnade_common.models.parts import ModelPart, save_part
from colonnade_common.models.plan import MOST_AT_ONCE
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Phase, Resume, Saved
from colonnade_common.wire.shares_pb2 import Together

log = logging.getLogger(__name__)

_Prepared = tuple[Training, dict[str, Any]]  # with its entries for the summary


async def train(attempt: Attempt, request: Request) -> None:
    request = policy.agree_to_train(attempt.settings, request)
    policy.agree_to_dates(attempt.settings, request, dated=bool(attempt.study.proposal.years))
    site, link, store = attempt.settings, attempt.link, CheckpointStore(attempt.folder)
    table, fingerprint = await attempt.read_data(), None
    if site.custom_encoder:
        table, fingerprint = await attempt.compute(partial(encoded, table, site.custom_encoder))
    if not site.signal and not table.features.width:
        raise DataError(f"{site.data} has no column to train on, beside its ID and those left out.")
    method_for(request)
    folders.claim(attempt.folder)
    await attempt.accept(request, store.readable(), table=table)
    checkpoints = Checkpoints(store, link, (await link.receive(Resume, seconds=math.inf)).checkpoints)
    people = len(table)
    table, brought = await periods.bring(attempt, request, table)

    summary: dict[str, Any] = {
        "readings": table.describe_columns(),
        "notes": [*table.notes, *brought.notes, *request.spec.unheeded(site)],
    }
    profile = await attempt.compute(attempt.events.profile if attempt.events else partial(Profile.fit, table))
    fits = (_several_fits if request.rehearsals else _only_fit)(attempt, request, table, brought, checkpoints)
    held_out: list[Array | None] = []
    del table  # a large one need not outlive its matrix
    async with aclosing(fits):
        async for (training, results), trained in fits:  # noqa: B007
            if training.rehearsal:
                held_out.append(trained.held_out if trained else None)
                if len(held_out) == request.folds:
                    await judge_folds(attempt, request, held_out)
    rows, results = training.division.known_rows, results | (trained.summary if trained else {})
    summary["rows"] = {"aligned": sum(rows), **vars(rows), "table": people}
    summary["notes"] += results.pop("notes", [])

    if await attempt.enter("save", "baseline") == "baseline":
        await compare(attempt, trained.held_out if trained else None, held_out[request.folds :])
        await attempt.enter("save")
    _save(training, trained, profile, fingerprint)
    summary["notes"] += attempt.bits.notes()
    await attempt.finish(request, summary | results, last_word=Saved())
    store.clear()


async def _only_fit(
    attempt: Attempt, request: Request, table: Table, brought: Brought, checkpoints: Checkpoints
) -> AsyncGenerator[tuple[_Prepared, Trained | None], None]:
    await attempt.enter("prepare")
    training, _ = prepared = await _prepare(attempt, request, table, brought, checkpoints)
    del table
    if not training.features.width:
        await attempt.enter("evaluate")
    yield prepared, await method_for(request).train(training) if training.features.width else None


async def _several_fits(
    attempt: Attempt, request: Request, table: Table, brought: Brought, checkpoints: Checkpoints
) -> AsyncGenerator[tuple[_Prepared, Trained | None], None]:
    """Yield the rehearsals and the final fit. The server prepares some, and then has those run side by side."""
    from colonnade_client.stages import sealed

    link, left, ready = attempt.link, request.rehearsals + 1, list[tuple[_Prepared, sealed.Announced | None]]()
    while left or ready:
        word = await link.receive_any(Phase, Together, seconds=math.inf)
        if word == Phase(name="prepare") and left and len(ready) < MOST_AT_ONCE:
            link.meter.enter("prepare")
            left -= 1
            kept = Checkpoints(None, link, {}) if left else checkpoints
            training, _ = prepared = await _prepare(attempt, request, table, brought, kept)
            ready.append((prepared, await sealed.announce(training) if training.features.width else None))
            continue
        if not (isinstance(word, Together) and 0 < word.fits <= len(ready)):
            raise link.violation("other fits than those that it offered")
        link.meter.enter("train")
        wave, ready = ready[: word.fits], ready[word.fits :]
        fitted = iter(await attempt.rounds.share(sealed.fit(own) for _, own in wave if own))
        for prepared, own in wave:
            if not own:
                await attempt.enter("evaluate")
            yield prepared, await sealed.evaluate(own, *next(fitted)) if own else None
        del wave, fitted


async def _prepare(
    attempt: Attempt, request: Request, table: Table, brought: Brought, checkpoints: Checkpoints
) -> _Prepared:
    """Prepare, select and encode."""
    division = await Division.receive(attempt.link, brought, table.ids, holds_all=request.holds_all_rows)
    policy.check_training_rows(attempt.settings.policy, division.known_rows.train)
    attempt.entry.train_rows = division.known_rows.train
    if request.protection == "open":
        # An open job cannot judge the test rows without seeing them.
        attempt.entry.scored_rows = len(division.ids.test)
    training = await prepare(attempt, request, table, brought.rows, division, checkpoints)
    columns = {"table": table.features.width, "prepared": training.features.width}
    results: dict[str, Any] = {"columns": columns}
    if request.select:
        training, results["selection"] = await _narrowed(training, table)
    columns["used"] = training.features.width
    if bins := bin_edges(training.features.preparation):
        results["bins"] = bins
    await attempt.enter("train")
    if not training.features.width:
        return training, results
    features, figures = await encode(training)
    return replace(training, features=features), results | figures


async def _narrowed(training: Training, table: Table) -> tuple[Training, dict[str, Any]]:
    from colonnade_client.stages.select import select

    assert training.features.preparation is not None
    selected = await select(training)
    preparation, raw = training.features.preparation.select(selected["kept"]), training.request.spec.raw_columns
    features = await training.attempt.compute(partial(Features.of, preparation, table, training.division.rows, raw=raw))
    statistics = selected["f_statistics"] and dict(selected["f_statistics"])
    return replace(training, features=features), {"kept": features.names, "f_statistics": statistics}


def _save(training: Training, trained: Trained | None, profile: Profile, fingerprint: State | None) -> None:
    attempt, request, name = training.attempt, training.request, training.attempt.site.name
    if trained:
        state = {
            "request": request.model_dump(mode="json"),
            "protection": request.protection,
            "profile": profile.state(),
            "events": attempt.events and events_state(attempt.events, by_period=attempt.by_period),
            "custom_encoder": fingerprint,
            "signal_profile": training.signal_profile and training.signal_profile.state(),
            **({"linkage": attempt.linker.state} if attempt.linker else {}),
            **training.features.state(),
            **trained.state,
        }
        save_part(attempt.folder, ModelPart(attempt.offer.job, name, request.model, state))
    agreed = {key: getattr(request, key) for key in PINNABLE}
    resolved = attempt.settings.model_copy(update={**agreed, "seed": training.seed})
    job = {"model": request.model, "protection": request.protection}
    document = {"job": job, "clients": {name: resolved.model_dump(mode="json", exclude_none=True)}}
    write_document(attempt.folder / folders.CONFIG, document)
