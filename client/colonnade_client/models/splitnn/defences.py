"""This client's defences in the split network: noise on frozen codes, and the decorrelation penalty."""

from collections import deque
from collections.abc import Callable

import numpy as np
import torch

from colonnade_client.models.splitnn.embedding import embeddings
from colonnade_client.session import Session
from colonnade_common.arrays import Floats
from colonnade_common.data.encoders import EncoderNetwork
from colonnade_common.data.signals import Rows
from colonnade_common.models.network.open.learners import Learner, check_finite
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.privacy.decorrelation import penalty_gradient
from colonnade_common.privacy.keys import stored_key

_WARM_UP_STEPS = 500


def fit_code_noise(session: Session, encoder: EncoderNetwork | None) -> CodeNoise | None:
    privacy = session.request.privacy
    if not session.request.frozen or privacy.code_epsilon is None:
        return None
    codes = check_finite(np.concatenate(list(embeddings(encoder, session.features.train, session.site.device))))
    # Beside the checkpoints, so that a resumed job sends the same codes again.
    key = stored_key(session.checkpoints.store.folder / "code-noise.key")
    return CodeNoise.fit(codes, epsilon=privacy.code_epsilon, delta=privacy.code_delta, key=key)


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

    def warm_up(self, learner: Learner, rows: Rows, *, batch_size: int, seed: int, on_step: Callable[[], None]) -> None:
        """Train on the penalty alone. Otherwise the first epoch's embeddings would leave unprotected."""
        random = np.random.default_rng(seed)
        torch.default_generator.manual_seed(seed)
        for _ in range(_WARM_UP_STEPS):
            inputs = rows[random.choice(len(rows), min(len(rows), batch_size), replace=False)]
            self.note(inputs, check_finite(learner.forward(inputs)))
            learner.backward(self._waiting.popleft())
            learner.update()
            on_step()
