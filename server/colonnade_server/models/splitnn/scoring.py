"""Scoring rows. Embeddings travel as float32 here, whatever the codec in training."""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.link.link import gather
from colonnade_common.models.network.open.learners import check_finite
from colonnade_common.storage.state import State
from colonnade_server.models import Scores, Scoring
from colonnade_server.models.splitnn.inputs import collect
from colonnade_server.models.splitnn.network import Network


async def score(state: State, rows: Scoring) -> Scores:
    network = Network.build(state["layout"], seed=0)
    network.load(state["weights"])
    sources = state["layout"]["inputs"]
    embeddings = await gather(
        collect({rows.links[name]: rows.supplied[name] for name in source["members"]}, source["width"], "float32")
        for source in sources
    )

    def margins(inputs: list[Floats]) -> Floats:
        unscaled: Floats = network.margins(rows.features, inputs, rows.device) * state["scale"] + state["centre"]
        return check_finite(unscaled)

    without = {}
    for index, source in enumerate(sources if rows.ablate else []):
        average = np.broadcast_to(embeddings[index].mean(axis=0), embeddings[index].shape)
        without[source["name"]] = margins([*embeddings[:index], average, *embeddings[index + 1 :]])
    return Scores(margins(embeddings), without)
