"""A training job: align, prepare, select, train, evaluate, save."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from colonnade_client.attempt import Attempt
from colonnade_client.checkpoints import Checkpoints
from colonnade_client.site import policy
from colonnade_client.stages.fold import Fold
from colonnade_client.stages.prepare import encode, prepare
from colonnade_client.training import Trained, Training, method_for
from colonnade_common.config.loading import write_document
from colonnade_common.config.request import PINNABLE, Request
from colonnade_common.data.features import Features
from colonnade_common.data.tables import Profile, Table
from colonnade_common.errors import DataError
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.models import ModelPart, save_part
from colonnade_common.wire.job_pb2 import Resume, Saved


async def train(attempt: Attempt, request: Request) -> None:
    request = policy.agree_to_train(attempt.settings, request)
    site, link, store = attempt.settings, attempt.link, CheckpointStore(attempt.folder)
    table = await attempt.read_data()
    if not site.signal and not table.features.width:
        raise DataError(f"{site.data} has no column to train on, beside its ID and those left out.")
    method = method_for(request)
    folders.claim(attempt.folder)
    await attempt.accept(request, store.readable())
    checkpoints = Checkpoints(store, link, (await link.receive(Resume, seconds=math.inf)).checkpoints)
    shared, unmatched = await attempt.align(table)
    if not len(shared):
        raise await attempt.explain_no_rows(table)

    await attempt.enter("prepare")
    fold = await Fold.receive(link, shared, table.ids, holds_all=request.holds_all_rows)
    policy.check_training_rows(site.policy, len(fold.ids.train))
    attempt.entry.train_rows = len(fold.ids.train)
    if request.protection == "open":
        # An open job cannot judge the test rows without seeing them.
        policy.check_scored_rows(site.policy, len(fold.ids.test))
        attempt.entry.scored_rows = len(fold.ids.test)
    training = await prepare(attempt, request, table, shared, fold, checkpoints)
    summary: dict[str, Any] = {
        "rows": {"aligned": len(shared), **vars(fold.ids.map(len)), "table": len(table)},
        "columns": {"table": table.features.width, "prepared": training.features.width},
        "readings": table.describe_columns(),
        "notes": [*table.notes, *unmatched],
    }
    profile = await attempt.compute(partial(Profile.fit, table))
    if request.select:
        training, summary["selection"] = await _narrowed(training, table)
    summary["columns"]["used"] = training.features.width
    del table  # a large table need not outlive its matrix

    await attempt.enter("train")
    trained = None
    if training.features.width:
        features, figures = await encode(training)
        trained = await method.train(training := replace(training, features=features))
        summary |= figures | trained.summary
    else:
        await attempt.enter("evaluate")

    await attempt.enter("save")
    _save(training, trained, profile)
    await attempt.finish(request, summary, last_word=Saved())
    store.clear()


async def _narrowed(training: Training, table: Table) -> tuple[Training, dict[str, Any]]:
    from colonnade_client.stages.select import select

    assert training.features.preparation is not None
    selected = await select(training)
    preparation, raw = training.features.preparation.select(selected["kept"]), training.request.spec.raw_columns
    features = await training.attempt.compute(partial(Features.of, preparation, table, training.fold.rows, raw=raw))
    statistics = selected["f_statistics"] and dict(selected["f_statistics"])
    return replace(training, features=features), {"kept": features.names, "f_statistics": statistics}


def _save(training: Training, trained: Trained | None, profile: Profile) -> None:
    attempt, request, name = training.attempt, training.request, training.attempt.site.name
    if trained:
        state = {
            "request": request.model_dump(mode="json"),
            "protection": request.protection,
            "profile": profile.state(),
            "signal_profile": training.signal_profile and training.signal_profile.state(),
            **training.features.state(),
            **trained.state,
        }
        save_part(attempt.folder, ModelPart(attempt.offer.job, name, request.model, state))
    agreed = {key: getattr(request, key) for key in PINNABLE}
    resolved = attempt.settings.model_copy(update={**agreed, "seed": training.seed})
    job = {"model": request.model, "protection": request.protection}
    document = {"job": job, "clients": {name: resolved.model_dump(mode="json", exclude_none=True)}}
    write_document(attempt.folder / folders.CONFIG, document)
