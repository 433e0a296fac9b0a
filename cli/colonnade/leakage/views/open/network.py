"""The open split network: a gradient and an embedding for every row in every epoch, or frozen codes once."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from colonnade.leakage.attacks.labels import gradient_attacks
from colonnade.leakage.truth import ClientTruth, Truth
from colonnade.leakage.views import Received, View
from colonnade_client.open.network.embedding import embeddings, saved_encoder
from colonnade_common.arrays import Array, Floats, Indices
from colonnade_common.config.links import SERVER
from colonnade_common.errors import PeerError
from colonnade_common.link.link import Link
from colonnade_common.link.tensors import unpack
from colonnade_common.open.network import schedule
from colonnade_common.open.network.codec import decode
from colonnade_common.open.network.learners import BLOCK_ROWS
from colonnade_common.open.network.settings import SharedTraining
from colonnade_common.wire.link_pb2 import Tensor
from colonnade_common.wire.splitnn_pb2 import Embed, Embedding, Gradient, TrainingPlan, Turn


def views(truth: Truth, received: Received) -> Iterator[View]:
    for client in truth.clients:
        encoded = np.concatenate(list(embeddings(saved_encoder(client.part["model"]), client.features, "cpu")))
        replay = _Replay(received, client, width=encoded.shape[1])
        if replay.settings.frozen:
            yield View(encoded, [replay.codes()], unaided=truth.config.select is None)
            continue
        # The encoder changes as it learns, so the server sees each row from several sides.
        last = replay.epochs_run - 1
        wanted = {0, 1, last // 4, last}
        epochs = [values for epoch, values in enumerate(replay.embeddings()) if epoch in wanted]
        leak = gradient_attacks(replay.gradients(), truth.classes[client.rows])
        yield View(encoded, [epochs[-1], np.hstack(epochs)], leak)


class _Recorded:
    """What `decode` needs of a link."""

    def array(self, tensor: Tensor, dtype: DTypeLike, shape: Sequence[int | None]) -> Array:
        return unpack(tensor, dtype, shape)

    def violation(self, what: str) -> PeerError:
        return PeerError(f"the transcript holds {what}.")


class _Replay:
    """Follows the server's orders as the client did, to tell which rows each message is about."""

    def __init__(self, received: Received, client: ClientTruth, *, width: int) -> None:
        self._received, self._client, self._width, self._rows = received, client, width, len(client.features)
        messages = received(receiver=client.name, sender=SERVER)
        plan, *orders = (message for message in messages if isinstance(message, TrainingPlan | Turn | Embed))
        assert isinstance(plan, TrainingPlan)
        self._plan, self._orders = plan, orders
        self.settings = SharedTraining.model_validate_json(plan.settings)
        self.epochs_run = len({order.epoch for order in orders if isinstance(order, Turn)})

    def codes(self) -> Floats:
        messages = self._messages(SERVER, self._client.name, Embedding)
        sizes = [min(BLOCK_ROWS, self._rows - start) for start in range(0, self._rows, BLOCK_ROWS)]
        return np.concatenate([self._decode(next(messages), rows) for rows in sizes])

    def gradients(self) -> Iterator[Floats]:
        """Yield each epoch's gradients, as of each row's own loss."""
        messages = self._messages(self._client.name, SERVER, Gradient)
        return self._by_epoch(
            (turn.epoch, batch, self._decode(next(messages), len(batch)) * len(batch))
            for turn in self._orders
            if isinstance(turn, Turn)
            for batch in self._batches(turn)
        )

    def embeddings(self) -> Iterator[Floats]:
        messages = self._messages(SERVER, self._client.name, Embedding)

        def steps() -> Iterator[tuple[int, Indices, Floats]]:
            for order in self._orders:
                if isinstance(order, Turn):
                    yield from (
                        (order.epoch, rows, self._decode(next(messages), len(rows))) for rows in self._batches(order)
                    )
                else:  # the validation rows
                    list(islice(messages, -(-self._client.validation_rows // BLOCK_ROWS)))

        return self._by_epoch(steps())

    def _batches(self, turn: Turn) -> list[Indices]:
        turns = unpack(self._plan.turns) if self._plan.HasField("turns") else np.zeros(self._rows)
        rows = np.flatnonzero(turns == turn.index)
        return schedule.batches(
            rows, self.settings, order_seed=self._plan.order_seed, epoch=turn.epoch, turn=turn.index
        )

    def _by_epoch(self, steps: Iterable[tuple[int, Indices, Floats]]) -> Iterator[Floats]:
        for _, batches in groupby(steps, key=lambda step: step[0]):
            epoch = np.zeros((self._rows, self._width), np.float32)
            for _, rows, values in batches:
                epoch[rows] = values
            yield epoch

    def _messages(self, receiver: str, sender: str, kind: type[Embedding | Gradient]) -> Iterator[Any]:
        return (message for message in self._received(receiver=receiver, sender=sender) if isinstance(message, kind))

    def _decode(self, message: Embedding | Gradient, rows: int) -> Floats:
        return decode(message.values, self.settings.codec, cast(Link, _Recorded()), rows=rows, width=self._width)
