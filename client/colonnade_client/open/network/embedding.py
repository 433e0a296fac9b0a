"""What this client sends for a row, and whether it may."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from colonnade_client.attempt import Attempt
from colonnade_client.stages.division import Division
from colonnade_client.training import Training
from colonnade_common.arrays import Floats
from colonnade_common.config.encoding import Encoding
from colonnade_common.config.links import SERVER
from colonnade_common.data.encoders import EncoderNetwork, build_encoder, load_weights
from colonnade_common.data.signals import Rows
from colonnade_common.data.steps.projections import Projection
from colonnade_common.errors import DataError, PolicyError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.jobs.request import Request
from colonnade_common.link.link import Link
from colonnade_common.open.network.codec import encode
from colonnade_common.open.network.learners import BLOCK_ROWS, check_finite, outputs
from colonnade_common.open.network.settings import SharedTraining
from colonnade_common.open.network.spec import CODES, EMBEDDINGS
from colonnade_common.open.settings import Codec
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State
from colonnade_common.wire.splitnn_pb2 import Embedding


def new_encoder(training: Training, settings: SharedTraining) -> EncoderNetwork | None:
    """Return None in a frozen job, whose codes are the columns as they now stand."""
    request, features = training.request, training.features
    if not request.frozen:
        seed = derive(training.seed, "encoder")
        return build_encoder(request.encoder, features.rows.train.shape[1:], seed=seed, width=settings.width)
    steps = features.preparation.steps if features.preparation else None
    stages = steps.stages if steps else []
    if not features.coder and not any(isinstance(s, Projection) and s.width < len(s.weights) for s in stages):
        raise PolicyError(
            "refuses an open, frozen job, because no step compresses its columns and its codes would give them away. "
            "Add a pca or autoencoder step that keeps fewer columns than it gets, or use a ddsae encoder."
        )
    return None


def saved_encoder(state: State) -> EncoderNetwork | None:
    if state["weights"] is None:
        return None
    encoder = build_encoder(
        Encoding(encoder=state["encoder"]).encoder, tuple(state["shape"]), seed=0, width=state["width"]
    )
    load_weights(encoder, state["weights"])
    return encoder


def checked_width(encoder: EncoderNetwork | None, rows: Rows, site: ClientSettings) -> int:
    width = encoder.width if encoder else rows.shape[1]
    if width > site.policy.max_width:
        raise PolicyError(
            f"refuses a cut of width {width}: its policy's max_width is {site.policy.max_width}. Narrow the cut."
        )
    return width


def embeddings(encoder: EncoderNetwork | None, rows: Rows, device: str) -> Iterator[Floats]:
    if encoder:
        return outputs(encoder, rows, device)
    return (rows[np.arange(start, min(start + BLOCK_ROWS, len(rows)))] for start in range(0, len(rows), BLOCK_ROWS))


def with_noise(blocks: Iterator[Floats], ids: pl.Series, noise: CodeNoise | None) -> Iterator[Floats]:
    for start, block in zip(range(0, len(ids), BLOCK_ROWS), blocks, strict=True):
        yield noise.release(check_finite(block), ids.slice(start, BLOCK_ROWS)) if noise else block


async def send_embeddings(link: Link, blocks: Iterator[Floats], codec: Codec, *, seed: int) -> None:
    random = np.random.default_rng(seed)
    for block in blocks:
        await link.send(Embedding(values=encode(check_finite(block), codec, random)))


async def score(attempt: Attempt, request: Request, state: State, division: Division, features: Rows) -> None:
    values = await send_held_out(state["model"], features, attempt.link, attempt.settings, division.ids.test)
    attempt.entry.disclosures.record(CODES if request.frozen else EMBEDDINGS, to=SERVER, values=values)


async def send_held_out(state: State, features: Rows, link: Link, site: ClientSettings, ids: pl.Series) -> int:
    """Return how many values were sent."""
    if not len(features):
        return 0
    if list(features.shape[1:]) != list(state["shape"]):
        raise DataError(
            f"the signals have {features.shape[1:]} leads × samples, but the model needs {tuple(state['shape'])}."
        )
    encoder, noise = saved_encoder(state), CodeNoise(**state["noise"]) if state.get("noise") else None
    width = checked_width(encoder, features, site)
    await send_embeddings(link, with_noise(embeddings(encoder, features, site.device), ids, noise), "float32", seed=0)
    return width * len(features)
