"""This client fits its steps on its training rows or its joined table, and then any encoder that needs no labels."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from colonnade_client.attempt import Attempt
from colonnade_client.checkpoints import Checkpoints
from colonnade_client.relay import Relay
from colonnade_client.site import policy
from colonnade_client.stages.absence import cells_of, prepared_zeros
from colonnade_client.stages.division import Division
from colonnade_client.training import Training
from colonnade_common.alignment.ids import digest
from colonnade_common.arrays import Indices
from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.config.links import default_certificate_name
from colonnade_common.data.codes import Coder, coder_for
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells
from colonnade_common.data.features import Features, cells_digest
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.row_marks import marks_of
from colonnade_common.data.signals import SignalProfile, Signals
from colonnade_common.data.tables import Cleaner, Table
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.data.tables.cleaner import kinds_of
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.jobs.request import Request
from colonnade_common.models.plan import Forecast
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Prepared
from colonnade_common.wire.relay_pb2 import HandOver, Parcel


async def prepare(
    attempt: Attempt, request: Request, table: Table, shared: Indices, division: Division, checkpoints: Checkpoints
) -> Training:
    site = attempt.settings
    relay = await _join_relay(attempt) if request.relay is not None else None
    if restored := checkpoints.restored("prepare"):
        seed, fitted = restored["seed"], restored["fitted"]
        signals = await _signals(attempt, table, shared, fitted) if site.signal else None
    else:
        seed = attempt.seed
        fitted, signals = await _fit(attempt, request, table, shared, division, relay, seed)
    identity = {
        "ids": list(map(digest, division.ids)),
        "cells": await attempt.compute(partial(cells_digest, table, shared, signals)),
        "request": request.model_dump(mode="json", exclude_defaults=True, exclude={"purpose", "unset"}),
    }
    if restored and restored["identity"] != identity:
        message = (
            "the rows that it brings, their cells or its settings have changed since this job began. "
            "Restore them, or start afresh in a new folder."
        )
        raise DataError(message, public=f"found that {message}")

    preparation = Preparation.from_state(fitted["preparation"]) if fitted["preparation"] else None
    if preparation:
        _check_columns(preparation.design.types if preparation.design else preparation.cleaner.columns, table)
        if not (preparation.names or request.asked.is_idle):
            message = "has no column left after its `prepare` steps. Loosen them."
            raise DataError(f"this client {message}", public=message)
        raw = request.spec.raw_columns and not request.select
        features = await attempt.compute(partial(Features.of, preparation, table, division.rows, raw=raw))
    else:
        assert signals is not None
        features = Features(division.positions.map(signals.take), None)
    await attempt.link.send(
        Prepared(table_columns=table.features.width or features.width, prepared_columns=features.width)
    )
    if not restored:
        await checkpoints.save("prepare", lambda: {"identity": identity, "seed": seed, "fitted": fitted})
    zeros = partial(prepared_zeros, site, request, table.features.clear())
    marks, profile = None, signals.profile if signals else None
    if request.marked:
        cells = cells_of(site, attempt.site.name, table, division.rows.train, optional=request.optional)
        marks = await attempt.compute(
            partial(marks_of, cells, request.asked, preparation.design if preparation else None)
        )
    return Training(attempt, request, seed, division, features, profile, relay, checkpoints, zeros, marks)


async def encode(training: Training) -> tuple[Features, dict[str, float]]:
    """Return the columns that the model gets, and any figures of the encoder that made them."""
    attempt = training.attempt
    if not (state := training.checkpoints.restored("encode")):
        await training.checkpoints.save("encode", (state := await _fit_coder(training)).copy)
    coder = state["coder"] and Coder.from_state(state["coder"], device=attempt.settings.device)
    return await attempt.compute(partial(training.features.coded, coder)), state["figures"]


async def _fit_coder(training: Training) -> State:
    """The members of a relay group pretrain in turn, and the last one's result is everyone's."""
    attempt, request, relay, rows = training.attempt, training.request, training.relay, training.features.rows
    link, device, members = attempt.link, attempt.settings.device, relay.members if relay else [attempt.site.name]
    settings = coder_for(
        request.encoder,
        signals=attempt.settings.signal is not None,
        uses_encoders=request.spec.uses_encoders,
        learns_locally=bool(request.protocol and request.protocol.trains_encoders),
    )
    coder, figures = None, dict[str, float]()
    if relay and not relay.is_first:
        coder = relay.unseal(await link.receive(Parcel))["coder"]
    if isinstance(request.encoder, DdsaeSettings):
        weights, activations = request.encoder.size(rows.train.shape[1:])
        memory = 4 * (8 * weights + 3 * activations * min(request.encoder.batch_size, len(rows.train)))
        policy.check_forecast(attempt.settings.policy, Forecast(memory, 0))
    if settings:
        judged = rows.test if attempt.joined is None else rows.train
        start = coder and Coder.from_state(coder, device=device)
        fit = partial(Coder.fit, settings, rows.train, judged, seed=training.seed, device=device, start=start)
        fitted, figures = await attempt.compute_once(("coder", *training.features.names), fit)
        coder = fitted.state()
    if relay:
        is_last = attempt.site.name == members[-1]
        for _ in members[:-1] if is_last else members[:1]:
            await link.send(relay.seal((await link.receive(HandOver)).recipient, {"coder": coder}))
        coder = coder if is_last else relay.unseal(await link.receive(Parcel))["coder"]
    return {"coder": coder, "figures": figures}


async def _join_relay(attempt: Attempt) -> Relay:
    if attempt.credentials is None:
        message = "cannot join a relay group without certificates. Leave out --insecure."
        raise ConfigError(f"this client {message}", public=message)
    config = attempt.config
    members = {
        name: config.certificate_name(name) if name in config.clients else default_certificate_name(name)
        for name in attempt.settings.policy.relay_with
    }
    return await Relay.join(
        attempt.link, name=attempt.site.name, job=attempt.offer.job, credentials=attempt.credentials, members=members
    )


async def _fit(
    attempt: Attempt,
    request: Request,
    table: Table,
    shared: Indices,
    division: Division,
    relay: Relay | None,
    seed: int,
) -> tuple[State, Signals | None]:
    """Fit the column steps, or open the signals. In a relay group, the first member decides how for all."""
    fitted: State = {"preparation": None, "signals": None}
    has_signals, signals = attempt.settings.signal is not None, None
    if relay and not relay.is_first:
        fitted = await relay.from_first(fitted)
        if (fitted["signals"] is not None) != has_signals:
            message = "holds another kind of input than its relay group, which needs all signals or all columns."
            raise ConfigError(f"this client {message}", public=message)
        return fitted, await _signals(attempt, table, shared, fitted) if has_signals else None
    if has_signals:
        signals = await attempt.signals(table, shared, None)
        fitted["signals"] = signals.profile.for_another_site().state()
    else:
        train = shared[np.sort(division.positions.train)]
        fit = partial(Preparation.fit, table.features, train, request.prepare, seed=derive(seed, "prepare"))
        if request.has_design:
            fit = partial(_of_terms, attempt, request, cells_of(attempt.settings, attempt.site.name, table, train))
        fitted["preparation"] = (await attempt.compute_once("preparation", fit)).state()
    return await relay.from_first(fitted) if relay else fitted, signals


def _of_terms(attempt: Attempt, request: Request, cells: Cells) -> Preparation:
    """A client of which a fit needs nothing has no column, and sits the fit out."""
    if request.asked.is_idle:
        return Preparation(Cleaner.fit(cells.features.select(), np.arange(0)))
    indicators = request.model_settings.filling == "indicator"
    return Preparation.of_terms(
        Design.fit(request.asked, cells, attempt.settings.reference, indicators=indicators), cells
    )


async def _signals(attempt: Attempt, table: Table, shared: Indices, fitted: State) -> Signals:
    return await attempt.signals(table, shared, SignalProfile.from_state(fitted["signals"]))


def _check_columns(columns: Mapping[str, str], table: Table) -> None:
    """The steps may come from a checkpoint, or from another member of the relay group."""
    present = kinds_of(table.features)
    if unlike := [name for name, kind in columns.items() if present.get(name) != kind]:
        raise DataError(
            f"the steps were fitted on {quote_some(unlike)}, which this table lacks, excludes or types otherwise. "
            "A relay group's members, and a resumed job, need the same columns."
        )
