"""From a party's table to the matrix that a model sees: cleaning, the column steps, then the selected columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.steps import Step
from colonnade_common.data.steps import StepChain
from colonnade_common.data.tables import Cleaner
from colonnade_common.storage.state import State

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class Preparation:
    cleaner: Cleaner
    steps: StepChain | None = None
    selected: Indices | None = None

    @classmethod
    def fit(cls, features: pl.DataFrame, train: Indices, steps: Sequence[Step], *, seed: int) -> "Preparation":
        cleaner = Cleaner.fit(features, train)
        if not steps or not cleaner.names:
            return cls(cleaner)
        return cls(cleaner, StepChain.fit(steps, cleaner.transform(features, train), cleaner.names, seed=seed))

    @property
    def names(self) -> list[str]:
        names = (self.steps or self.cleaner).names
        return names if self.selected is None else [names[index] for index in self.selected]

    @property
    def needed_columns(self) -> dict[str, str]:
        """The table's columns that scoring must read, and their types."""
        outputs = np.arange(len(self.names)) if self.selected is None else self.selected
        return self.cleaner.columns_behind(self.steps.inputs_behind(outputs) if self.steps else outputs)

    def select(self, columns: Indices) -> "Preparation":
        return replace(self, selected=columns)

    def transform(self, features: pl.DataFrame, rows: Indices, *, keep_missing: bool) -> Floats:
        """Return rows × columns. A missing cell is NaN with `keep_missing`, and otherwise 0, the training mean."""
        if not len(rows):
            return np.empty((0, len(self.names)))
        matrix = self.cleaner.transform(features, rows)
        if self.steps:
            matrix = self.steps.transform(matrix)
        if self.selected is not None:
            matrix = matrix.take(self.selected, axis=1)
        if not keep_missing:
            for block in np.array_split(matrix, matrix.size // _BLOCK_CELLS + 1):
                block[np.isnan(block)] = 0
        return matrix

    def state(self) -> State:
        return {
            "cleaner": self.cleaner.state(),
            "steps": self.steps.state() if self.steps else None,
            "selected": self.selected,
        }

    @classmethod
    def from_state(cls, state: State) -> "Preparation":
        cleaner = Cleaner.from_state(state["cleaner"])
        if state["steps"] is None:
            return cls(cleaner, None, state["selected"])
        return cls(cleaner, StepChain.from_state(state["steps"]), state["selected"])
