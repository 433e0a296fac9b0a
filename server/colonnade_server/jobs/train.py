"""A training job: join, align, prepare, select, train, evaluate, save."""

import asyncio
import logging
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats
from colonnade_common.certificates import Credentials
from colonnade_common.config.federation import Federation
from colonnade_common.config.loading import write_document
from colonnade_common.config.network import SERVER
from colonnade_common.config.request import PINNABLE
from colonnade_common.data.partition import Partition
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.tables import write_csv
from colonnade_common.errors import ConfigError, DataError
from colonnade_common.link.link import gather
from colonnade_common.link.tensors import pack
from colonnade_common.seeds import derive, fresh_seed
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import write_json
from colonnade_common.storage.models import ModelPart, save_part
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Prepared, Saved, Split
from colonnade_server import relay
from colonnade_server.jobs import predictions
from colonnade_server.jobs.attempt import Meeting
from colonnade_server.jobs.plan import check_plan, fingerprint, training_request
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.labels import privacy as label_privacy
from colonnade_server.labels.table import LabelledTable, Sample
from colonnade_server.models import Trained, load_model
from colonnade_server.products import Products
from colonnade_server.session import Checkpoints, Client, Session
from colonnade_server.stages import evaluate as evaluation
from colonnade_server.stages.align import Alignment

log = logging.getLogger(__name__)

_TIMED = ("join", "align", "prepare", "select", "train", "evaluate", "baseline", "save")


async def train(
    config: Federation,
    folder: Path,
    credentials: Credentials | None,
    *,
    home: Path,
    wait: float = WAIT_SECONDS,
    resume: bool = False,
    restart: bool = False,
) -> None:
    """Run one job and write its results to `folder`.

    `home` holds what the server keeps from job to job. An interrupted job in `folder` is refused,
    unless `resume` goes on with it or `restart` discards it.
    """
    check_plan(config)
    folders.claim(folder)
    table = await asyncio.to_thread(LabelledTable, config)
    load_model(config.job.model)
    store = CheckpointStore(folder)
    job = _Job(config, folder, home, table, _beginning(config, store, resume=resume, restart=restart), store)
    await retry(
        job.attempt, config=config, credentials=credentials, groups=config.groups(), wait=wait, progress=store.latest
    )
    store.clear()


def _beginning(config: Federation, store: CheckpointStore, *, resume: bool, restart: bool) -> State:
    """Return the job's ID and seed: new ones, or those of the job to resume."""
    stages, folder = store.latest(), store.folder.parent
    if resume and "start" in stages:
        beginning = store.read("start", 1)
        if beginning["settings"] != fingerprint(config):
            raise ConfigError(f"the job in {folder} began with other settings. Restore them, or choose another --out.")
        return beginning
    if resume:
        log.warning("There is nothing to resume in %s, so the job starts from the beginning.", folder)
    elif "train" in stages and not restart:
        raise ConfigError(f"{folder} holds an interrupted job. Add --resume to go on with it, or choose another --out.")
    store.clear()
    seed = fresh_seed() if config.job.seed is None else config.job.seed
    store.write("start", 1, beginning := {"job": secrets.token_hex(16), "seed": seed, "settings": fingerprint(config)})
    return beginning


class _Job:
    def __init__(
        self,
        config: Federation,
        folder: Path,
        home: Path,
        table: LabelledTable,
        beginning: State,
        store: CheckpointStore,
    ) -> None:
        self._config, self._folder, self._home, self._table, self._store = config, folder, home, table, store
        self._id: str = beginning["job"]
        self._seed: int = beginning["seed"]

    async def attempt(self, meeting: Meeting) -> None:
        config = self._config
        checkpoints = Checkpoints(self._store, every=config.job.checkpoint_seconds)
        requests = {name: training_request(config, name) for name in meeting.links}
        shared_stages = {stage: serial for stage, serial in checkpoints.serials.items() if stage != "start"}
        await meeting.offer(self._id, requests, checkpoints=shared_stages)
        alignment = await meeting.align(self._table.ids)
        sample = self._table.sample(alignment.rows, seed=self._seed)
        log.info("Aligned %s rows.", f"{len(alignment.rows):,}")

        preparation, columns = await self._prepare(meeting, alignment, sample, checkpoints)
        all_features = await asyncio.to_thread(self._features, preparation, sample)
        products = Products(meeting.helper, meeting.mask_seed, self._folder)
        session = Session(
            config=config,
            seed=self._seed,
            folder=self._folder,
            lasting=self._home,
            clients=[
                Client(name, link, columns[name]["prepared"], sample.parts.map(alignment.supplied[name].__getitem__))
                for name, link in meeting.links.items()
            ],
            products=products,
            task=sample.task,
            classes=sample.classes,
            ids=sample.ids,
            labels=label_privacy.protect(
                config, task=sample.task, classes=sample.classes, ids=sample.ids, labels=sample.labels, home=self._home
            ),
            features=all_features,
            names=preparation.names,
            checkpoints=checkpoints,
        )
        all_names, selection = preparation.names, None
        try:
            if config.select:
                session, preparation, selection = await self._select(meeting, session, preparation)
            if config.job.model == "splitnn":
                await meeting.dismiss_helper()
            await meeting.enter("train")
            trained = await load_model(config.job.model).train(session)
            await meeting.dismiss_helper()
        finally:
            products.close()

        await meeting.enter("evaluate")
        results = await evaluation.evaluate(session, trained.state, sample.labels)
        meeting.tally.enter("baseline")
        alone = (
            await evaluation.baseline(session, all_features, all_names, sample.labels) if config.job.baseline else None
        )

        await meeting.enter("save")
        await gather(link.receive(Saved) for link in meeting.links.values())
        self._save(session, sample, preparation, trained, results.scores)
        used = {SERVER: len(session.names), **{client.name: client.columns for client in session.clients}}
        summary = {
            "format": folders.SUMMARY_FORMAT,
            "job": self._id,
            "status": "finished",
            "model": config.job.model,
            "task": sample.task,
            "classes": sample.classes,
            "rows": self._row_counts(sample),
            "test": results.test,
            "validation": results.validation,
            "baseline": alone,
            "without": results.without,
            "columns": {party: {**counts, "used": used.get(party, 0)} for party, counts in columns.items()},
            **({"selection": selection} if selection else {}),
            config.job.model: trained.summary,
            "helper": config.helper_address is not None,
            "attempts": meeting.tally.attempts,
            "notes": self._table.notes,
            "seconds": meeting.tally.seconds(*_TIMED),
            "wire": meeting.tally.wire(),
            "curve": trained.curve,
        }
        write_json(self._folder / folders.SUMMARY, summary)

    async def _prepare(
        self, meeting: Meeting, alignment: Alignment, sample: Sample, checkpoints: Checkpoints
    ) -> tuple[Preparation, dict[str, dict[str, int]]]:
        """Return the server's fitted steps, and each party's count of columns before and after its own."""
        restored = checkpoints.restored("prepare")
        if restored and restored["sample"] != sample.fingerprint():
            raise DataError(
                "the shared rows or their labels have changed since this job began. Start it afresh in a new folder.",
                public="found that the shared rows have changed since this job began.",
            )
        await meeting.enter("prepare")
        links, parts, features = meeting.links, sample.parts, self._table.table.features
        await gather(
            links[name].send(Split(train=pack(parts.train[rows]), validation=pack(parts.validation[rows])))
            for name, rows in alignment.supplied.items()
        )
        for first, *others in (group for group in meeting.groups if len(group) > 1):
            await relay.introduce({name: links[name] for name in (first, *others)})
            if not restored:
                await relay.hand_over(links[first], [links[name] for name in others])
        if restored:
            preparation = Preparation.from_state(restored["preparation"])
        else:
            steps, seed = self._config.server.prepare, derive(self._seed, "prepare")
            preparation = await asyncio.to_thread(Preparation.fit, features, sample.rows.train, steps, seed=seed)
        columns = {SERVER: {"table": features.width, "prepared": len(preparation.names)}}
        for name, link in links.items():
            prepared = await link.receive(Prepared)
            if not prepared.prepared_columns:
                raise link.violation("a count of no columns")
            columns[name] = {"table": prepared.table_columns, "prepared": prepared.prepared_columns}
        if not restored:
            state = {"preparation": preparation.state(), "sample": sample.fingerprint()}
            await checkpoints.save("prepare", list(links.values()), state)
        return preparation, columns

    def _features(self, preparation: Preparation, sample: Sample) -> Partition[Floats]:
        features, keep_missing = self._table.table.features, self._config.job.model == "trees"
        return sample.rows.map(lambda rows: preparation.transform(features, rows, keep_missing=keep_missing))

    async def _select(
        self, meeting: Meeting, session: Session, preparation: Preparation
    ) -> tuple[Session, Preparation, dict[str, Any]]:
        """Narrow the session to the columns that stay. A client that keeps none drops out."""
        from colonnade_server.selection import select

        await meeting.enter("select")
        if not (state := session.checkpoints.restored("select")):
            selection = await select(session)
            state = {
                "own": np.asarray(selection.own, np.int64),
                "counts": selection.counts,
                "summary": selection.summary,
            }
            await session.checkpoints.save("select", session.links, state)
        own, counts = state["own"], state["counts"]
        if not len(own) and not any(counts.values()):
            message = "selection kept no column. Raise alpha or keep under [select], or train without it."
            raise DataError(message, public=message)
        preparation = preparation.select(own)
        log.info("Selection kept %s columns.", f"{len(own) + sum(counts.values()):,}")
        narrowed = replace(
            session,
            clients=[replace(client, columns=counts[client.name]) for client in session.clients if counts[client.name]],
            features=session.features.map(lambda matrix: np.ascontiguousarray(matrix[:, own])),
            names=preparation.names,
        )
        return narrowed, preparation, {**state["summary"], "kept": preparation.names}

    def _save(
        self, session: Session, sample: Sample, preparation: Preparation, trained: Trained, scores: Floats
    ) -> None:
        config, table, test = self._config, self._table, sample.rows.test
        trained_with = {client.name for client in session.clients}
        state = {
            "task": sample.task,
            "classes": sample.classes,
            "groups": [group for group in config.groups() if group[0] in trained_with],
            "preparation": preparation.state(),
            "model": trained.state,
        }
        save_part(self._folder, ModelPart(self._id, SERVER, config.job.model, state))
        columns = [
            *predictions.id_columns(table.table.id_columns[test]),
            *predictions.label_columns(sample.task, table.labels[test], sample.labels.test),
            *predictions.prediction_columns(sample.task, sample.classes, scores),
        ]
        write_csv(pl.DataFrame({column.name: column for column in columns}), self._folder / folders.PREDICTIONS)
        resolved = config.model_dump(mode="json", exclude_none=True)
        resolved["job"] |= {"seed": self._seed, "task": sample.task}
        resolved["clients"] = {
            name: client.model_dump(mode="json", exclude_none=True, include={*PINNABLE, "relay", "certificate_name"})
            for name, client in config.clients.items()
        }
        write_document(self._folder / folders.CONFIG, resolved)

    def _row_counts(self, sample: Sample) -> dict[str, int]:
        train, validation, test = map(len, sample.rows)
        return {
            "aligned": train + validation + test,
            "train": train,
            "validation": validation,
            "test": test,
            "table": len(self._table.table),
            "unlabelled": self._table.unlabelled,
        }
