"""Training: this client follows the server's orders."""

import numpy as np
from google.protobuf.message import Message
from pydantic import ValidationError

from colonnade_client.open.network.defences import Decorrelation
from colonnade_client.open.network.embedding import (
    checked_width,
    embeddings,
    new_encoder,
    send_embeddings,
    send_held_out,
    with_noise,
)
from colonnade_client.site import policy
from colonnade_client.stages.sealed import own_inputs
from colonnade_client.training import Trained, Training
from colonnade_common.data.encoders import load_weights, seed_generators, weights_of
from colonnade_common.errors import DataError
from colonnade_common.open.network import schedule
from colonnade_common.open.network.codec import decode, encode
from colonnade_common.open.network.forecast import forecast
from colonnade_common.open.network.learners import check_finite, learner_for
from colonnade_common.open.network.opened import record_opened
from colonnade_common.open.network.settings import SharedTraining
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.progress import progress
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.relay_pb2 import HandOver, Parcel
from colonnade_common.wire.splitnn_pb2 import (
    Cut,
    Embed,
    Embedding,
    FinishTraining,
    Gradient,
    KeepBest,
    Pretrain,
    Pretrained,
    TrainingPlan,
    Turn,
)


async def train(training: Training) -> Trained:
    attempt, link, rows = training.attempt, training.attempt.link, training.features.rows
    # Only frozen codes get noise, whose key is then on disk before any of them leaves.
    noise = (await own_inputs(training)).noise if training.request.frozen else None
    plan = await link.receive(TrainingPlan)
    try:
        settings = SharedTraining.model_validate_json(plan.settings)
    except ValidationError:
        raise link.violation("training settings that this release does not allow") from None
    if settings.frozen != training.request.frozen:
        raise link.violation("a plan that differs from its offer")
    policy.check_forecast(attempt.settings.policy, forecast(training.request.encoder, settings, rows.train.shape))
    run = _Training(training, plan, settings, noise)
    try:
        state, summary = await run.run()
    finally:
        record_opened(
            attempt.entry.disclosures,
            attempt.site.name,
            rows.map(len),
            width=run.width,
            epochs=run.epochs,
            frozen=settings.frozen,
        )
    await attempt.enter("evaluate")
    for held_out, ids in list(zip(rows, training.division.ids, strict=True))[1:]:
        await send_held_out(state, held_out, link, attempt.settings, ids)
    return Trained({"inputs": None, "model": state}, summary)


class _Training:
    def __init__(
        self, training: Training, plan: TrainingPlan, settings: SharedTraining, noise: CodeNoise | None
    ) -> None:
        self._training, self._link, self._site = training, training.attempt.link, training.attempt.settings
        self._settings, self._order_seed, self._noise = settings, plan.order_seed, noise
        self.epochs = 0
        rows = training.features.rows.train
        self._turns = (
            self._link.array(plan.turns, np.int32, (len(rows),)) if plan.HasField("turns") else np.zeros(len(rows))
        )
        self._encoder = new_encoder(training, settings)
        self.width = checked_width(self._encoder, rows, self._site)
        self._learner = learner_for(self._encoder, settings, self._site.device) if self._encoder else None
        weight = None if settings.frozen else training.request.privacy.decorrelation
        self._penalty = Decorrelation(weight) if weight else None
        self._figures: dict[str, float] = {}
        self._best: State | None = None

    async def run(self) -> tuple[State, State]:
        """Return the model and the summary."""
        training, link = self._training, self._link
        if restored := training.checkpoints.restored("train"):
            self._take(restored)
            self._figures, self._best = restored["figures"], restored["best"]
        await link.send(Cut(width=self.width))
        orders: list[type[Message]] = [Pretrain, Embed, FinishTraining]
        orders += [] if self._settings.frozen else [Turn, KeepBest]
        orders += [HandOver, Parcel] if training.relay else []
        while True:
            match order := await training.checkpoints.next(*orders, snapshot=self._snapshot):
                case Turn():
                    await self._turn(order)
                case Pretrain():
                    await training.attempt.compute(self._pretrain)
                    await link.send(Pretrained())
                case Embed():
                    part = "train" if order.part == Embed.PART_TRAIN else "validation"
                    blocks = embeddings(self._encoder, getattr(training.features.rows, part), self._site.device)
                    blocks = with_noise(blocks, getattr(training.division.ids, part), self._noise)
                    await send_embeddings(link, blocks, self._settings.codec, seed=derive(training.seed, "rounding"))
                case KeepBest() if self._encoder:
                    self._best = weights_of(self._encoder)
                case HandOver() if training.relay:
                    await link.send(training.relay.seal(order.recipient, self._progress()))
                case Parcel() if training.relay:
                    self._take(training.relay.unseal(order))
                case _:
                    return self._finish()

    def _pretrain(self) -> None:
        if not self._encoder:
            return
        training, rows = self._training, self._training.features.rows
        with progress("Pretraining epoch") as report:
            seed = derive(training.seed, "pretrain")
            self._figures = self._encoder.pretrain(
                rows.train,
                rows.test,
                seed=seed,
                device=self._site.device,
                on_epoch=lambda done, total: report(done, total, ""),
            )
        if self._penalty and self._learner:
            seed, size = derive(training.seed, "warm-up"), self._settings.batch_size
            self._penalty.warm_up(self._learner, rows.train, batch_size=size, seed=seed)

    async def _turn(self, turn: Turn) -> None:
        settings, link, learner, rows = self._settings, self._link, self._learner, self._training.features.rows.train
        if learner is None or turn.epoch >= settings.epochs:
            raise link.violation("an epoch beyond its plan")
        self.epochs = turn.epoch + 1
        seed = derive(self._training.seed, "turn", turn.epoch, turn.index)
        random = np.random.default_rng(seed)
        seed_generators(seed, learner.device)
        learner.optimiser.learning_rate = schedule.learning_rate(settings, turn.epoch)
        own = np.flatnonzero(self._turns == turn.index)
        batches = schedule.batches(own, settings, order_seed=self._order_seed, epoch=turn.epoch, turn=turn.index)
        # The lag is fixed, whenever gradients really arrive, so that the result does not depend on the network.
        for position in range(len(batches) + settings.pipeline):
            if position < len(batches):
                inputs = rows[batches[position]]
                embedding = check_finite(learner.forward(inputs))
                await link.send(Embedding(values=encode(embedding, settings.codec, random)))
                if self._penalty:
                    self._penalty.note(inputs, embedding)
            if (answered := position - settings.pipeline) >= 0:
                coded = (await link.receive(Gradient)).values
                gradient = decode(coded, settings.codec, link, rows=len(batches[answered]), width=self.width)
                learner.backward(self._penalty.added_to(gradient) if self._penalty else gradient)
                learner.update()

    def _finish(self) -> tuple[State, State]:
        if self._encoder and self._best:
            load_weights(self._encoder, self._best)
        state = {
            "encoder": self._training.request.encoder.model_dump(),
            "width": self._settings.width,
            "shape": list(self._training.features.rows.train.shape[1:]),
            "weights": weights_of(self._encoder) if self._encoder else None,
            "noise": self._noise.state() if self._noise else None,
        }
        summary: State = {"width": self.width, **self._figures}
        if noise := self._noise:
            summary["privacy"] = noise.summary()
        return state, summary

    def _progress(self) -> State:
        shape = list(self._training.features.rows.train.shape[1:])
        return {"learner": self._learner.state() if self._learner else None, "shape": shape}

    def _take(self, state: State) -> None:
        if state["shape"] != list(own := self._training.features.rows.train.shape[1:]):
            raise DataError(
                f"the signals have {own} leads × samples, but the others of the relay group have "
                f"{tuple(state['shape'])}. Choose the same leads, rate and length.",
                public="holds signals of another shape than the others of its relay group.",
            )
        if self._learner:
            self._learner.load_state(state["learner"])

    def _snapshot(self) -> State:
        return {**self._progress(), "figures": self._figures, "best": self._best}
