"""From a party's table to the matrix that a model sees: terms, cleaning, steps, then the selected columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.steps import Step
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells
from colonnade_common.data.steps import StepChain
from colonnade_common.data.tables import Cleaner
from colonnade_common.storage.state import State

_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True)
class Preparation:
    cleaner: Cleaner
    steps: StepChain | None = None
    selected: Indices | None = None
    design: Design | None = None

    @classmethod
    def of_terms(cls, design: Design, cells: Cells) -> "Preparation":
        return cls(replace(Cleaner.fit(design.frame(cells), np.arange(cells.rows)), dtype="float64"), design=design)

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
        if self.design:
            return self.design.types
        outputs = np.arange(len(self.names)) if self.selected is None else self.selected
        return self.cleaner.columns_behind(self.steps.inputs_behind(outputs) if self.steps else outputs)

    @property
    def centres(self) -> Floats:
        """Of the pieces."""
        return self.design.centres if self.design else np.empty(0)

    def select(self, columns: Indices) -> "Preparation":
        return replace(self, selected=columns)

    def transform(self, features: pl.DataFrame, rows: Indices, *, keep_missing: bool) -> Floats:
        """Return rows × columns. A missing cell is NaN with `keep_missing`, and otherwise 0, the training mean.

        The pieces of interactions across parties come first, and have no `names`.
        """
        if not len(rows):
            return np.empty((0, len(self.centres) + len(self.names)))
        if design := self.design:
            cells = Cells(features[rows] if features.width else features, len(rows), design.party)
            own = replace(self, design=None).transform(design.frame(cells), np.arange(len(rows)), keep_missing=False)
            return np.hstack([design.carried(cells), own])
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
            **({"design": self.design.state()} if self.design else {}),
        }

    @classmethod
    def from_state(cls, state: State) -> "Preparation":
        cleaner = Cleaner.from_state(state["cleaner"])
        if state["steps"] is None:
            return cls(
                cleaner, None, state["selected"], Design.from_state(state["design"]) if "design" in state else None
            )
        return cls(cleaner, StepChain.from_state(state["steps"]), state["selected"])
