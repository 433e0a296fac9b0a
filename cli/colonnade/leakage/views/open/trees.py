"""Open trees: the server has each row's randomised bins, and a client the gain of each of its columns."""

from collections.abc import Iterator

import numpy as np

from colonnade.leakage.attacks.bins import bin_leak, response_attack
from colonnade.leakage.attacks.labels import favoured_columns
from colonnade.leakage.truth import Truth
from colonnade.leakage.views import Received, View
from colonnade_common.config.links import SERVER
from colonnade_common.link.tensors import unpack
from colonnade_common.models.trees.inputs import Candidates
from colonnade_common.wire.trees_pb2 import ColumnGains, RandomisedBins


def views(truth: Truth, received: Received) -> Iterator[View]:
    for client in truth.clients:
        inputs, features = Candidates.from_state(client.part["inputs"]), np.asarray(client.features)
        exact, counts = inputs.bins.assign(features), inputs.bins.layout.counts
        blocks = received(receiver=SERVER, sender=client.name)
        noisy = np.vstack([unpack(block.bins) for block in blocks if isinstance(block, RandomisedBins)])[: len(exact)]
        guesses = response_attack(noisy, counts, epsilon=inputs.epsilon or 0)
        answers = (m for m in received(receiver=client.name, sender=SERVER) if isinstance(m, ColumnGains))
        gains = [unpack(answer.gains) for answer in answers if answer.HasField("gains")]
        encoded = favoured_columns(exact.astype(np.float64), gains)
        # From few rows the frequencies are so noisy that it is better to believe every response.
        yield View(
            encoded, [guesses.astype(np.float32), noisy.astype(np.float32)], bins=bin_leak([guesses, noisy], exact)
        )
