"""Time to an event. The labels are whether it was seen, and the time. Its loss is Cox's, in the linear model."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np

from colonnade_common.arrays import Array, Floats, Indices, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.numeric.comparisons import negative, shortened
from colonnade_common.numeric.products import masked, where
from colonnade_common.shares.values import Shared, concatenate
from colonnade_common.tasks.classes import Binary, named, one_hot_of
from colonnade_common.tasks.tally import Counts, Judged, Tally
from colonnade_common.tasks.task import HALF, Metrics, Task, Threshold, numbers

_RISK_WIDTH, _PAIRS, _PAIR_BYTES = 46, 1 << 17, 100


@dataclass(frozen=True)
class Survival(Task):
    """The classes are that of the censored rows, then the event's."""

    name = "survival"
    words = "Ranks people by the hazard of an event, by Cox regression. The event is {positive}."
    effect = "Hazard ratio"
    labels_are = "two classes"
    measured = "time"
    by_row = False

    def outputs(self, labels: Floats) -> Floats:
        return labels[:, :1]

    def members(self, labels: Floats) -> Mask:
        return Binary().members(labels)

    def strata(self, labels: Floats) -> Indices:
        return Binary().strata(self.outputs(labels))

    def prior(self, coded: Floats, weights: Floats | None = None) -> Floats:
        return np.zeros(1)

    def average(self, labels: Floats) -> Floats:
        return np.zeros(1)

    def measure(self, labels: Floats, scores: Floats, threshold: Threshold = HALF) -> Metrics:
        concordant, comparable = _concordant(labels, scores[:, 0])
        return {"c_index": concordant / comparable if comparable else None}

    def measure_counts(self, labels: Floats, counts: Counts, threshold: Threshold | None = None) -> Metrics:
        assert counts.ordered is not None
        comparable = _concordant(labels, np.zeros(len(labels)))[1]
        return {"c_index": float(0.5 + counts.ordered[0] / 2 / comparable) if comparable else None}

    def label_columns(self, labels: Floats, classes: Sequence[str]) -> dict[str, Array]:
        return {"label": named(classes, self.members(labels)), "label_time": labels[:, 1]}

    def read_columns(self, columns: Mapping[str, Sequence[str]], classes: Sequence[str]) -> tuple[Floats, Floats]:
        events = one_hot_of(columns["label"], classes)[:, 1:]
        return np.hstack([events, numbers(columns, "label_time")]), numbers(columns, "prediction")

    def label_bound(self, rows: int, outputs: int, epsilon: float | None) -> float:
        return 1

    def tally(self, rows: Judged) -> Tally:
        return _RiskTally(rows)

    def tally_bytes(self, rows: int) -> float:
        return _PAIR_BYTES * rows * rows


def _concordant(labels: Floats, risks: Floats) -> tuple[float, int]:
    """Return Harrell's pairs in which an event comes first: those where it has the higher risk, and all."""
    later: list[float] = []
    concordant, comparable, events, times = 0.0, 0, labels[:, 0] > 0.5, labels[:, 1]
    # From the end, so that each event meets those who outlasted it, and those censored at its time.
    for (_, seen), rows in groupby(np.lexsort((events, -times)), lambda row: (times[row], events[row])):
        own = risks[list(rows)].tolist()
        if seen:
            concordant += sum(bisect_left(later, risk) + bisect_right(later, risk) for risk in own) / 2
            comparable += len(own) * len(later)
        for risk in own:
            insort(later, risk)
    return concordant, comparable


class _RiskTally(Tally):
    def __init__(self, judged: Judged) -> None:
        super().__init__(judged)
        self._risks: list[Shared] = []

    async def add(self, margins: Shared, rows: slice) -> None:
        self._risks.append(await shortened(margins[:, 0], _RISK_WIDTH))

    async def open(self) -> Counts | None:
        """Count the comparable pairs in which the earlier event has the higher risk, less those where it has not."""
        values, sums = await masked(concatenate(self._risks)), []
        for rows in blocks(len(values), _PAIRS // len(values)):
            lower = await negative(values[rows][:, None] - values[None])
            weights = self.engine.input(SERVER, partial(self._signs, rows), lower.shape, bits=0, bound=1)
            sums.append((await where(lower, weights)).sum())
        ordered = await self.opened(concatenate(sums).sum())
        return None if ordered is None else Counts(ordered=ordered)

    def _signs(self, rows: slice) -> Floats:
        events, times = self.judged.labels().T
        # A censoring comes after the events of its time.
        order = 2 * np.unique(times, return_inverse=True)[1] + (events < 0.5)
        before = np.sign(order[rows, None] - order)
        found: Floats = before * np.where(before > 0, events, events[rows, None])
        return found
