"""A training job: join, align, prepare, select, train, evaluate, save."""

import logging
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.config.federation import Federation
from colonnade_common.config.network import SERVER
from colonnade_common.data.features import Features
from colonnade_common.errors import ConfigError
from colonnade_common.interruption import in_thread
from colonnade_common.link.link import gather
from colonnade_common.privacy.warning import open_job_warning
from colonnade_common.progress import NOTICE
from colonnade_common.seeds import fresh_seed
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_folder
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Saved
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.jobs.requests import check_plan, fingerprint, training_request
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.labels.privacy import protect
from colonnade_server.labels.split_seeds import split_seed
from colonnade_server.labels.table import LabelledTable
from colonnade_server.service import Service
from colonnade_server.stages.align import align
from colonnade_server.stages.baseline import baseline
from colonnade_server.stages.fold import Fold
from colonnade_server.stages.prepare import Counts, encode, prepare
from colonnade_server.stages.presence import presence
from colonnade_server.stages.save import save
from colonnade_server.training import Training, method_for

log = logging.getLogger(__name__)

_TIMED = ("join", "align", "prepare", "select", "train", "evaluate", "baseline", "save")


async def train(
    service: Service,
    folder: Path,
    *,
    home: Path,
    config: Federation | None = None,
    wait: float = WAIT_SECONDS,
    resume: bool = False,
    restart: bool = False,
) -> None:
    """Run one job and write its results to `folder`. Its `config` is by default the service's.

    `home` holds what the server keeps from job to job. An interrupted job in `folder` is refused,
    unless `resume` goes on with it or `restart` discards it.
    """
    config = config or service.config
    check_plan(config)
    with locked_folder(folder):
        store = CheckpointStore(folder)
        if resume and _only_its_end_is_missing(config, store):
            log.info("The job in %s had finished.", folder)
        else:
            await _train(service, config, store, home=home, wait=wait, resume=resume, restart=restart)
        store.clear()


def _only_its_end_is_missing(config: Federation, store: CheckpointStore) -> bool:
    """Return whether this same job was cut off between writing its summary and clearing its checkpoints."""
    return (
        folders.is_finished(store.folder.parent)
        and "start" in store.latest()
        and store.read("start", 1)["settings"] == fingerprint(config)
    )


async def _train(
    service: Service,
    config: Federation,
    store: CheckpointStore,
    *,
    home: Path,
    wait: float,
    resume: bool,
    restart: bool,
) -> None:
    folders.claim(folder := store.folder.parent)
    table = await in_thread(LabelledTable, config)
    method_for(config.spec, config.protection)
    await service.listen()
    beginning = _beginning(config, store, resume=resume, restart=restart)
    request = training_request(config, next(iter(config.clients)))
    if config.protection == "open":
        log.warning("%s", open_job_warning(config.spec.openings("open", frozen=request.frozen)))
    elif config.job.protection == "open":
        log.warning("This job is sealed after all, since its model has no open protocol for these settings.")
    secret = split_seed(config, table.targets.values, home=home)
    config = config.model_copy(update={"job": config.job.model_copy(update={"split_seed": secret})})
    job = _Job(config, beginning["job"], beginning["seed"], folder, home, table)
    tally = Tally(config, request.openings)
    await retry(
        job.run,
        service=service,
        groups=config.groups(),
        optional=config.optional_clients,
        tally=tally,
        wait=wait,
        progress=store.latest,
    )


def _beginning(config: Federation, store: CheckpointStore, *, resume: bool, restart: bool) -> State:
    """Return the job's ID and seed: new ones, or those of the job to resume."""
    stages, folder = store.latest(), store.folder.parent
    if store.is_of_an_older_release():
        log.warning("An older release began the job in %s. It cannot be resumed, so it starts again.", folder)
    elif resume and "start" in stages:
        beginning = store.read("start", 1)
        if beginning["settings"] != fingerprint(config):
            raise ConfigError(f"the job in {folder} began with other settings. Restore them, or choose another --out.")
        return beginning
    elif resume:
        log.warning("There is nothing to resume in %s, so the job starts from the beginning.", folder)
    elif "train" in stages and not restart:
        raise ConfigError(f"{folder} holds an interrupted job. Add --resume to go on with it, or choose another --out.")
    store.clear()
    seed = fresh_seed() if config.job.seed is None else config.job.seed
    store.write("start", 1, beginning := {"job": secrets.token_hex(16), "seed": seed, "settings": fingerprint(config)})
    return beginning


@dataclass(frozen=True)
class _Job:
    config: Federation
    id: str
    seed: int
    folder: Path
    home: Path
    labelled: LabelledTable

    async def run(self, attempt: Attempt) -> None:
        config, table = self.config, self.labelled.table
        checkpoints = Checkpoints(CheckpointStore(self.folder), every=config.job.checkpoint_seconds)
        answers = await attempt.offer(self.id, {name: training_request(config, name) for name in attempt.links})
        await checkpoints.agree(list(attempt.links.values()), answers)
        cohort = await align(attempt, self.labelled.ids)
        if not len(cohort.rows):
            raise nothing_shared(self.labelled.ids)
        sample = self.labelled.sample(cohort.rows, split_seed=config.job.split_seed or 0)
        log.log(NOTICE, "%s", sample.targets.describe())
        fold = Fold.of(cohort, sample, seed=self.seed, split_seed=config.job.split_seed or 0)
        preparation, counts = await prepare(
            attempt, cohort, sample, fold, table, config=config, seed=self.seed, checkpoints=checkpoints
        )
        counts = {SERVER: Counts(table.features.width, len(preparation.names)), **counts}
        limits = [
            (link.peer, a) for link, a in zip(attempt.links.values(), answers, strict=True) if a.HasField("most_scores")
        ]
        training = Training(
            config,
            self.seed,
            self.folder,
            fold,
            protect(config, task=fold.task, classes=fold.classes, ids=fold.ids, labels=fold.labels, home=self.home),
            await in_thread(
                Features.of, preparation, table, fold.order.rows, raw=config.spec.raw_columns and not config.select
            ),
            attempt,
            {name: counts[name].prepared for name in attempt.links},
            checkpoints,
            withhold_scores=any(fold.order.supplied[name].test.sum() > answer.most_scores for name, answer in limits),
        )
        all_columns, selection = training.features, dict[str, Any]()
        if config.select:
            training, selection = await self._narrowed(training)
            all_columns = await in_thread(Features.of, preparation, table, fold.order.rows, raw=config.spec.raw_columns)
        if config.protection == "open":
            await attempt.dismiss_helper()

        await attempt.enter("train")
        training = replace(training, features=await encode(training))
        trained = await method_for(config.spec, config.protection).train(training)
        await attempt.dismiss_helper()
        attempt.tally.enter("baseline")
        alone, fallback = await baseline(training, all_columns) if config.job.baseline else (None, None)

        await attempt.enter("save")
        await gather(link.receive(Saved) for link in attempt.links.values())
        save(self.id, training, trained, self.labelled, fallback)
        used = {SERVER: len(selection["kept"]) if selection else counts[SERVER].prepared, **training.columns}
        withheld = ["The test rows' scores were not opened, since they are more than a site's max_predict_rows."]
        summary = {
            "format": folders.SUMMARY_FORMAT,
            "job": self.id,
            "status": "finished",
            "model": config.job.model,
            "protection": config.protection,
            "task": fold.task,
            "classes": fold.classes,
            "class_counts": sample.targets.counts(),
            "rows": self._row_counts(fold),
            "test": trained.evaluation.test,
            "validation": trained.evaluation.validation,
            "baseline": alone,
            "without": trained.evaluation.without,
            **({"optional": presence(training, trained)} if config.optional_clients else {}),
            "columns": {party: {**vars(found), "used": used.get(party, 0)} for party, found in counts.items()},
            "readings": table.describe_columns(),
            **({"selection": selection} if selection else {}),
            config.job.model: trained.summary,
            "opened": attempt.tally.disclosures.summary(),
            "helper": config.helper_address is not None,
            "attempts": len(attempt.tally.attempts),
            "notes": [*self.labelled.notes, *cohort.notes, *trained.notes, *withheld * training.withhold_scores],
            "seconds": attempt.tally.seconds(*_TIMED),
            "wire": attempt.tally.wire(),
            "curve": trained.curve,
        }
        write_json(self.folder / folders.SUMMARY, summary)

    async def _narrowed(self, training: Training) -> tuple[Training, dict[str, Any]]:
        """Keep the columns that selection leaves. A client that keeps none drops out."""
        from colonnade_server.stages.select import select

        assert self.config.select and training.features.preparation
        selected = await select(training, self.config.select)
        preparation, rows = training.features.preparation.select(selected.own), training.fold.order.rows
        features = await in_thread(
            Features.of, preparation, self.labelled.table, rows, raw=self.config.spec.raw_columns
        )
        columns = {name: count for name, count in selected.counts.items() if count}
        return replace(training, features=features, columns=columns), {**selected.summary, "kept": features.names}

    def _row_counts(self, fold: Fold) -> dict[str, int]:
        train, validation, test = map(len, fold.ids)
        return {
            "aligned": train + validation + test,
            "train": train,
            "validation": validation,
            "test": test,
            "table": len(self.labelled.table),
            "unlabelled": self.labelled.unlabelled,
        }
