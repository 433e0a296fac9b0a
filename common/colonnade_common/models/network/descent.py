"""Training on shares, by the sign of Nesterov's momentum. It opens whether to stop.

A step of fixed length needs no division and bounds every weight in advance, and it learns about as fast as Adam.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from colonnade_common.arrays import Floats, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.models.context import Fitting
from colonnade_common.models.curve import has_stalled, record_losses
from colonnade_common.models.losses import prior_of, summed, taught_labels
from colonnade_common.models.network.cohort import fit_standards, standard_columns
from colonnade_common.models.network.defaults import Training
from colonnade_common.models.network.layers import Network
from colonnade_common.numeric.columns import Columns
from colonnade_common.numeric.comparisons import clamp, floors_of, rounded, shortened
from colonnade_common.numeric.polynomials import COARSE
from colonnade_common.numeric.products import multiply, where
from colonnade_common.seeds import derive, shuffled
from colonnade_common.shares.ring import ceil_log2, on_grid
from colonnade_common.shares.values import Shared, concatenate, stack
from colonnade_common.tasks.classes import Classification
from colonnade_common.tasks.task import Room

WEIGHT_BITS = 16
ROW_ROOM = Room(gradient=1024, curvature=None)
CELLS = 1 << 18  # rows × units of a pass outside the training steps
_ERROR_BITS, _DECAY_BITS, _GRADIENT_WIDTH = 12, 8, 58
_WEIGHT_REACH, _ERROR_REACH = 8.0, 8.0
_SERIES = "its series adds up to 6 gradients"


@dataclass(frozen=True)
class _State:
    weights: Shared
    momentum: Shared
    best: Shared


async def descend(context: Fitting, training: Training) -> tuple[dict[str, Shared], int]:
    """Return the model, and the number of epochs."""
    plan = context.plan
    trainer = await Trainer.start(context, training)
    state = _State(**context.shares) if context.shares else trainer.first_state()
    epoch = plan.step
    while epoch < training.epochs and not await has_stalled(context, epoch):
        state, loss = await trainer.epoch(state, epoch)
        epoch += 1
        validation = await trainer.validation_loss(state.weights)
        if better := await record_losses(context, loss, validation, offset=trainer.offset):
            best = state.best + await where(better, state.weights - state.best)
            state = replace(state, best=trainer.bounded(best))
        await context.progress.step_done(epoch, training.epochs, vars(state).copy)
    weights = state.best if plan.patience else state.weights
    return {"weights": weights, "prior": trainer.prior, **trainer.standards}, epoch


@dataclass(frozen=True)
class Trainer:
    context: Fitting
    training: Training
    network: Network
    standards: dict[str, Shared]
    columns: Columns  # the training rows, then the validation rows
    labels: Shared
    row_weights: Shared | None
    prior: Shared

    @classmethod
    async def start(cls, context: Fitting, training: Training) -> "Trainer":
        engine, plan = context.engine, context.plan
        rows = plan.train + plan.validation

        def fitted(parts: Partition[Floats] | None) -> Floats:
            assert parts is not None
            return np.vstack([parts.train, parts.validation])

        if not plan.task.has_classes:
            labels = taught_labels(context, bound=plan.label_bound, bits=_ERROR_BITS)
        else:
            # Under `label_epsilon` these are the responses themselves.
            shape = rows, plan.outputs
            labels = engine.input(SERVER, lambda: fitted(context.server_labels.taught) > 0.5, shape, bits=0, bound=1)
        row_weights = None
        if plan.weight_bound:
            row_weights = engine.input(
                SERVER,
                lambda: fitted(context.server_labels.weights).clip(max=plan.weight_bound or 1),
                (rows, 1 if plan.task.exclusive else plan.outputs),
                bits=10,
                bound=plan.weight_bound,
            )
        prior = engine.input(SERVER, lambda: prior_of(context), (plan.outputs,), bits=WEIGHT_BITS, bound=32)
        standards = await fit_standards(context, joined := context.rows(rows))
        columns = await standard_columns(context, context.fitted_rows, joined, standards)
        return cls(context, training, Network(plan, training), standards, columns, labels, row_weights, prior)

    @property
    def _batches(self) -> list[slice]:
        return list(blocks(self.context.plan.train, self.training.batch_size))

    @property
    def _travel(self) -> float:
        """No weight moves further in all of training. Each step's size is rounded."""
        training = self.training
        mean_rate = training.learning_rate * (0.5 if training.schedule == "cosine" else 1) + 2.0**-WEIGHT_BITS
        return training.epochs * len(self._batches) * mean_rate + training.learning_rate

    def bounded(self, weights: Shared) -> Shared:
        """Weights start within 1. If they could pass twice their reach, they are cut back to it in time."""
        bound = min(1 + self._travel, 2 * _WEIGHT_REACH + 1)
        return weights.with_bound(bound, because="each step has a fixed length").checked()

    def first_state(self) -> _State:
        context, size = self.context, self.network.size

        def drawn() -> Floats:
            return self.network.first_weights(derive(context.server_labels.seed, "weights"))

        weights = self.bounded(context.engine.input(SERVER, drawn, (size,), bits=WEIGHT_BITS, bound=1))
        return _State(weights, context.engine.zeros((size,)), weights)

    async def epoch(self, state: _State, epoch: int) -> tuple[_State, Shared]:
        """Pass over the training rows once, and return the loss that they had on the way."""
        engine, training, batches, losses = self.context.engine, self.training, self._batches, list[Shared]()
        batches = [batches[place] for place in shuffled(len(batches), self.context.plan.seed, "epoch", epoch)]
        between_clamps = max(int(_WEIGHT_REACH / (training.learning_rate + 2.0**-WEIGHT_BITS)), 1)

        async def lane(places: range, weights: Shared) -> None:
            """Lanes share their rounds, and update in turn. Each guesses that the next step will be like its last."""
            nonlocal state
            for place in places:
                gradient, loss = await self.gradient(weights, batches[place])
                await engine.until(lambda place=place: len(losses) == place)  # type: ignore[misc]
                step = epoch * len(batches) + place
                move, momentum = await _step(state, gradient, training.rate(step / (training.epochs * len(batches))))
                weights = self.bounded(state.weights + move)
                if self._travel > 2 * _WEIGHT_REACH and (step + 1) % between_clamps == 0:
                    weights = self.bounded(await clamp(weights, -_WEIGHT_REACH, _WEIGHT_REACH))
                state = _State(weights, momentum, state.best)
                losses.append(loss)
                if training.pipeline and place != places[-1]:
                    weights = self.bounded(weights + move)

        lanes = min(training.pipeline + 1, len(batches))
        await engine.each([lane(range(first, len(batches), lanes), state.weights) for first in range(lanes)])
        return state, await self._summed(losses, batches)

    async def gradient(self, weights: Shared, rows: slice) -> tuple[list[Shared], Shared]:
        """Return the gradient of the sum of these rows' losses, in pieces that stand in order, and each row's loss."""
        margins, backward = await self.network.forward(weights, self.columns[rows])
        errors, losses = await self._judge(margins + self.prior, rows)
        if self.row_weights:
            errors = await multiply(errors, self.row_weights[rows])
        pieces = await backward(errors)
        edges = np.cumsum([0, *map(len, pieces)])
        most = self.training.weight_decay * min(self.training.batch_size, self.context.plan.train)

        async def decayed(piece: Shared, start: int, stop: int) -> Shared:
            if most and self.network.decayed[start]:
                bits = _DECAY_BITS - ceil_log2(most)  # a last batch of very few rows may then have no decay
                pull = weights[start:stop].times(on_grid(self.training.weight_decay * len(margins), bits), bits)
                pull = pull.with_bound(1.01 * most * weights.bound, because="no batch is larger")
                has_room = pull.bits <= piece.bits + max(_GRADIENT_WIDTH - piece.width - 1, 0)
                piece += pull if has_room else await rounded(pull, piece.bits)
            return await shortened(piece, _GRADIENT_WIDTH)

        return await weights.engine.each(map(decayed, pieces, edges, edges[1:])), losses

    async def validation_loss(self, weights: Shared) -> Shared | None:
        plan, losses = self.context.plan, []
        size = CELLS // max(layer.outputs for layer in self.network.layers)
        parts = [slice(plan.train + rows.start, plan.train + rows.stop) for rows in blocks(plan.validation, size)]
        for rows in parts:
            margins, _ = await self.network.forward(weights, self.columns[rows])
            losses.append((await self._judge(margins + self.prior, rows))[1])
        return await self._summed(losses, parts) if parts else None

    async def _summed(self, losses: list[Shared], parts: list[slice]) -> Shared:
        if self.row_weights is None:
            return await summed(losses)
        weights = concatenate([self.row_weights[rows] for rows in parts])
        return await summed([await multiply(await shortened(concatenate(losses), 40), weights)])

    async def _judge(self, margins: Shared, rows: slice) -> tuple[Shared, Shared]:
        plan, labels = self.context.plan, self.labels[rows]
        if plan.label_epsilon is not None:
            return await self._judge_responses(margins, labels)
        outcome = await plan.task.judge(margins, labels, bits=_ERROR_BITS, precision=COARSE, room=ROW_ROOM)
        if plan.task.quadratic:
            return await clamp(outcome.errors, -_ERROR_REACH, _ERROR_REACH), outcome.losses
        return outcome.errors, outcome.losses

    async def _judge_responses(self, margins: Shared, responses: Shared) -> tuple[Shared, Shared]:
        """The likelihood of randomised responses, given the network's probabilities of the true labels.

        Cross-entropy on unbiased labels has the same optimum in expectation, but a network finds that it has no floor.
        A response is e^ε times as likely when it is the truth, so it adds ε to that class's margin.
        """
        task, epsilon = self._classes, self._epsilon
        evidence = (responses if task.exclusive else responses * 2 - 1).times(epsilon, WEIGHT_BITS)
        chances, normalisers = await task.chances(stack([margins, margins + evidence]), _ERROR_BITS, COARSE)
        losses = normalisers[0] - normalisers[1]
        if not task.exclusive:
            losses += (responses - 1).times(epsilon, WEIGHT_BITS)
        return (chances[0] - chances[1]).within(1.01, because="both are probabilities"), losses

    @property
    def _classes(self) -> Classification:
        if not isinstance(task := self.context.plan.task, Classification):
            raise TypeError("Only classes can be randomised.")
        return task

    @property
    def _epsilon(self) -> float:
        plan = self.context.plan
        return self._classes.epsilon_each(plan.label_epsilon or 0, plan.outputs)

    @property
    def offset(self) -> float:
        """The constant in the responses' loss, which the server adds by itself."""
        plan = self.context.plan
        if plan.label_epsilon is None:
            return 0
        return math.log(self._classes.choices(plan.outputs) + math.expm1(self._epsilon))


async def _step(state: _State, pieces: list[Shared], rate: float) -> tuple[Shared, Shared]:
    """Return a move against d = 2g + m, and the next momentum: 7/8 d − g. One opening of d serves both.

    Only signs matter, so the pieces of the gradient are bare words.
    """
    gradient = concatenate([piece.words for piece in pieces])
    direction = gradient * 2 + state.momentum.with_bound(6.01 * gradient.bound + 8, because=_SERIES)
    [near], upwards = await floors_of(direction, [-3], direction.ring, ranges=[(-math.inf, 0)], nudge=4)
    move = (
        (upwards[0].number() * 2 - 1).within(1, because="it is a sign").times(on_grid(rate, WEIGHT_BITS), WEIGHT_BITS)
    )
    return move, (direction - near.scaled(-3) - gradient).with_bound(6.01 * gradient.bound + 8, because=_SERIES)
