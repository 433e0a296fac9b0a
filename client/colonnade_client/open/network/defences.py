"""The decorrelation penalty of an open split network."""

from collections import deque

import numpy as np
import torch

from colonnade_common.arrays import Floats
from colonnade_common.data.encoders import seed_generators
from colonnade_common.data.signals import Rows
from colonnade_common.interruption import stop_if_abandoned
from colonnade_common.open.decorrelation import penalty_gradient
from colonnade_common.open.network.learners import Learner, check_finite

_WARM_UP_STEPS = 500


class Decorrelation:
    """Adds the penalty's gradient to the server's. Batches are answered in the order in which they were noted."""

    def __init__(self, weight: float) -> None:
        self._weight = weight
        self._waiting: deque[Floats] = deque()

    def note(self, inputs: Floats, embedding: Floats) -> None:
        tensors = (torch.tensor(values, dtype=torch.float32) for values in (inputs, embedding))
        self._waiting.append(penalty_gradient(*tensors, weight=self._weight).numpy())

    def added_to(self, gradient: Floats) -> Floats:
        return gradient + self._waiting.popleft()

    def warm_up(self, learner: Learner, rows: Rows, *, batch_size: int, seed: int) -> None:
        """Train on the penalty alone. Otherwise the first epoch's embeddings would leave unprotected."""
        random = np.random.default_rng(seed)
        seed_generators(seed, learner.device)
        for _ in range(_WARM_UP_STEPS):
            inputs = rows[random.choice(len(rows), min(len(rows), batch_size), replace=False)]
            self.note(inputs, check_finite(learner.forward(inputs)))
            learner.backward(self._waiting.popleft())
            learner.update()
            stop_if_abandoned()
