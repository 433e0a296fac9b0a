"""A training job: align, prepare, select, train, evaluate, save."""

import logging
import math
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
from colonnade_common.data.bin_edges import bin_edges
from colonnade_common.data.custom import encoded
from colonnade_common.data.features import Features
from colonnade_common.data.tables import Profile, Table
from colonnade_common.errors import DataError
from colonnade_common.federation.loading import write_document
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.request import Request
from colonnade_common.models.parts import ModelPart, save_part
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Resume, Saved

log = logging.getLogger(__name__)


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

    held_out = []
    for _ in range(request.rehearsals):
        _, trained, _ = await _fit(await _prepare(attempt, request, table, brought, Checkpoints(None, link, {})), table)
        held_out.append(trained.held_out if trained else None)
        if len(held_out) == request.folds:
            await judge_folds(attempt, request, held_out)
    training = await _prepare(attempt, request, table, brought, checkpoints)
    rows = training.division.known_rows
    summary: dict[str, Any] = {
        "rows": {"aligned": sum(rows), **vars(rows), "table": people},
        "columns": {"table": table.features.width, "prepared": training.features.width},
        "readings": table.describe_columns(),
        "notes": [*table.notes, *brought.notes, *request.spec.unheeded(site)],
    }
    profile = await attempt.compute(attempt.events.profile if attempt.events else partial(Profile.fit, table))
    fitting = _fit(training, table)
    del table, training  # a large table need not outlive its matrix
    training, trained, results = await fitting
    summary["columns"]["used"] = results.pop("used")
    summary["notes"] += results.pop("notes", [])

    if await attempt.enter("save", "baseline") == "baseline":
        await compare(attempt, trained.held_out if trained else None, held_out[request.folds :])
        await attempt.enter("save")
    _save(training, trained, profile, fingerprint)
    summary["notes"] += attempt.bits.notes()
    await attempt.finish(request, summary | results, last_word=Saved())
    store.clear()


async def _prepare(
    attempt: Attempt, request: Request, table: Table, brought: Brought, checkpoints: Checkpoints
) -> Training:
    await attempt.enter("prepare")
    division = await Division.receive(attempt.link, brought, table.ids, holds_all=request.holds_all_rows)
    policy.check_training_rows(attempt.settings.policy, division.known_rows.train)
    attempt.entry.train_rows = division.known_rows.train
    if request.protection == "open":
        # An open job cannot judge the test rows without seeing them.
        attempt.entry.scored_rows = len(division.ids.test)
    return await prepare(attempt, request, table, brought.rows, division, checkpoints)


async def _fit(training: Training, table: Table) -> tuple[Training, Trained | None, dict[str, Any]]:
    """Select, train and evaluate. Also return the entries for the summary."""
    attempt, results = training.attempt, dict[str, Any]()
    if training.request.select:
        training, results["selection"] = await _narrowed(training, table)
    results["used"] = training.features.width
    if bins := bin_edges(training.features.preparation):
        results["bins"] = bins
    del table

    await attempt.enter("train")
    if not training.features.width:
        await attempt.enter("evaluate")
        return training, None, results
    features, figures = await encode(training)
    trained = await method_for(training.request).train(training := replace(training, features=features))
    return training, trained, results | figures | trained.summary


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
