"""Scoring rows. Embeddings travel as float32 here, whatever the codec in training."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.link.link import Link, gather
from colonnade_common.open.network.learners import check_finite
from colonnade_common.storage.state import State
from colonnade_common.tasks.in_the_clear import judge_scores
from colonnade_common.tasks.task import HALF
from colonnade_server.open.network.inputs import collect
from colonnade_server.open.network.network import Network
from colonnade_server.training import Evaluation, Scoring, Training


class _Model:
    def __init__(self, state: State, links: Mapping[str, Link], device: str) -> None:
        self.sources, self._state, self._links, self._device = state["layout"]["inputs"], state, links, device
        self._network = Network.build(state["layout"], seed=0)
        self._network.load(state["weights"])

    async def embeddings(self, supplied: Mapping[str, Mask]) -> list[Floats]:
        return await gather(
            collect({self._links[name]: supplied[name] for name in source["members"]}, source["width"], "float32")
            for source in self.sources
        )

    def margins(self, features: Floats, embeddings: list[Floats]) -> Floats:
        margins = self._network.margins(features, embeddings, self._device)
        return check_finite(margins * self._state["scale"] + self._state["centre"])


async def score(state: State, rows: Scoring) -> Floats:
    model = _Model(state["model"], rows.attempt.links if rows.attempt else {}, rows.config.server.device)
    return model.margins(rows.features, await model.embeddings(rows.supplied))


async def evaluate(training: Training, state: State) -> Evaluation:
    division, model = training.division, _Model(state, training.links, training.config.server.device)

    async def embeddings(part: str) -> list[Floats]:
        return await model.embeddings({name: getattr(rows, part) for name, rows in division.order.supplied.items()})

    def scored(part: str, inputs: list[Floats]) -> Floats:
        return division.task.predict(model.margins(getattr(training.features.rows, part), inputs))

    threshold, findings, without = training.threshold or HALF, {}, {}
    judge = partial(judge_scores, division.task, threshold=threshold)
    if len(division.labels.validation):
        findings["validation"] = await judge(
            division.labels.validation, scored("validation", await embeddings("validation"))
        )
    labels, scores = division.labels.test, scored("test", test := await embeddings("test"))
    findings["test"] = await judge(labels, scores, in_full=True)
    if training.config.optional_clients:
        findings["ok"] = await judge(labels, scores, among=~training.partial)
        findings["partial"] = await judge(labels, scores, among=training.partial)
    for index, source in enumerate(model.sources):
        average = np.broadcast_to(test[index].mean(axis=0), test[index].shape)
        without[source["name"]] = await judge(labels, scored("test", [*test[:index], average, *test[index + 1 :]]))
    return Evaluation(scores, findings, without, threshold)
