"""How far a model's scores have moved from those of the rows that it was judged on in training."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.data.tables.drift import stability_index

FEWEST_ROWS, RECENT_ROWS = 100, 1000
_NO_DECILES = (
    "The scores' stability is not measured. That takes a model of two classes, whose training job drew deciles from "
    "at least 100 test rows or from folds."
)


class Stability:
    def __init__(self, deciles: Sequence[Sequence[float]] | None) -> None:
        """Each decile has the score that its rows are above, and their number. The highest comes first."""
        self._edges, self._rows = np.reshape(deciles or (), (-1, 2))[::-1].T
        self._recent: deque[float] = deque(maxlen=RECENT_ROWS)

    def of_batch(self, results: pl.DataFrame) -> tuple[float | None, list[str]]:
        """Return the population stability index, and any note."""
        if not len(self._rows):
            return None, [_NO_DECILES]
        index, is_notable = self._index(_scores(results))
        note = f"The scores have shifted since training: their stability index is {index:.2f}."
        return None if math.isnan(index) else index, [note] * is_notable

    def record(self, results: pl.DataFrame) -> None:
        self._recent.extend(_scores(results) if len(self._rows) else ())

    @property
    def recent(self) -> float:
        """Of the last rows that were recorded, or NaN while those are too few."""
        return self._index(list(self._recent))[0]

    def _index(self, scores: list[float]) -> tuple[float, bool]:
        if len(scores) < FEWEST_ROWS:
            return math.nan, False
        counts = np.bincount(np.searchsorted(self._edges[1:], scores), minlength=len(self._rows))
        return stability_index(self._rows.tolist(), counts.tolist())


def _scores(results: pl.DataFrame) -> list[Any]:
    """The fallback is another model, so its rows do not count."""
    return results["score"].filter(results["status"].is_in(["ok", "partial"])).to_list()
