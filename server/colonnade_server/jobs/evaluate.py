"""Judging a saved model on new labelled rows. It is a study of its own, on each party's table to score."""

import json
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from colonnade_common.alignment.ids import nothing_shared
from colonnade_common.arrays import Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.data.row_marks import OTHER, marks_to_describe
from colonnade_common.data.scoring import compare_with_training
from colonnade_common.data.tables.copies import table_digest
from colonnade_common.errors import ConfigError, PeerError, quote_some
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import Federation, require
from colonnade_common.interruption import in_thread
from colonnade_common.jobs.features import check_grouping
from colonnade_common.link.link import gather
from colonnade_common.models.legend import MAX_NAME
from colonnade_common.models.parts import load_part
from colonnade_common.programs.judge import MAX_GROUPS, Judge, Judged, Outcomes
from colonnade_common.storage import folders
from colonnade_common.storage.files import write_json
from colonnade_common.storage.locks import locked_folder
from colonnade_common.tasks.group_tally import People
from colonnade_common.tasks.tally import Findings, Truth
from colonnade_common.tasks.task import HALF, Coding
from colonnade_common.wire.job_pb2 import Groups
from colonnade_server.attempt import Attempt, Tally
from colonnade_server.coverage import coverage
from colonnade_server.jobs.retry import WAIT_SECONDS, retry
from colonnade_server.jobs.summary import filing
from colonnade_server.labels.judged import as_trained, labels_of, read_labelled
from colonnade_server.labels.table import LabelledTable
from colonnade_server.scorer import Scorer
from colonnade_server.service import Service
from colonnade_server.stages import programs
from colonnade_server.stages.align import align
from colonnade_server.stages.periods import in_periods
from colonnade_server.stages.prepare import cells_of
from colonnade_server.stages.published import hear_saved
from colonnade_server.studies.budget import Budget
from colonnade_server.studies.proposing import keyed, study_name
from colonnade_server.studies.study import Study

log = logging.getLogger(__name__)

_RARE_ROWS = Policy().rare_rows
_WITHOUT_LABELS = "flagged", "predicted"
_STEM = 47  # letters of a study's name, beside its ending


async def evaluate(
    service: Service, model_folder: Path, folder: Path, *, by: str | None = None, wait: float = WAIT_SECONDS
) -> None:
    require(service.config, "server.predict_data", "server.id", "server.label")
    part, job = load_part(model_folder, party=SERVER), secrets.token_hex(16)
    scorer, trained = (
        Scorer(service.config, part, model_folder, scratch=folder, kind="evaluate"),
        _summary(model_folder),
    )
    if not scorer.groups:
        raise ConfigError(
            "selection left this model no client, so `colonnade predict` gives all that judging it takes."
        )
    config = as_trained(service.config, scorer, by=by)
    with locked_folder(folder):
        folders.claim(folder)
        labelled = await in_thread(read_labelled, config, scorer)
        read = compare_with_training(labelled.table, part.state, section=SERVER, accept=config.server.accept_drift)
        labels_of(labelled, labelled.rows, part.state["classes"])
        _check_groups(config, labelled)
        config = _named(config, trained, part.job, await in_thread(table_digest, labelled.table))
        requests = {
            name: scorer.request.model_copy(update={"asked": config.analysis.asked(name)}) for name in config.clients
        }
        study = await in_thread(
            Study.of_table, config, labelled, requests, job=job, series=service.series, seeds=[part.job]
        )
        tally = Tally(config, scorer.request.openings)

        async def run(attempt: Attempt) -> None:
            attempt.config = config
            await attempt.offer()
            found = await _judge(attempt, scorer, labelled, folder)
            summary = {"format": folders.SUMMARY_FORMAT, "job": job, "status": "finished", **filing(config)}
            summary |= {"model": part.model, "model_job": part.job, "at_training": trained.get("test"), **read, **found}
            summary["notes"] = list(dict.fromkeys([*labelled.notes, *read["notes"], *found["notes"]]))
            write_json(
                folder / folders.SUMMARY, summary | {"opened": tally.disclosures.summary(), "wire": tally.wire()}
            )

        await retry(
            run, service=service, groups=scorer.groups, optional=scorer.optional, tally=tally, study=study, wait=wait
        )


def _summary(model_folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((model_folder / folders.SUMMARY).read_bytes()))
    return {}


def _named(config: Federation, trained: dict[str, Any], model_job: str, table: str) -> Federation:
    """Each model and table make a study of their own, since a study's tables are locked."""
    stem = config.study.name or trained.get("study", {}).get("name") or study_name(config)
    name = f"{stem[:_STEM]}-test-{keyed(config, model_job, table)[:6]}"
    return config.model_copy(update={"study": config.study.model_copy(update={"name": name})})


def _check_groups(config: Federation, labelled: LabelledTable) -> None:
    if owner := (config.analysis.by or ("",))[0]:
        in_relay = owner != SERVER and [owner] not in config.groups()
        check_grouping(labelled.targets.task, by_client=owner != SERVER, in_relay=in_relay)
        _own_groups(config, labelled, labelled.rows, _RARE_ROWS)


def _own_groups(
    config: Federation, labelled: LabelledTable, rows: Indices, least: int
) -> tuple[dict[str, Indices], list[str]]:
    """Return the places among `rows` of each of the server's groups, and the names of those that are left out.

    What is left out follows by subtraction, so it too must be of enough people.
    """
    if not (asked := config.analysis.asked(SERVER)).by:
        return {}, []
    table = labelled.table
    others = [own for own in (*table.text, *table.label_numbers) if own.name in asked.names]
    columns = {own.name: own for own in (*others, *table.features)}
    cells = cells_of(replace(table, features=pl.DataFrame(columns)), rows)
    noted, titles = marks_to_describe(replace(cells, least=least), asked, MAX_GROUPS)
    groups: dict[str, Indices] = {
        title: np.flatnonzero(own) for title, own in zip(titles, noted.cells[0].T, strict=True) if own.any()
    }

    def people(title: str) -> int:
        return table.ids.gather(rows[groups[title]]).n_unique()

    if OTHER not in groups or people(OTHER) >= least:
        return groups, []
    hidden = [min(titles[:-1], key=people), OTHER]
    return {title: own for title, own in groups.items() if title not in hidden}, hidden


def _with_a_rare_class(groups: Sequence[Indices], positive: Mask, people: Indices, least: int) -> list[int]:
    """Return the groups whose errors would be about fewer than `least` people, directly or by subtraction."""

    def are_few(rows: Indices) -> bool:
        return min(len(np.unique(people[rows[positive[rows] == side]])) for side in (False, True)) < least

    rare = [group for group, rows in enumerate(groups) if are_few(rows)]
    others = [group for group in range(len(groups)) if group not in rare]
    if others and len(rest := np.setdiff1d(np.arange(len(people)), np.concatenate([groups[at] for at in others]))):
        rare += [min(others, key=lambda group: len(groups[group]))] * are_few(rest)
    return rare


async def _judge(attempt: Attempt, scorer: Scorer, labelled: LabelledTable, folder: Path) -> dict[str, Any]:
    config, state, model = attempt.config, scorer.part.state, scorer.part.state["model"]
    cohort = await align(attempt, labelled.ids, labelled.table, scorer.linkage)
    if not (count := len(cohort.rows)):
        raise nothing_shared(labelled.ids, linked=bool(cohort.linker))
    cohort = in_periods(attempt, cohort, labelled)
    attempt.study.fix(cohort.rows)
    attempt.budget = budget = Budget(config, attempt.study, people=cohort.count(), held=cohort.counts)
    covered, bias = await in_thread(coverage, config, labelled, cohort)
    least = max(_RARE_ROWS, *(grant.rare_rows for grant in attempt.study.grants.values()))
    groups, hidden = _own_groups(config, labelled, cohort.rows, least)
    order = np.concatenate([np.empty(0, np.int64), *groups.values()])
    order = np.append(order, np.setdiff1d(np.arange(count), order))

    await attempt.enter("evaluate")
    await gather(link.send(Groups(rows=count)) for link in attempt.links.values())
    widths, titles, divider = await programs.widths_of(attempt.links), list(groups), None
    if config.analysis.by and (owner := config.analysis.by[0]) != SERVER:
        titles = [title[:MAX_NAME] for title in widths[owner].groups]
        divider = owner, len(titles)
    shapes = {"test": count, "tables": dict(cohort.tables), "repeats": labelled.repeats, "left_out": {}}
    try:
        plan = Judge.following(model["plan"], **shapes, sizes=[*map(len, groups.values())], divider=divider)
    except ValidationError:
        raise PeerError("a client broke the protocol: it sent groups that make no job.") from None
    plan = budget.afford(plan)

    rows, inputs, task = cohort.rows[order], plan.spec.load().load_inputs(state["inputs"]), plan.task
    features = await in_thread(scorer.pipeline.transform, labelled.table.features, rows)
    own = Judged(inputs, await in_thread(inputs.apply, features, ()), _RARE_ROWS)
    labels, threshold = labels_of(labelled, cohort.rows, state["classes"]), state.get("threshold", HALF)
    rare = _with_a_rare_class([*groups.values()], labels[:, 0] > HALF, cohort.persons, least) * task.has_threshold
    # The saved centre is what class weights added, or else that of the labels.
    coding = Coding() if task.has_classes else Coding(float(np.ravel(model["centre"])[0]), model["unit"])
    truth = Truth(labels[order], coding, task.prior(task.coded(labels, coding)), task.boundary(threshold))
    people = People(cohort.persons[order], cohort.supplied[divider[0]][order]) if divider else None
    given = Outcomes(truth, model["centre"] if task.has_classes else 0, people, rare)
    places = {name: own[order] for name, own in cohort.places.items()}
    whole, *parts = await programs.run(
        attempt, plan, {SERVER: own}, given, places=places, words=model["shares"], scratch=folder
    )
    assert whole is not None
    await attempt.dismiss_helper()
    budget.note(plan.left_out)
    await attempt.enter("save")
    await hear_saved(attempt.links)

    for group in rare:
        parts[group] = (found := parts[group]) and Findings({key: found.metrics[key] for key in _WITHOUT_LABELS})
    sized = [_group(title, found, groups) for title, found in zip(titles, parts, strict=True)]
    notes = _suppressed([*sized, *(_group(title, None, {}) for title in hidden)])
    for note in notes:
        log.warning("%s", note)
    return {
        "task": task.name,
        "classes": state["classes"],
        "threshold": threshold,
        "rows": {"aligned": count, "table": len(labelled.table), "unlabelled": labelled.unlabelled},
        "test": whole.metrics,
        "intervals": whole.intervals,
        **whole.curves,
        "by": config.job.by,
        "groups": [own for own in sized if own["rows"]],
        "study": attempt.study.summary() | budget.summary(),
        "coverage": covered,
        "shifted_clients": attempt.study.shifted,
        **cohort.linkage,
        "notes": [*cohort.notes, *bias, *whole.notes, *notes, *budget.notes(), *attempt.study.notes],
    }


def _group(title: str, found: Findings | None, own: dict[str, Indices]) -> dict[str, Any]:
    metrics = dict(found.metrics if found else {})
    rows = len(own[title]) if title in own else metrics.pop("rows", None)
    return {"group": title, "rows": rows, "metrics": metrics, "intervals": found.intervals if found else {}}


def _suppressed(groups: Sequence[dict[str, Any]]) -> list[str]:
    why = "or would give a group of so few by subtraction"
    gone = [own["group"] for own in groups if not own["rows"] and own["group"] != OTHER]
    partly = [own["group"] for own in groups if own["rows"] and own["metrics"].keys() == {*_WITHOUT_LABELS}]
    return [
        *[f"Left out {quote_some(gone)}: each has fewer people than rare_rows, {why}."] * bool(gone),
        *[f"Left out the errors of {quote_some(partly)}: a class there has fewer people than rare_rows, {why}."]
        * bool(partly),
    ]
