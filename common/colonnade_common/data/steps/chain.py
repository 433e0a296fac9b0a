"""A party's `prepare` list, fitted."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.config.steps import AutoencoderSettings, BinSettings, PcaSettings, QuantileSettings, Step
from colonnade_common.data.steps.filters import kept_columns
from colonnade_common.data.steps.projections import Projection, fit_projection
from colonnade_common.data.steps.ranks import Indicators, Ranks
from colonnade_common.seeds import derive
from colonnade_common.storage.state import State


@dataclass(frozen=True)
class _Selection:
    kept: Indices

    def apply(self, matrix: Floats) -> Floats:
        return matrix.take(self.kept, axis=1)


Stage = _Selection | Projection | Ranks | Indicators
_BY_KEY = {"kept": _Selection, "weights": Projection, "knots": Ranks, "sources": Indicators}


@dataclass(frozen=True)
class StepChain:
    """Steps applied in order to a matrix (rows × columns). Filters pass NaN through; projections impute the mean."""

    stages: list[Stage]
    names: list[str]  # of the output columns

    @classmethod
    def fit(cls, steps: Sequence[Step], matrix: Floats, names: Sequence[str], *, seed: int) -> Self:
        stages: list[Stage] = []
        for position, step in enumerate(steps if matrix.size else ()):
            if stages:
                matrix = stages[-1].apply(matrix)
            if isinstance(step, PcaSettings | AutoencoderSettings):
                projection = fit_projection(step, matrix, seed=derive(seed, "step", position))
                stages.append(projection)
                names = [f"{step.step}{index}" for index in range(projection.width)]
            elif isinstance(step, QuantileSettings):
                stages.append(Ranks.fit(matrix))
            elif isinstance(step, BinSettings):
                stages.append(indicators := Indicators.fit(matrix, step.bins))
                names = indicators.names(names)
            else:
                kept = kept_columns(step, matrix)
                stages.append(_Selection(kept))
                names = [names[index] for index in kept]
        return cls(stages, list(names))

    @property
    def only_filters(self) -> bool:
        return all(isinstance(stage, _Selection) for stage in self.stages)

    def transform(self, matrix: Floats) -> Floats:
        for stage in self.stages:
            matrix = stage.apply(matrix)
        return matrix

    def inputs_behind(self, outputs: Indices) -> Indices:
        """Return the input columns on which `outputs` depend."""
        for stage in reversed(self.stages):
            if isinstance(stage, _Selection):
                outputs = stage.kept[outputs]
            elif isinstance(stage, Indicators):
                outputs = stage.sources[outputs]
            elif isinstance(stage, Projection) and len(outputs):
                outputs = np.arange(len(stage.means))
        return outputs

    def state(self) -> State:
        return {"stages": [dict(vars(stage)) for stage in self.stages], "names": list(self.names)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        stages = [next(kind for key, kind in _BY_KEY.items() if key in stage)(**stage) for stage in state["stages"]]
        return cls(stages, list(state["names"]))
