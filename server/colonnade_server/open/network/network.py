"""The server's own part of the network: an encoder for its columns, if it has any, and the head."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import nn

from colonnade_common.arrays import Floats
from colonnade_common.config.encoding import Encoding
from colonnade_common.data.encoders import EncoderNetwork, build_encoder, load_weights, mlp, weights_of
from colonnade_common.open.network.learners import outputs
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Network:
    """The head reads the server's embedding first, then each input in the roster's order."""

    layout: State  # "encoder", "width", "columns", "inputs", "head" and "outputs"
    encoder: EncoderNetwork | None
    head: nn.Sequential

    @classmethod
    def build(cls, layout: State, *, seed: int) -> "Network":
        encoder = None
        if layout["columns"]:
            settings = Encoding(encoder=layout["encoder"]).encoder
            encoder = build_encoder(settings, (layout["columns"],), seed=derive(seed, "encoder"), width=layout["width"])
        width = (encoder.width if encoder else 0) + sum(source["width"] for source in layout["inputs"])
        return cls(layout, encoder, mlp(width, layout["head"], seed=derive(seed, "head"), outputs=layout["outputs"]))

    def weights(self) -> State:
        return {"encoder": weights_of(self.encoder) if self.encoder else None, "head": weights_of(self.head)}

    def load(self, weights: State) -> None:
        load_weights(self.head, weights["head"])
        if self.encoder:
            load_weights(self.encoder, weights["encoder"])

    def margins(self, features: Floats, embeddings: Sequence[Floats], device: str) -> Floats:
        own = [np.concatenate(list(outputs(self.encoder, features, device)))] if self.encoder else []
        joined = np.concatenate([*own, *embeddings], axis=1)
        return np.concatenate(list(outputs(self.head, joined, device))).astype(np.float64)
