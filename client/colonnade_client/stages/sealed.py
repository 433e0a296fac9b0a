"""Fitting, evaluating and scoring a model on shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from colonnade_client.attempt import Attempt
from colonnade_client.relay import Relay
from colonnade_client.site import policy
from colonnade_client.stages import programs
from colonnade_client.stages.absence import ABSENT, Absence, joined_marks
from colonnade_client.stages.division import Division
from colonnade_client.training import Trained, Training
from colonnade_common.arrays import Array, Indices
from colonnade_common.config.encoders import MlpSettings
from colonnade_common.config.links import SERVER
from colonnade_common.data.natural_units import contrasts_of
from colonnade_common.data.partition import Partition
from colonnade_common.data.signals import Rows
from colonnade_common.jobs.request import Request
from colonnade_common.models.context import Fitted, Holding, InputMap, Progress, Ranking, Shares, is_constrained
from colonnade_common.models.marking import carrying
from colonnade_common.models.owners import key_of
from colonnade_common.models.plan import Forecast
from colonnade_common.models.stored import outlines, state_of, words_of
from colonnade_common.numeric.join import NOWHERE
from colonnade_common.programs.evaluate import Evaluate
from colonnade_common.programs.fit import Fit
from colonnade_common.programs.score import Score, Scored
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_common.storage.state import State
from colonnade_common.wire.job_pb2 import Width


@dataclass(frozen=True)
class Announced:
    """A fit whose sizes the server has."""

    training: Training
    own: Holding
    width: Width


async def train(training: Training) -> Trained:
    announced = await announce(training)
    return await evaluate(announced, *await fit(announced))


async def announce(training: Training) -> Announced:
    attempt, request = training.attempt, training.request
    own = await own_holding(training, training.relay)
    encoder, width = request.encoder, own.input_map.width
    learns = request.spec.uses_encoders and isinstance(encoder, MlpSettings) and not request.frozen
    layers = getattr(encoder, "layers", None) if learns else None
    columns = len(own.names)
    ranked, slots = own.input_map.ranks if isinstance(own.input_map, Ranking) else (0, 0)
    key = await attempt.compute(partial(key_to_publish, training, own))
    counts = own.marking and own.marking.counts
    marks = counts.model_dump_json() if counts else ""
    own_width = Width(columns=columns, width=width, layers=layers, ranked=ranked, slots=slots, key=key, marks=marks)
    own_width.constrained = is_constrained(own.input_map)
    await attempt.link.send(own_width)
    return Announced(training, own, own_width)


async def fit(announced: Announced) -> tuple[Fit, Fitted]:
    training, own, sent = announced.training, announced.own, announced.width
    attempt, request, name = training.attempt, training.request, training.attempt.site.name
    saved = training.checkpoints.restored("train") or {"step": 0, "outlines": {}, "words": None}
    sizes = training.division.sizes
    expected = {"model": request.model, "step": saved["step"], "shares": saved["outlines"]}
    expected |= {"train": sizes.train, "validation": sizes.validation} | ({"shown": []} if training.rehearsal else {})
    plan = await programs.receive_plan(attempt, Fit, width=sent.width, expected=expected)
    if (
        plan.settings | request.model_settings.public() != plan.settings
        or (plan.layers.get(name), plan.columns[name]) != (list(sent.layers) or None, sent.columns)
        or (plan.tables[name].ranked, plan.tables[name].slots) != (sent.ranked, sent.slots)
        or (plan.marks.get(name), plan.has_terms)
        != (own.marking and own.marking.counts, request.asked.terms is not None)
        or (sent.constrained and not plan.constrained)
        or plan.condition.count(name) != len(request.asked.clauses)
        or (training.relay.members if training.relay else [name]) not in plan.groups
    ):
        raise attempt.link.violation("a plan that differs from its offer")
    if plan.effective_rows is not None:
        policy.check_effective_rows(attempt.settings.policy, plan.effective_rows)
    if name in plan.published:
        own_kinds = (opening.what for opening in request.spec.opens if opening.to == "owner")
        attempt.record_published(what=[kind for kind in own_kinds if (SERVER, kind) in plan.bits])
    return plan, await programs.run(attempt, plan, own, words=saved["words"], progress=_Steps(training))


async def evaluate(announced: Announced, plan: Fit, fit: Fitted) -> Trained:
    training, own, sizes = announced.training, announced.own, announced.training.division.sizes
    attempt, request, name = training.attempt, training.request, training.attempt.site.name
    await attempt.enter("evaluate")
    model = Evaluate.following(plan.model_dump(), shares=outlines(fit.shares), test=sizes.test)
    chosen = {"withhold_scores", "fold", "rule", "by_presence"}
    expected = model.model_dump(exclude=chosen) | {"rehearsal": training.rehearsal}
    evaluation = await programs.receive_plan(attempt, Evaluate, width=announced.width.width, expected=expected)
    if not evaluation.withhold_scores:
        if not attempt.study.opens_scores:
            raise attempt.link.violation("a plan that opens scores, which this site has not approved")
        attempt.entry.scored_rows = sizes.test
    found = await programs.run(attempt, evaluation, own, words=(words := words_of(fit.shares)))
    state = {
        "inputs": own.input_map.state(),
        "model": {"plan": evaluation.model_dump(exclude={"tables"}), "shares": words},
    }
    state["absent"] = training.absence and training.absence.zeros
    summary = request.spec.load().client_summary(own.input_map, fit.summaries[name])
    return Trained(state, {"task": plan.task.name, **summary, "notes": fit.notes.get(name, [])}, found.kept)


def key_to_publish(training: Training, own: Holding) -> str:
    spec = training.request.spec
    if training.rehearsal or not (training.attempt.settings.policy.publish and spec.has_own_figures):
        return ""
    features, rules = training.features, training.attempt.settings.policy
    rare_rows = rules.rare_rows if training.request.asked.terms else RARE_ROWS
    return key_of(spec.load().legend(own), np.asarray(features.rows.train)[:, len(features.centres) :], rare_rows)


async def own_holding(training: Training, relay: Relay | None = None) -> Holding:
    attempt, division, absence = training.attempt, training.division, training.absence
    inputs, rows = await own_inputs(training, relay), training.features.rows.map(np.asarray)
    if division.order is None:
        applied = await _applied(attempt, absence, inputs, rows, division)
    else:
        applied = Partition(
            *[
                await attempt.compute(
                    partial(joined_table, absence, inputs, rows.train, division.order, division.ids.train)
                )
            ]
            * 3
        )
    marks = absence.marks if absence else []
    contrasts = contrasts_of(training.features, attempt.settings.reference, marks)
    noted, is_optional = training.marks, bool(absence)
    marking = joined_marks(attempt.settings, noted, contrasts, division.order, optional=is_optional) if noted else None
    return Holding(inputs, applied, [*training.features.names, *marks], contrasts, marking)


def joined_table(absence: Absence | None, inputs: InputMap, rows: Array, order: Indices, ids: pl.Series) -> Array:
    """Return the inputs at each place of the table, with zeros in its padding."""
    table: Array = inputs.apply(absence.present(rows) if absence else rows, ids)[order.clip(0)]
    table[order == NOWHERE] = 0
    if not absence:
        return table
    table[order == ABSENT] = (lacking := inputs.apply(absence.row(rows), [""]))
    return np.vstack([table, lacking])


async def own_inputs(training: Training, relay: Relay | None = None) -> Any:
    """Fit this client's map of its inputs. It is on disk before any input leaves, so no noise is ever drawn twice."""
    request, model, joined = training.request, training.request.spec.load(), training.attempt.joined
    if restored := training.checkpoints.restored("inputs"):
        return model.load_inputs(restored)
    train, crowd = np.asarray(training.features.rows.train), 1.0
    if joined:
        crowd = joined.rows / training.division.sizes.train
        if absence := training.absence:
            train = np.vstack([absence.present(train), absence.row(train).repeat(joined.absent_rows, axis=0)])
    train = train[:, len(centres := training.features.centres) :]
    site, about = training.attempt.settings, None
    if request.spec.takes_constraints:
        marks = training.absence.marks if training.absence else []
        about = training.features.described(site, marks=marks, rare_rows=site.policy.rare_rows)
    fit = partial(model.fit_inputs, request.model_settings, train, at_server=False, privacy=request.privacy)
    inputs = carrying(await training.attempt.compute(partial(fit, crowd=crowd, about=about)), centres)
    if relay:
        # Members feed the same weights, so they take the first one's map. One with noise has a key, and stays its own.
        noisy = request.privacy.code_epsilon is not None
        first = (await relay.from_first({"inputs": None if noisy else inputs.state()}))["inputs"]
        inputs = inputs if noisy or first is None else model.load_inputs(first)
    await training.checkpoints.save("inputs", inputs.state)
    return inputs


async def score(attempt: Attempt, request: Request, state: State, division: Division, features: Rows) -> None:
    inputs, rows = request.spec.load().load_inputs(state["inputs"]), np.asarray(features)
    own = await _applied(
        attempt, Absence.of(request, state.get("absent")), inputs, Partition(rows[:0], rows[:0], rows), division
    )
    plan = await programs.receive_plan(
        attempt, Score, width=inputs.width, expected=scoring_plan(request, state, division), periods=division.periods
    )
    await programs.run(attempt, plan, Scored(inputs, own.test), words=state["model"]["shares"])


def scoring_plan(request: Request, state: State, division: Division) -> dict[str, Any]:
    """Return what this client expects of the plan. Of a model of format 1, only the server has the outline."""
    rows = division.sizes.test // division.periods
    if saved := state["model"]["plan"]:
        return Score.following(saved, test=rows).model_dump(exclude={"program", "periods"})
    return {"model": request.model, "test": rows}


def job_inputs(
    absence: Absence | None, inputs: InputMap, rows: Partition[Array], division: Division
) -> Partition[Array]:
    """Return this client's inputs for each of the job's rows, from its columns for those that it holds."""
    columns, ids = division.with_absences(rows, absence) if absence else (rows, division.ids)
    return division.spread(Partition(*map(inputs.apply, columns, ids)))


async def _applied(
    attempt: Attempt, absence: Absence | None, inputs: InputMap, rows: Partition[Array], division: Division
) -> Partition[Array]:
    _check_room(attempt, division, inputs.width)
    return await attempt.compute(partial(job_inputs, absence, inputs, rows, division), rows=sum(division.sizes))


def _check_room(attempt: Attempt, division: Division, width: int) -> None:
    """The server says how many rows this client lacks, and each takes memory here."""
    others = sum(division.sizes) - sum(map(len, division.places))
    policy.check_forecast(attempt.settings.policy, Forecast(8 * others * width, 0))


class _Steps(Progress):
    def __init__(self, training: Training) -> None:
        super().__init__()
        self._checkpoints = training.checkpoints

    async def step_done(self, step: int, total: int, shares: Callable[[], Shares]) -> None:
        def snapshot() -> State:
            return {"step": step, **state_of(shares())}

        await self._checkpoints.save("train", snapshot)
