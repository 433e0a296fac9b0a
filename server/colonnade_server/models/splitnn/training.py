"""Training: the server gives the orders, and each client follows them."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch

from colonnade_common.arrays import Floats, Indices
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.network.open import schedule
from colonnade_common.models.network.open.codec import decode, encode
from colonnade_common.models.network.open.learners import check_finite, learner_for
from colonnade_common.privacy.gradients import GradientNoise
from colonnade_common.progress import progress
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.splitnn_pb2 import Cut, Embedding, FinishTraining, Gradient, KeepBest, TrainingPlan, Turn
from colonnade_server.models import Trained
from colonnade_server.models.splitnn.inputs import Input, turns
from colonnade_server.models.splitnn.network import Network
from colonnade_server.models.splitnn.objective import objectives
from colonnade_server.session import Client, Session

log = logging.getLogger(__name__)

MAX_CUT = 1 << 14
_FEW_STEPS = 200


async def train(session: Session) -> Trained:
    clients = {client.name: client for client in session.clients}
    groups = [[clients[name] for name in group] for group in session.config.groups() if group[0] in clients]
    members, turn_of_row = turns(groups, len(session.labels.train))
    order_seed = derive(session.seed, "order")
    inputs = await gather(
        _open(session, group, order_seed, turn_of_row if len(members) > 1 else None) for group in groups
    )
    turn_rows = [np.flatnonzero(turn_of_row == index) for index in range(len(members))]
    return await _Training(session, inputs, list(zip(members, turn_rows, strict=True)), order_seed).run()


async def _open(session: Session, group: Sequence[Client], order_seed: int, turn_of_row: Indices | None) -> Input:
    """Send the plan, and learn how wide the group's cut is."""
    widths = []
    for member in group:
        own_turns = None if turn_of_row is None else pack(turn_of_row[member.rows.train])
        settings = session.config.splitnn.shared().model_dump_json()
        await member.link.send(TrainingPlan(settings=settings, order_seed=order_seed, turns=own_turns))
        widths.append((await member.link.receive(Cut)).width)
        if not 0 < widths[-1] <= MAX_CUT or widths[-1] != widths[0]:
            raise member.link.violation(f"a cut of width {widths[-1]}")
    first = group[0].name
    return Input((len(group) > 1 and session.config.clients[first].relay) or first, group, widths[0])


class _Training:
    def __init__(
        self, session: Session, inputs: Sequence[Input], turns: Sequence[tuple[list[int], Indices]], order_seed: int
    ) -> None:
        self._session, self._inputs, self._turns, self._order_seed = session, inputs, turns, order_seed
        self._settings, self._device = session.config.splitnn, session.config.server.device
        self._objective, self._validation = objectives(session)
        layout = {
            "encoder": session.config.server.encoder.model_dump(),
            "columns": len(session.names),
            "inputs": [
                {"name": source.name, "members": [member.name for member in source.members], "width": source.width}
                for source in inputs
            ],
            "head": self._settings.head,
            "outputs": session.labels.train.shape[1],
        }
        self._network = network = Network.build(layout, seed=session.seed)
        self._head = learner_for(network.head, self._settings, self._device)
        self._own = learner_for(network.encoder, self._settings, self._device) if network.encoder else None
        self._learners = [self._head, *filter(None, [self._own])]
        self._own_width = network.encoder.width if network.encoder else 0
        edges = accumulate((source.width for source in inputs), initial=self._own_width)
        self._columns = [slice(*edge) for edge in pairwise(edges)]
        power, epochs = session.config.privacy.gradient_noise, self._settings.epochs
        self._noise = [GradientNoise(power=power, epochs=epochs) if power else None for _ in inputs]
        self._codes: dict[str, list[Floats]] = {}  # when frozen: each input's embeddings of "train" and "validation"
        self._curve: list[dict[str, float]] = []
        self._best: State | None = None

    async def run(self) -> Trained:
        session, settings = self._session, self._settings
        epoch_steps = sum(-(-len(rows) // settings.batch_size) for _, rows in self._turns)
        if self._inputs and (planned := settings.epochs * epoch_steps) < _FEW_STEPS:
            log.warning(
                "Training takes only %d steps, which is often too few. "
                "Lower batch_size or raise epochs under [splitnn].",
                planned,
            )
        if restored := session.checkpoints.restored("train"):
            self._restore(restored)
        else:
            await self._pretrain()
        if settings.frozen:
            self._codes = {part: await self._embed(part) for part in ("train", "validation")}
        with progress("Epoch" if self._inputs else "Alone: epoch", settings.epochs) as report:
            while len(self._curve) < settings.epochs and not self._has_stalled():
                await session.checkpoint(self._snapshot)
                entry = {"step": len(self._curve) + 1, "train_loss": await self._epoch(len(self._curve))}
                if len(session.labels.validation):
                    entry["validation_loss"] = await self._validate()
                self._curve.append(entry)
                report(
                    len(self._curve),
                    ", ".join(f"{name.replace('_', ' ')} {entry[name]:.4g}" for name in list(entry)[1:]),
                )
        await gather(source.share() for source in self._inputs)
        await gather(link.send(FinishTraining()) for link in session.links)
        state = {
            "layout": self._network.layout,
            "weights": self._best["weights"] if self._best else self._network.weights(),
            "centre": self._objective.centre,
            "scale": self._objective.scale,
        }
        summary = {
            "epochs": len(self._curve),
            "best_epoch": self._best["epoch"] if self._best else None,
            "steps": len(self._curve) * epoch_steps,
            "widths": {source.name: source.width for source in self._inputs},
        }
        return Trained(state, self._curve, summary)

    async def _pretrain(self) -> None:
        session, encoder = self._session, self._network.encoder
        if any(session.config.clients[client.name].encoder.kind == "ddsae" for client in session.clients):
            log.info("The clients are pretraining their encoders.")
        steps: list[Awaitable[object]] = [source.pretrain() for source in self._inputs]
        if encoder:
            rows, seed = session.features, derive(session.seed, "pretrain")
            steps.append(
                asyncio.to_thread(
                    encoder.pretrain,
                    rows.train,
                    rows.train[:0],
                    seed=seed,
                    device=self._device,
                    on_epoch=lambda *_: None,
                )
            )
        await gather(steps)

    async def _epoch(self, epoch: int) -> float:
        """Pass over the training rows once, and return the loss that they had on the way."""
        settings = self._settings
        random = np.random.default_rng(derive(self._session.seed, "epoch", epoch))
        torch.default_generator.manual_seed(derive(self._session.seed, "dropout", epoch))
        for learner in self._learners:
            learner.optimiser.learning_rate = schedule.learning_rate(settings, epoch)
        margins = np.empty_like(self._objective.labels)
        for index in random.permutation(len(self._turns)).tolist():
            members, rows = self._turns[index]
            links: list[Link] = []
            if not settings.frozen:
                for source, member in zip(self._inputs, members, strict=True):
                    links.append(await source.pass_to(member))
                    await links[-1].send(Turn(epoch=epoch, index=index))
            for batch in schedule.batches(rows, settings, order_seed=self._order_seed, epoch=epoch, turn=index):
                margins[batch] = await self._step(batch, links, random)
        await asyncio.sleep(0)  # with no client to wait for, nothing else lets a signal in
        return self._objective.loss(margins)

    async def _step(self, batch: Indices, links: Sequence[Link], random: np.random.Generator) -> Floats:
        codec = self._settings.codec
        embeddings = [self._own.forward(self._session.features.train[batch])] if self._own else []
        embeddings += [codes[batch] for codes in self._codes.get("train", [])]
        for link, source in zip(links, self._inputs, strict=False):
            coded = (await link.receive(Embedding)).values
            embeddings.append(decode(coded, codec, link, rows=len(batch), width=source.width))
        margins = check_finite(self._head.forward(np.concatenate(embeddings, axis=1)))
        gradient = self._head.backward(self._objective.gradient(margins, batch))
        for link, columns, noise in zip(links, self._columns, self._noise, strict=False):
            sent = noise.perturb(gradient[:, columns]) if noise else gradient[:, columns]
            await link.send(Gradient(values=encode(sent, codec, random)))
        self._head.update()
        if self._own:
            self._own.backward(gradient[:, : self._own_width])
            self._own.update()
        return margins

    async def _embed(self, part: str) -> list[Floats]:
        return await gather(source.embed(part, self._settings.codec) for source in self._inputs)

    async def _validate(self) -> float:
        session = self._session
        embeddings = self._codes["validation"] if self._settings.frozen else await self._embed("validation")
        loss = self._validation.loss(self._network.margins(session.features.validation, embeddings, self._device))
        if session.config.job.patience and (self._best is None or loss < self._best["loss"]):
            self._best = {"epoch": len(self._curve) + 1, "loss": loss, "weights": self._network.weights()}
            if not self._settings.frozen:
                await gather(link.send(KeepBest()) for link in session.links)
        return loss

    def _has_stalled(self) -> bool:
        patience = self._session.config.job.patience
        return bool(patience and self._best and len(self._curve) - self._best["epoch"] >= patience)

    def _snapshot(self) -> State:
        return {
            "learners": [learner.state() for learner in self._learners],
            "holders": [source.holder for source in self._inputs],
            "curve": self._curve,
            "best": self._best,
        }

    def _restore(self, state: State) -> None:
        for learner, saved in zip(self._learners, state["learners"], strict=True):
            learner.load_state(saved)
        for source, holder in zip(self._inputs, state["holders"], strict=True):
            source.holder = holder
        self._curve, self._best = state["curve"], state["best"]
        log.info("Resuming after epoch %d.", len(self._curve))
