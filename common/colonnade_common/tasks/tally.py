"""Judging held-out rows by sums on shares, so that no row's score is opened."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.shares.disclosure import Opening
from colonnade_common.shares.engine import Engine
from colonnade_common.shares.values import Shared
from colonnade_common.tasks.task import Coding

REACH = 16  # thresholds lie evenly on logits from minus this to this


@dataclass(frozen=True)
class Counts:
    """What the server learns of some rows."""

    # Outputs × (absent, present) × rows between neighbouring thresholds. A rare class's would be its rows' scores,
    # so an output that has one is all zeros.
    by_threshold: Floats | None = None
    ordered: Floats | None = None  # for each output, the pairs of rows in which the present one scores higher
    # In survival, `ordered` is the concordant pairs less the discordant.
    decided: Floats | None = None  # outputs × (rows given that output, those given it rightly)
    loss: float = 0  # of a quantity: the sum of the squared errors, or of the deviances
    expected: float = 0  # the sum of the predictions
    boundary: float = 0  # in a binary task, the prediction's margin at the middle threshold

    @property
    def edges(self) -> Floats:
        """The highest margin in each of `by_threshold`'s bins."""
        assert self.by_threshold is not None
        edges: Floats = self.boundary + np.linspace(-REACH, REACH, self.by_threshold.shape[-1] + 1)[1:]
        return edges


@dataclass(frozen=True)
class Judged:
    """Some held-out rows. Only the server has their `labels`, and what follows those."""

    engine: Engine
    what: Opening
    rows: int
    outputs: int
    rough: bool  # only the main metrics are wanted
    labels: Callable[[], Floats]
    coding: Coding = field(default_factory=Coding)
    boundary: float = 0  # the model's margin above which a row counts as positive
    shift: float = 0  # from the model's margin to the prediction's


class Tally(ABC):
    def __init__(self, judged: Judged) -> None:
        self.judged, self.engine = judged, judged.engine

    @abstractmethod
    async def add(self, margins: Shared, rows: slice) -> None: ...

    @abstractmethod
    async def open(self) -> Counts | None:
        """Return the counts, at the server."""

    async def opened(self, value: Shared) -> Floats | None:
        return await self.engine.open(value, to=SERVER, what=self.judged.what)
