"""A training job: join, align, prepare, select, train, evaluate, save."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.arrays import Array
from colonnade_common.data.tables import write_csv
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.interruption import in_thread
from colonnade_common.progress import NOTICE
from colonnade_common.storage import folders
from colonnade_common.storage.checkpoints import CheckpointStore
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_folder
from colonnade_common.storage.state import State
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.checkpoints import Checkpoints
from colonnade_server.coverage import coverage
from colonnade_server.jobs.requests import check_plan, fingerprint
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.jobs.summary import summarise
from colonnade_server.labels.privacy import noise_key
from colonnade_server.labels.split_seeds import split_seed
from colonnade_server.labels.table import LabelledTable, Sample
from colonnade_server.service import Service
from colonnade_server.stages.added import Clients, added, is_comparable
from colonnade_server.stages.align import align
from colonnade_server.stages.baseline import baseline
from colonnade_server.stages.cross_validation import CrossValidation, plan_folds
from colonnade_server.stages.fallback import fallback
from colonnade_server.stages.fit import Fitted, Fitter, Order
from colonnade_server.stages.periods import in_periods
from colonnade_server.stages.published import hear_saved, named_columns
from colonnade_server.stages.save import save
from colonnade_server.studies.budget import Budget
from colonnade_server.studies.proposing import study_seed
from colonnade_server.studies.study import Study
from colonnade_server.training import Evaluation, method_for

log = logging.getLogger(__name__)


async def train(
    service: Service,
    folder: Path,
    *,
    home: Path,
    config: Federation | None = None,
    wait: float = WAIT_SECONDS,
    resume: bool = False,
    restart: bool = False,
    job: str | None = None,
    table: LabelledTable | None = None,
) -> None:
    """Run one job and write its results to `folder`. Its `config` is by default the service's.

    `home` holds what the server keeps from job to job. An interrupted job in `folder` is refused,
    unless `resume` goes on with it or `restart` discards it. A queue gives the `job` its ID, and has read its `table`.
    """
    config = config or service.config
    check_plan(config)
    with locked_folder(folder):
        store = CheckpointStore(folder)
        if resume and _only_its_end_is_missing(config, store):
            log.info("The job in %s had finished.", folder)
        else:
            await _train(service, config, store, table, job, home=home, wait=wait, resume=resume, restart=restart)
        store.clear()


def _only_its_end_is_missing(config: Federation, store: CheckpointStore) -> bool:
    """Return whether this same job was cut off between writing its summary and clearing its checkpoints."""
    return folders.is_finished(store.folder.parent) and has_begun(config, store)


def has_begun(config: Federation, store: CheckpointStore) -> bool:
    """Return whether `store` is that of a job with these same settings."""
    return "start" in store.latest() and store.read("start", 1)["settings"] == fingerprint(config)


async def _train(
    service: Service,
    config: Federation,
    store: CheckpointStore,
    table: LabelledTable | None,
    job_id: str | None,
    *,
    home: Path,
    wait: float,
    resume: bool,
    restart: bool,
) -> None:
    folders.claim(folder := store.folder.parent)
    table = table or await in_thread(LabelledTable, config)
    method_for(config)
    await service.listen()
    beginning = _beginning(config, store, job_id, resume=resume, restart=restart)
    request = config.request(next(iter(config.clients)))
    if request.warning:
        log.warning("%s", request.warning)
    elif config.job.protection != config.protection:
        log.warning("This job is sealed after all, since its model has no open protocol for these settings.")
    requests = {name: config.request(name) for name in config.clients}
    secret = split_seed(config, table.targets.values, home=home)
    seeds = [beginning["seed"], secret, config.privacy.label_epsilon and noise_key(home).hex()]
    study = await in_thread(
        Study.of_table,
        config,
        table,
        requests,
        job=beginning["job"],
        series=service.series,
        person=service.person,
        seeds=seeds,
    )
    config = config.model_copy(update={"job": config.job.model_copy(update={"split_seed": secret})})
    job = _Job(config, beginning["job"], beginning["seed"], folder, home, table)
    tally = Tally(config, request.openings)
    await retry(
        job.run,
        service=service,
        groups=config.groups(),
        optional=config.optional_clients,
        tally=tally,
        study=study,
        wait=wait,
        progress=store.latest,
    )


def _beginning(config: Federation, store: CheckpointStore, job: str | None, *, resume: bool, restart: bool) -> State:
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
    seed = study_seed(config) if config.job.seed is None else config.job.seed
    store.write(
        "start", 1, beginning := {"job": job or secrets.token_hex(16), "seed": seed, "settings": fingerprint(config)}
    )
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
        config, job = self.config, self.config.job
        checkpoints = Checkpoints(CheckpointStore(self.folder), every=job.checkpoint_seconds)
        answers = await attempt.offer()
        await checkpoints.agree(list(attempt.links.values()), answers)
        cohort = await align(attempt, self.labelled.ids, self.labelled.table)
        if not len(cohort.rows):
            raise nothing_shared(self.labelled.ids, linked=bool(cohort.linker))
        cohort = in_periods(attempt, cohort, self.labelled)
        attempt.study.fix(cohort.rows)
        attempt.budget = Budget(config, attempt.study, people=cohort.count(), held=cohort.counts)
        sample = self.labelled.sample(cohort.rows, split_seed=job.split_seed or 0)
        log.log(NOTICE, "%s", sample.targets.describe())
        covered, notes = await in_thread(coverage, config, self.labelled, cohort)
        cohort = replace(cohort, notes=[*cohort.notes, *notes])
        fitter = Fitter(config, self.seed, self.folder, self.home, self.labelled, cohort, attempt.study)

        others: dict[str, Any] = {"coverage": covered, **cohort.linkage, **named_columns(attempt, answers)}
        fitted, validated, tested = await _fit_all(fitter, attempt, sample, checkpoints)
        if validated:
            others |= {"cross_validation": validated.summary, "notes": validated.notes}
        sample, groups = sample if job.score_test else sample.without_test(), config.groups()
        contributions = {config.group_name(group): own.metrics("test") for group, own in tested.items()}
        without: dict[Clients, Array | None] = {group: own.kept for group, own in tested.items()}
        if not is_comparable(fitted):
            await attempt.dismiss_helper()
        attempt.tally.enter("baseline")
        others["baseline"] = others["fallback"] = alone = None
        everyone, chosen = tuple(name for group in groups for name in group), fitted.trained.evaluation.threshold
        # The server alone could neither make the same terms nor choose the same rows.
        if (job.baseline and not (config.has_design or config.chooses_rows)) or (
            job.contributions and len(groups) == 1
        ):
            own = await baseline(fitted.training, fitted.all_columns, chosen)
            others["baseline"], alone, without[everyone] = own.metrics, own.state, own.kept
        if without and is_comparable(fitted):
            gains = await added(attempt, fitted, without)
            by_client = {config.group_name(group): gains[tuple(group)] for group in groups if tuple(group) in gains}
            others["added"] = {"together": gains.get(everyone), "by_client": by_client}
        await attempt.dismiss_helper()
        if alone:
            others["fallback"], alone = await fallback(fitted.training, self.labelled, cohort, sample, alone, chosen)
        if job.contributions:
            others["contributions"] = contributions or {config.group_name(groups[0]): others["baseline"]}
        others["study"] = attempt.study.summary() | attempt.budget.summary()
        others["notes"] = [*others.get("notes", ()), *attempt.budget.notes()]
        await attempt.enter("save")
        await hear_saved(attempt.links)
        others["published"] = fitted.trained.published
        judged = fitted.trained.evaluation.findings.get("test")
        deciles = (judged.curves if judged else others.get("cross_validation", {})).get("deciles")
        save(self.id, fitted.training, fitted.trained, self.labelled, alone, deciles)
        if validated:
            write_csv(validated.folds, self.folder / folders.FOLDS)
        write_json(self.folder / folders.SUMMARY, summarise(self.id, fitter, sample, fitted, attempt.tally, others))


async def _fit_all(
    fitter: Fitter, attempt: Attempt, sample: Sample, checkpoints: Checkpoints
) -> tuple[Fitted, CrossValidation | None, dict[Clients, Evaluation]]:
    """Return the final fit, what the folds found, and how the model does without each group of clients."""
    config, job = fitter.config, fitter.config.job
    threshold = job.threshold if isinstance(job.threshold, float) else None
    final = Order(attempt, sample if job.score_test else sample.without_test(), None if job.folds else job.rule)
    groups = [tuple(group) for group in config.groups() if job.contributions and len(config.groups()) > 1]
    if not (job.folds or groups):
        return await fitter.fit(replace(final, checkpoints=checkpoints), threshold), None, {}
    from colonnade_server.stages.together import fit_together

    folding = plan_folds(fitter, attempt, sample) if job.folds else None

    def orders() -> Iterator[Order]:
        yield from folding.orders() if folding else ()
        for group in groups:
            log.info("Training without %s.", config.group_name(group))
            yield replace(final, attempt=attempt.without(group))
        yield replace(final, checkpoints=checkpoints)

    count = (job.folds or 0) * job.repeats + len(groups) + 1
    async with aclosing(fit_together(fitter, attempt, orders(), count)) as fits:
        validated = await folding.judged(fits, threshold) if folding else None
        threshold = validated.threshold if validated else threshold
        tested = {group: (await (await anext(fits)).judged(threshold)).trained.evaluation for group in groups}
        return await (await anext(fits)).judged(threshold), validated, tested
