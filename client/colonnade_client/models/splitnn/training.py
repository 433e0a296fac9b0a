"""Training: this client follows the server's orders."""

import asyncio
from functools import cached_property

import numpy as np
import torch
from google.protobuf.message import Message
from pydantic import ValidationError

from colonnade_client.models import Trained
from colonnade_client.models.splitnn.defences import Decorrelation, fit_code_noise
from colonnade_client.models.splitnn.embedding import (
    checked_width,
    embeddings,
    new_encoder,
    send_embeddings,
    with_noise,
)
from colonnade_client.session import Session
from colonnade_common.data.encoders import load_weights, weights_of
from colonnade_common.errors import DataError
from colonnade_common.models.network.open import schedule
from colonnade_common.models.network.open.codec import decode, encode
from colonnade_common.models.network.open.learners import check_finite, learner_for
from colonnade_common.models.network.settings import SharedTraining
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


async def train(session: Session) -> Trained:
    plan = await session.link.receive(TrainingPlan)
    try:
        settings = SharedTraining.model_validate_json(plan.settings)
    except ValidationError:
        raise session.link.violation("training settings that this release does not allow") from None
    if settings.frozen != session.request.frozen:
        raise session.link.violation("a plan that differs from its offer")
    return await _Training(session, plan, settings).run()


class _Training:
    def __init__(self, session: Session, plan: TrainingPlan, settings: SharedTraining) -> None:
        self._session, self._link, self._settings, self._order_seed = session, session.link, settings, plan.order_seed
        rows = session.features.train
        self._turns = (
            self._link.array(plan.turns, np.int32, (len(rows),)) if plan.HasField("turns") else np.zeros(len(rows))
        )
        self._encoder = new_encoder(session)
        self._width = checked_width(self._encoder, rows, session.site)
        self._learner = learner_for(self._encoder, settings, session.site.device) if self._encoder else None
        weight = None if settings.frozen else session.request.privacy.decorrelation
        self._penalty = Decorrelation(weight) if weight else None
        self._figures: dict[str, float] = {}
        self._best: State | None = None

    async def run(self) -> Trained:
        session, link = self._session, self._link
        if restored := session.checkpoints.restored("train"):
            self._take(restored)
            self._figures, self._best = restored["figures"], restored["best"]
        await link.send(Cut(width=self._width))
        orders: list[type[Message]] = [Pretrain, Embed, FinishTraining]
        orders += [] if self._settings.frozen else [Turn, KeepBest]
        orders += [HandOver, Parcel] if session.relay else []
        while True:
            match order := await session.next(*orders, snapshot=self._snapshot):
                case Turn():
                    await self._turn(order)
                case Pretrain():
                    await asyncio.to_thread(self._pretrain)
                    await link.send(Pretrained())
                case Embed():
                    part = "train" if order.part == Embed.PART_TRAIN else "validation"
                    blocks = embeddings(self._encoder, getattr(session.features, part), session.site.device)
                    blocks = with_noise(blocks, getattr(session.ids, part), self._noise)
                    await send_embeddings(link, blocks, self._settings.codec, seed=derive(session.seed, "rounding"))
                case KeepBest() if self._encoder:
                    self._best = weights_of(self._encoder)
                case HandOver() if session.relay:
                    await link.send(session.relay.seal(order.recipient, self._progress()))
                case Parcel() if session.relay:
                    self._take(session.relay.open(order))
                case _:
                    return self._finish()

    @cached_property
    def _noise(self) -> CodeNoise | None:
        """Fitted when the first codes are due, since the encoder is final by then."""
        return fit_code_noise(self._session, self._encoder)

    def _check_link(self) -> None:
        if self._link.failure:
            raise self._link.failure

    def _pretrain(self) -> None:
        if not self._encoder:
            return
        session, rows = self._session, self._session.features
        with progress("Pretraining epoch", getattr(session.request.encoder, "epochs", 0)) as report:

            def on_epoch(done: int, total: int) -> None:
                self._check_link()
                report(done, "")

            seed = derive(session.seed, "pretrain")
            self._figures = self._encoder.pretrain(
                rows.train, rows.test, seed=seed, device=session.site.device, on_epoch=on_epoch
            )
        if self._penalty and self._learner:
            seed, size = derive(session.seed, "warm-up"), self._settings.batch_size
            self._penalty.warm_up(self._learner, rows.train, batch_size=size, seed=seed, on_step=self._check_link)

    async def _turn(self, turn: Turn) -> None:
        settings, link, learner, rows = self._settings, self._link, self._learner, self._session.features.train
        if learner is None or turn.epoch >= settings.epochs:
            raise link.violation("an epoch beyond its plan")
        seed = derive(self._session.seed, "turn", turn.epoch, turn.index)
        random = np.random.default_rng(seed)
        torch.default_generator.manual_seed(seed)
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
                gradient = decode(coded, settings.codec, link, rows=len(batches[answered]), width=self._width)
                learner.backward(self._penalty.added_to(gradient) if self._penalty else gradient)
                learner.update()

    def _finish(self) -> Trained:
        if self._encoder and self._best:
            load_weights(self._encoder, self._best)
        state = {
            "encoder": self._session.request.encoder.model_dump(),
            "shape": list(self._session.features.train.shape[1:]),
            "weights": weights_of(self._encoder) if self._encoder else None,
            "noise": self._noise.state() if self._noise else None,
        }
        summary: State = {"width": self._width, **self._figures}
        if noise := self._noise:
            summary["privacy"] = {"row_epsilon": noise.epsilon, "row_delta": noise.delta}
        return Trained(state, summary)

    def _progress(self) -> State:
        shape = list(self._session.features.train.shape[1:])
        return {"learner": self._learner.state() if self._learner else None, "shape": shape}

    def _take(self, state: State) -> None:
        if state["shape"] != list(own := self._session.features.train.shape[1:]):
            raise DataError(
                f"the signals have {own} leads × samples, but the others of the relay group have "
                f"{tuple(state['shape'])}. Choose the same leads, rate and length.",
                public="holds signals of another shape than the others of its relay group.",
            )
        if self._learner:
            self._learner.load_state(state["learner"])

    def _snapshot(self) -> State:
        return {**self._progress(), "figures": self._figures, "best": self._best}
