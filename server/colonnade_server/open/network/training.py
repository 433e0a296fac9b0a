"""Training: the server gives the orders, and each client follows them."""

import asyncio
import logging
from collections.abc import Awaitable, Sequence
from dataclasses import asdict
from itertools import accumulate, pairwise

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.encoders import seed_generators
from colonnade_common.interruption import in_thread
from colonnade_common.link.link import Link, gather
from colonnade_common.link.tensors import pack
from colonnade_common.models.network import defaults
from colonnade_common.open.gradients import GradientNoise
from colonnade_common.open.network import schedule
from colonnade_common.open.network.codec import decode, encode
from colonnade_common.open.network.learners import check_finite, learner_for
from colonnade_common.open.network.opened import record_opened
from colonnade_common.open.network.settings import SharedTraining, completed
from colonnade_common.progress import progress
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.splitnn_pb2 import Cut, Embedding, FinishTraining, Gradient, KeepBest, TrainingPlan, Turn
from colonnade_server.open.network.inputs import Client, Input, turns
from colonnade_server.open.network.network import Network
from colonnade_server.open.network.objective import objectives
from colonnade_server.open.network.scoring import evaluate
from colonnade_server.training import Trained, Training

log = logging.getLogger(__name__)

MAX_CUT = 1 << 14


async def train(training: Training) -> Trained:
    config, division, links = training.config, training.division, training.links
    rows, outputs = len(division.labels.train), division.task.count_outputs(division.classes)
    columns = training.features.width + sum(training.columns[group[0]] for group in training.groups)
    chosen = completed(config.splitnn, rows=rows, columns=columns, outputs=outputs)
    told = {**config.splitnn.model_dump(), **asdict(chosen), "width": defaults.width(outputs)}
    settings = SharedTraining(**{key: told[key] for key in SharedTraining.model_fields})
    if settings.frozen and not training.checkpoints.restored("inputs"):
        await training.checkpoints.save("inputs", list(links.values()), {"frozen": True})  # for the keys of code noise
    groups = [[Client(name, links[name], division.order.supplied[name]) for name in group] for group in training.groups]
    members, turn_of_row = turns(groups, rows)
    plan = TrainingPlan(settings=settings.model_dump_json(), order_seed=derive(training.seed, "order"))
    inputs = await gather(_begin(training, group, plan, turn_of_row if len(members) > 1 else None) for group in groups)
    by_turn = [(turn, np.flatnonzero(turn_of_row == index)) for index, turn in enumerate(members)]
    state, curve, summary = await _Training(training, settings, chosen.head, inputs, by_turn, plan.order_seed).run()
    if training.attempt:
        await training.attempt.enter("evaluate")
        for member, width in [(member, source.width) for source in inputs for member in source.members]:
            held, disclosures = member.rows.map(lambda mask: int(mask.sum())), training.attempt.tally.disclosures
            record_opened(disclosures, member.name, held, width=width, epochs=len(curve), frozen=settings.frozen)
    return Trained({"inputs": None, "model": state}, curve, summary, await evaluate(training, state), asdict(chosen))


async def _begin(training: Training, group: Sequence[Client], plan: TrainingPlan, turn_of_row: Indices | None) -> Input:
    """Send the plan, and learn how wide the group's cut is."""
    widths = []
    for member in group:
        own_turns = None if turn_of_row is None else pack(turn_of_row[member.rows.train])
        await member.link.send(TrainingPlan(settings=plan.settings, order_seed=plan.order_seed, turns=own_turns))
        widths.append((await member.link.receive(Cut)).width)
        if not 0 < widths[-1] <= MAX_CUT or widths[-1] != widths[0]:
            raise member.link.violation(f"a cut of width {widths[-1]}")
    return Input(training.group_name([member.name for member in group]), group, widths[0])


class _Training:
    def __init__(
        self,
        training: Training,
        settings: SharedTraining,
        head: list[int],
        inputs: Sequence[Input],
        turns: Sequence[tuple[list[int], Indices]],
        order_seed: int,
    ) -> None:
        self._training, self._inputs, self._turns, self._order_seed = training, inputs, turns, order_seed
        self._settings, self._device = settings, training.config.server.device
        self._features, self._links = training.features.rows.map(np.asarray), list(training.links.values())
        self._objective, self._validation = objectives(training)
        layout = {
            "encoder": training.config.server.encoder.model_dump(),
            "width": settings.width,
            "columns": training.features.width,
            "inputs": [
                {"name": source.name, "members": [member.name for member in source.members], "width": source.width}
                for source in inputs
            ],
            "head": head,
            "outputs": training.division.task.count_outputs(training.division.classes),
        }
        self._network = network = Network.build(layout, seed=training.seed)
        self._head = learner_for(network.head, self._settings, self._device)
        self._own = learner_for(network.encoder, self._settings, self._device) if network.encoder else None
        self._learners = [self._head, *filter(None, [self._own])]
        self._own_width = network.encoder.width if network.encoder else 0
        edges = accumulate((source.width for source in inputs), initial=self._own_width)
        self._columns = [slice(*edge) for edge in pairwise(edges)]
        power, epochs = training.config.privacy.gradient_noise, self._settings.epochs
        self._noise = [GradientNoise(power=power, epochs=epochs) if power else None for _ in inputs]
        self._codes: dict[str, list[Floats]] = {}  # when frozen: each input's embeddings of "train" and "validation"
        self._curve: list[dict[str, float]] = []
        self._best: State | None = None

    async def run(self) -> tuple[State, list[dict[str, float]], State]:
        """Return the model, the curve and the summary."""
        training, settings = self._training, self._settings
        epoch_steps = sum(-(-len(rows) // settings.batch_size) for _, rows in self._turns)
        if restored := training.checkpoints.restored("train"):
            self._restore(restored)
        else:
            await self._pretrain()
        if settings.frozen:
            self._codes = {part: await self._embed(part) for part in ("train", "validation")}
        with progress("Epoch" if self._inputs else "Alone: epoch") as report:
            while len(self._curve) < settings.epochs and not self._has_stalled():
                await training.checkpoints.save_if_due(self._links, self._snapshot)
                entry = {"step": len(self._curve) + 1, "train_loss": await self._epoch(len(self._curve))}
                if len(self._features.validation):
                    entry["validation_loss"] = await self._validate()
                self._curve.append(entry)
                report(
                    len(self._curve),
                    settings.epochs,
                    ", ".join(f"{name.replace('_', ' ')} {entry[name]:.4g}" for name in list(entry)[1:]),
                )
        await gather(source.share() for source in self._inputs)
        await gather(link.send(FinishTraining()) for link in self._links)
        state = {
            "layout": self._network.layout,
            "weights": self._best["weights"] if self._best else self._network.weights(),
            "centre": self._objective.coding.centre,
            "scale": self._objective.coding.unit,
        }
        summary = {
            "epochs": len(self._curve),
            "best_epoch": self._best["epoch"] if self._best else None,
            "steps": len(self._curve) * epoch_steps,
            "widths": {source.name: source.width for source in self._inputs},
        }
        return state, self._curve, summary

    async def _pretrain(self) -> None:
        training, encoder = self._training, self._network.encoder
        if any(training.config.clients[name].encoder.kind == "ddsae" for name in training.links):
            log.info("The clients are pretraining their encoders.")
        steps: list[Awaitable[object]] = [source.pretrain() for source in self._inputs]
        if encoder:
            rows, seed = self._features, derive(training.seed, "pretrain")
            steps.append(
                in_thread(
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
        random = np.random.default_rng(derive(self._training.seed, "epoch", epoch))
        seed_generators(derive(self._training.seed, "dropout", epoch), self._device)
        for learner in self._learners:
            learner.optimiser.learning_rate = schedule.learning_rate(settings, epoch)
        margins = np.empty((len(self._objective.labels), self._network.layout["outputs"]), np.float32)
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
        embeddings = [self._own.forward(self._features.train[batch])] if self._own else []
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
        training = self._training
        embeddings = self._codes["validation"] if self._settings.frozen else await self._embed("validation")
        loss = self._validation.loss(self._network.margins(self._features.validation, embeddings, self._device))
        if training.config.job.patience and (self._best is None or loss < self._best["loss"]):
            self._best = {"epoch": len(self._curve) + 1, "loss": loss, "weights": self._network.weights()}
            if not self._settings.frozen:
                await gather(link.send(KeepBest()) for link in self._links)
        return loss

    def _has_stalled(self) -> bool:
        patience = self._training.config.job.patience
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
