"""What a party puts into the network: its standardised columns or codes, clipped, with any privacy noise."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.models.plan import FIRST_REACH, INPUT_REACH
from colonnade_common.privacy.codes import CodeNoise
from colonnade_common.privacy.keys import KEY_BYTES
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class Clipping:
    width: int
    factor: float  # principal components can spread further than a standardised column
    noise: CodeNoise | None
    reach: float = INPUT_REACH

    @classmethod
    def fit(cls, train: Floats, privacy: ColumnPrivacy | None) -> Self:
        if privacy is None or privacy.code_epsilon is None:
            return cls(train.shape[1], 1 / max(float(train.std(axis=0).max(initial=0)) / 2, 1), None)
        key = secrets.token_bytes(KEY_BYTES)
        noise = CodeNoise.fit(train, epsilon=privacy.code_epsilon, delta=privacy.code_delta, key=key)
        return cls(train.shape[1], 1, noise, FIRST_REACH)  # a noisy code that lies far out is mostly noise

    def apply(self, features: Floats, ids: Iterable[str]) -> Floats:
        codes = self.noise.release(features, ids) if self.noise and len(features) else features * self.factor
        return np.clip(codes, -self.reach, self.reach).astype(np.float32, copy=False)

    def state(self) -> State:
        noise = self.noise and self.noise.state()
        return {"width": self.width, "factor": self.factor, "noise": noise, "reach": self.reach}

    @classmethod
    def from_state(cls, state: State) -> Self:
        noise = state["noise"] and CodeNoise(**state["noise"])
        return cls(state["width"], state["factor"], noise, state.get("reach", FIRST_REACH))
