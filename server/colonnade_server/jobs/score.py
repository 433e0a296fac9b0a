"""A scoring job: align privately, then score with the saved parts."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation, require
from colonnade_common.config.network import SERVER
from colonnade_common.config.request import Request
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.tables import read_table, write_csv
from colonnade_common.errors import ConfigError
from colonnade_common.link.link import Link
from colonnade_common.storage.models import load_part
from colonnade_server.jobs import predictions
from colonnade_server.jobs.attempt import Meeting
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.losses import probabilities
from colonnade_server.models import Scoring, load_model

log = logging.getLogger(__name__)


async def predict(
    config: Federation, model_folder: Path, out: Path, credentials: Credentials | None, *, wait: float = WAIT_SECONDS
) -> None:
    """Score the rows of `predict_data`, and write every one of them to `out`, in order."""
    require(config, "server.predict_data", "server.id")
    server = config.server
    assert server.predict_data is not None
    if out.exists():
        raise ConfigError(f"{out} exists, and is never overwritten. Choose another --out.")
    part = load_part(model_folder, party=SERVER)
    task, groups, model = part.state["task"], part.state["groups"], load_model(part.model)
    if absent := [name for group in groups for name in group if name not in config.clients]:
        raise ConfigError(
            f"the model was trained with {absent[0]}, which is not on the roster. Add [clients.{absent[0]}]."
        )
    preparation = Preparation.from_state(part.state["preparation"])
    columns = preparation.needed_columns
    table = await asyncio.to_thread(read_table, server.predict_data, server, section=SERVER, columns=columns)
    for note in table.notes:
        log.warning("%s", note)
    job, request = secrets.token_hex(16), Request(kind="predict", model=part.model, purpose=config.job.purpose)

    async def score(rows: Indices, links: Mapping[str, Link], supplied: Mapping[str, Mask]) -> tuple[Indices, Floats]:
        features = preparation.transform(table.features, rows, keep_missing=part.model == "trees")
        scores = await model.score(part.state["model"], Scoring(features, links, supplied, server.device, ablate=False))
        return rows, probabilities(task, scores.margins)

    async def attempt(meeting: Meeting) -> tuple[Indices, Floats]:
        await meeting.offer(job, dict.fromkeys(meeting.links, request), checkpoints={}, model_job=part.job)
        alignment = await meeting.align(table.ids)
        await meeting.dismiss_helper()
        await meeting.enter("evaluate")
        return await score(alignment.rows, meeting.links, alignment.supplied)

    if groups:
        rows, scores = await retry(attempt, config=config, credentials=credentials, groups=groups, wait=wait)
    else:  # selection kept only the server's columns
        rows, scores = await score(np.arange(len(table)), {}, {})
    sources = pl.repeat(None, len(table), dtype=pl.Int64, eager=True).scatter(rows, np.arange(len(rows)))
    result = [
        *predictions.id_columns(table.id_columns),
        pl.Series("status", ["ok", "unmatched"]).gather(sources.is_null().cast(pl.Int64)),
        *(column.gather(sources) for column in predictions.prediction_columns(task, part.state["classes"], scores)),
    ]
    write_csv(pl.DataFrame({column.name: column for column in result}), out)
    log.info("Scored %s of %s rows.", f"{len(rows):,}", f"{len(table):,}")
