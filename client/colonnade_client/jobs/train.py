"""A training job: align, prepare, select, train, evaluate, save."""

import asyncio
from dataclasses import replace
from typing import Any

import numpy as np

from colonnade_client.jobs.attempt import Visit
from colonnade_client.models import Trained, load_model
from colonnade_client.products import Products
from colonnade_client.relay import Relay
from colonnade_client.session import Checkpoints, Session
from colonnade_client.site import policy
from colonnade_common.alignment.ids import digest
from colonnade_common.arrays import Indices
from colonnade_common.config.loading import write_document
from colonnade_common.config.network import default_certificate_name
from colonnade_common.config.request import PINNABLE, Request
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows
from colonnade_common.data.tables import Cleaner, Table
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.seeds import derive, fresh_seed
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import write_json
from colonnade_common.storage.models import ModelPart, save_part
from colonnade_common.wire.job_pb2 import Done, Prepared, Saved, Split
from colonnade_common.wire.relay_pb2 import HandOver, Parcel


async def train(visit: Visit, request: Request) -> None:
    request = policy.agree_to_train(visit.settings, request)
    table = await visit.read("data")
    if not visit.settings.signal and not table.features.width:
        raise DataError(f"{visit.settings.data} has no column to train on, beside its ID and those left out.")
    model, link, folder = load_model(request.model), visit.link, visit.site.job_folder(visit.offer.job)
    folders.claim(folder)
    await visit.accept(request)
    shared = await visit.align(table)
    if not len(shared):
        raise await visit.explain_no_rows(table)
    policy.check_training_rows(visit.settings.policy, len(shared))

    await visit.enter("prepare")
    session = await _prepare(visit, request, table, shared)
    table_columns, prepared_columns = table.features.width, session.features.train.shape[1]
    notes, table_rows = table.notes, len(table)
    del table  # a large table need not outlive its matrix
    if request.select:
        await visit.enter("select")
        session = await _select(session)
    takes_part = session.features.train.shape[1] > 0

    await visit.enter("train")
    trained = await model.train(session) if takes_part else None
    await visit.enter("evaluate")
    for held_out, ids in list(zip(session.features, session.ids, strict=True))[1:]:
        if trained and len(held_out):
            await model.score(trained.state, held_out, link, session.site, ids)

    await visit.enter("save")
    _save(session, trained)
    await link.send(Saved())
    await link.receive(Done)
    train, validation, test = map(len, session.ids)
    summary: dict[str, Any] = {
        "format": folders.SUMMARY_FORMAT,
        "job": session.job,
        "status": "finished",
        "model": request.model,
        "rows": {"aligned": len(shared), "train": train, "validation": validation, "test": test, "table": table_rows},
        "columns": {"table": table_columns, "prepared": prepared_columns, "used": session.features.train.shape[1]},
        **({"selection": {"kept": session.names}} if request.select else {}),
        **(trained.summary if trained else {}),
        "notes": notes,
        "wire": visit.wire(),
    }
    write_json(folder / folders.SUMMARY, summary)
    session.checkpoints.store.clear()


async def _prepare(visit: Visit, request: Request, table: Table, shared: Indices) -> Session:
    link, site, folder = visit.link, visit.settings, visit.site.job_folder(visit.offer.job)
    split = await link.receive(Split)
    train, validation = (link.array(bits, np.bool_, shared.shape) for bits in (split.train, split.validation))
    if (train & validation).any() or not train.any():
        raise link.violation("a split with no training rows of this client, or with a row in two parts")
    positions = Partition(train, validation, ~(train | validation)).map(np.flatnonzero)
    rows = positions.map(shared.__getitem__)
    ids = rows.map(table.ids.gather)
    relay = await _join_relay(visit) if request.relay is not None else None

    checkpoints = Checkpoints(CheckpointStore(folder), link, visit.offer.checkpoints)
    identity = {
        "ids": list(map(digest, ids)),
        "request": request.model_dump(mode="json", exclude_defaults=True, exclude={"purpose", "unset"}),
    }
    if restored := checkpoints.restored("prepare"):
        if restored["identity"] != identity:
            message = "its shared rows or settings have changed since this job began. Start afresh in a new folder."
            raise DataError(message, public=f"found that {message}")
        seed = restored["seed"]
        preparation = Preparation.from_state(restored["preparation"]) if restored["preparation"] else None
    else:
        seed = fresh_seed() if site.seed is None else site.seed
        preparation = await _fit(visit, request, table, rows.train, relay, seed)

    features: Partition[Rows]
    if preparation:
        _check_columns(preparation.cleaner, table, rows.train)
        keep_missing = request.model == "trees"
        features = await asyncio.to_thread(
            rows.map, lambda part: preparation.transform(table.features, part, keep_missing=keep_missing)
        )
        if not preparation.names:
            message = "has no column left after its `prepare` steps. Loosen them."
            raise DataError(f"this client {message}", public=message)
    else:
        features = positions.map((await visit.signals(table, shared, folder)).take)
    width = int(np.prod(features.train.shape[1:]))
    await link.send(Prepared(table_columns=table.features.width or width, prepared_columns=width))
    if not restored:
        state = {"identity": identity, "seed": seed, "preparation": preparation.state() if preparation else None}
        await checkpoints.save("prepare", state)
    return Session(
        name=visit.site.name,
        job=visit.offer.job,
        site=site,
        request=request,
        seed=seed,
        folder=folder,
        link=link,
        products=Products(link, visit.mask_seed),
        ids=ids,
        features=features,
        preparation=preparation,
        relay=relay,
        ledger=visit.site.ledger,
        checkpoints=checkpoints,
    )


async def _join_relay(visit: Visit) -> Relay:
    if visit.credentials is None:
        message = "cannot join a relay group without certificates. Leave out --insecure."
        raise ConfigError(f"this client {message}", public=message)
    config = visit.config
    members = {
        name: config.certificate_name(name) if name in config.clients else default_certificate_name(name)
        for name in visit.settings.policy.relay_with
    }
    return await Relay.join(
        visit.link, name=visit.site.name, job=visit.offer.job, credentials=visit.credentials, members=members
    )


async def _fit(
    visit: Visit, request: Request, table: Table, train: Indices, relay: Relay | None, seed: int
) -> Preparation | None:
    """Fit the column steps on the training rows. In a relay group, the first member does so for all."""
    link = visit.link
    if relay and relay.members[0] != visit.site.name:
        state = relay.open(await link.receive(Parcel))["preparation"]
        if (state is None) != (visit.settings.signal is not None):
            message = "holds another kind of input than its relay group, which needs all signals or all columns."
            raise ConfigError(f"this client {message}", public=message)
        return Preparation.from_state(state) if state else None
    preparation = None
    if not visit.settings.signal:
        preparation = await asyncio.to_thread(
            Preparation.fit, table.features, train, request.prepare, seed=derive(seed, "prepare")
        )
    if relay:
        for _ in relay.members[1:]:
            recipient = (await link.receive(HandOver)).recipient
            await link.send(relay.seal(recipient, {"preparation": preparation.state() if preparation else None}))
    return preparation


def _check_columns(cleaner: Cleaner, table: Table, train: Indices) -> None:
    """The steps may come from a checkpoint, or from another member of the relay group."""
    present = Cleaner.fit(table.features, train[:1]).columns
    if unlike := [name for name, kind in cleaner.columns.items() if present.get(name) != kind]:
        raise DataError(
            f"the steps were fitted on {quote_some(unlike)}, which this table lacks, excludes or types otherwise. "
            "A relay group's members, and a resumed job, need the same columns."
        )


async def _select(session: Session) -> Session:
    from colonnade_client.selection import select

    assert session.preparation is not None
    if not (state := session.checkpoints.restored("select")):
        state = {"kept": np.asarray(await select(session), np.int64)}
        await session.checkpoints.save("select", state)
    kept = state["kept"]
    features = session.features.map(lambda matrix: np.asarray(matrix).take(kept, axis=1))
    return replace(session, features=features, preparation=session.preparation.select(kept))


def _save(session: Session, trained: Trained | None) -> None:
    request = session.request
    if trained:
        state = {
            "request": request.model_dump(mode="json"),
            "preparation": session.preparation.state() if session.preparation else None,
            "model": trained.state,
        }
        save_part(session.folder, ModelPart(session.job, session.name, request.model, state))
    agreed = {key: getattr(request, key) for key in PINNABLE}
    resolved = session.site.model_copy(update={**agreed, "seed": session.seed}).model_dump(
        mode="json", exclude_none=True
    )
    write_document(
        session.folder / folders.CONFIG, {"job": {"model": request.model}, "clients": {session.name: resolved}}
    )
