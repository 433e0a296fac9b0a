"""The features of a job, as far as each side knows them, put to the table of what combines."""

from collections.abc import Iterable

from colonnade_common.config.links import SERVER
from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.jobs.combinations import DEFENDED_JOBS, F, Facts, refusals
from colonnade_common.jobs.parties import PINNABLE
from colonnade_common.jobs.question import Question
from colonnade_common.jobs.request import Request
from colonnade_common.open.registry import REMEDY, open_keys, protocol_for
from colonnade_common.shares.disclosure import in_words
from colonnade_common.tasks import task_named
from colonnade_common.tasks.task import Task


def check_training(question: Question, *, helped: bool, repeats: bool = False, linked: bool = False) -> None:
    """At the server, refuse a training job that cannot be done."""
    _check_roster(question)
    job, spec, settings, privacy = question.job, question.spec, question.model_settings, question.privacy
    sealed_only = not (protocol := protocol_for(job.model, frozen=settings.is_frozen))
    keys = [*(open_keys(question.splitnn) if settings is question.splitnn else ()), *open_keys(privacy)]
    facts = {
        F.HELPER: helped,
        F.SEALED: not question.protocol and (f"a {spec.title.lower()}" if sealed_only else True),
        F.OPEN: question.protocol,
        F.SELECT: question.select,
        F.REPEATS: repeats,
        F.LINK: linked,
        F.RULE: bool(job.rule),
        F.UNTESTED: not job.is_tested,
        F.SURVIVAL: bool(question.server.time),
        F.CLASS_WEIGHT: bool(settings.class_weight),
        F.LABEL_NOISE: privacy.label_epsilon,
        F.GRADIENT_NOISE: privacy.gradient_noise,
        F.OPEN_KEY: _first(keys),
        F.FURTHER_FITS: job.folds or job.contributions,
        F.ENCODERS: spec.uses_encoders,
        F.SURVIVAL_MODEL: spec.takes_survival,
        F.POINTS: spec.gives_points,
        F.MONOTONE: spec.takes_constraints and any(question.server.monotone.values()),
        F.TERMS: question.has_design,
        F.STEPS: bool(question.server.prepare) and "prepare under [server]",
        F.CONTRIBUTIONS: job.contributions,
        F.CROSSING: question.analysis.crossings,
        F.NO_PENALTY: settings.has_effects,
        F.CHOSEN: question.chooses_rows,
        F.CONDITION_MODEL: spec.takes_conditions,
        F.HELD_OUT: job.test_fraction
        or job.validation_fraction
        or job.folds
        or bool(job.split_column or job.test_from),
    }
    alternative = ""
    if protocol and not (helped or question.protocol or question.select):
        defence = f", with {protocol.defence} at every client" if protocol.needs_defence else ""
        alternative = (
            f" Or run an open job{defence}, in which the server learns "
            f"{in_words(protocol.opens, SERVER)[0]}. For that, {REMEDY}."
        )
    _refuse(facts, alternative)
    check_task(question, named_task(question))
    for name in question.clients:
        _refuse(_of_request(question.request(name)), f" That is at {name}.")


def named_task(question: Question) -> Task | None:
    """Return the task, if the settings decide it without the labels."""
    name = question.job.task or ("survival" if question.server.time else None)
    return task_named(name, question.job) if name else None


def check_task(question: Question, task: Task | None, *, constrained: bool = False) -> None:
    """`task` is None until the labels have shown it. They never show one with a further column."""
    measured = task and task.measured
    facts: Facts = {
        F.TIME: bool(question.server.time),
        F.SURVIVAL: measured == "time",
        F.FOLLOW_UP: bool(question.server.entry or question.server.strata or question.server.times),
        F.EXPOSURE: bool(question.server.exposure),
        F.AS_OF: bool(question.server.as_of),
        F.TEST_FROM: question.job.test_from,
        F.YEARS: question.study.years,
        F.RATES: measured == "exposure",
        F.THRESHOLD: bool(question.job.threshold),
        F.POINTS: question.spec.gives_points,
        F.MONOTONE: constrained,
        F.SOFTMAX: task and task.exclusive,
        F.LABEL_NOISE: question.privacy.label_epsilon,
        F.CLASS_WEIGHT: bool(question.model_settings.class_weight),
        **({F.CLASSES: task.has_classes, F.TWO_CLASSES: task.has_threshold} if task else {}),
    }
    _refuse(facts, f" The task is {task.name}." if task else "")


def check_describing(question: Question, *, helped: bool) -> None:
    _check_roster(question)
    question.analysis  # noqa: B018
    relay = len(question.groups()) < len(question.clients)
    _refuse({F.DESCRIBE: True, F.HELPER: helped, F.RELAY: relay, F.LABEL_NOISE: question.privacy.label_epsilon})


def check_scoring(request: Request, *, helped: bool, repeats: bool = False, linked: bool = False) -> None:
    sealed = not request.protocol and "scoring this model"
    _refuse({**_of_request(request), F.SEALED: sealed, F.HELPER: helped, F.REPEATS: repeats, F.LINK: linked})


def check_grouping(task: Task, *, by_client: bool, in_relay: bool) -> None:
    _refuse({F.PARTNER_GROUPS: by_client, F.TWO_CLASSES: task.has_threshold, F.RELAY: in_relay, F.RELAY_MODEL: True})


def check_at_site(
    request: Request,
    *,
    signals: bool = False,
    noise: bool = False,
    periods: bool = False,
    publishes: bool = True,
    monotone: bool = False,
) -> None:
    """At a client, whose pins, `signals`, `noise` and `periods` the server may not know of."""
    facts = _of_request(request)
    facts = {**facts, F.SIGNALS: signals, F.PERIODS: periods, F.COLUMN_NOISE: noise or facts[F.COLUMN_NOISE]}
    facts |= {
        F.NAMED: request.asked.names,
        F.PUBLISHING: publishes,
        F.MONOTONE: monotone and request.spec.takes_constraints,
    }
    if refusal := _first(refusals(facts)):
        raise PolicyError(f"refuses the job: {refusal}")


def _of_request(request: Request) -> Facts:
    privacy, protocol = request.privacy, protocol_for(request.model, frozen=request.frozen)
    chosen = [key for key in DEFENDED_JOBS if getattr(privacy, key) is not None]
    acting = [key for key in chosen if protocol and key == protocol.defence]
    return {
        F.SEALED: not request.protocol,
        F.OPEN: request.protocol,
        F.DESCRIBE: request.is_statistic,
        F.SERVE: request.kind == "serve",
        F.EVALUATE: bool(request.judged),
        F.POINTS: request.kind == "train" and request.spec.gives_points,
        F.REASONS: request.reasons,
        F.SELECT: request.select,
        F.FURTHER_FITS: request.rehearsals,
        F.RELAY: request.relay is not None,
        F.RELAY_MODEL: request.spec.takes_relay_groups,
        F.OPTIONAL: request.optional,
        F.OPTIONAL_MEMBER: request.optional,
        F.STEPS: request.prepare,
        F.TERMS: request.kind == "train" and request.has_design,
        F.COLUMN_NOISE: _first(key for key in chosen if key.endswith("epsilon")),
        F.OPEN_KEY: _first(key for key in open_keys(privacy) if key in acting),
        F.DEFENCE: _first(chosen),
        F.DEFENDED_JOB: acting,
    }


def _check_roster(question: Question) -> None:
    if not question.clients:
        raise ConfigError("the roster is empty. Add a table such as [clients.lab] for each client.")
    for first, *others in (groups := question.groups()):
        for name in others:
            one, other = question.clients[first], question.clients[name]
            if key := _first(key for key in PINNABLE if getattr(one, key) != getattr(other, key)):
                raise ConfigError(f"{first} and {name} train one encoder in turn, so give them the same {key}.")
    if len(set(map(question.group_name, groups))) < len(groups):
        raise ConfigError("a relay group has the name of another client. Rename the group.")


def _refuse(facts: Facts, more: str = "") -> None:
    if refusal := _first(refusals(facts)):
        raise ConfigError(refusal + more)


def _first(texts: Iterable[str]) -> str | None:
    return next(iter(texts), None)
