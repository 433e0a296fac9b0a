"""Steps that keep only the order of each column's values, so that a linear model can follow a curve or a long tail."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.quantiles import quantile_edges
from colonnade_common.data.steps.blocks import row_blocks

_KNOTS = 256


@dataclass(frozen=True)
class Ranks:
    """Between its knots, a column's rank is linear. Ranks are standardised, and a missing cell stays missing."""

    knots: list[Floats]
    ranks: list[Floats]

    @classmethod
    def fit(cls, matrix: Floats) -> Self:
        fitted = cls([], [])
        for column in matrix.T:
            present = np.sort(column[~np.isnan(column)]) if not np.isnan(column).all() else np.zeros(1)
            knots = np.unique(present[np.linspace(0, len(present) - 1, _KNOTS).astype(int)])
            ranks = (np.searchsorted(present, knots, "left") + np.searchsorted(present, knots, "right")) / 2
            taken = np.interp(present, knots, ranks)
            fitted.knots.append(knots)
            fitted.ranks.append((ranks - taken.mean()) / (taken.std() or 1))
        return fitted

    def apply(self, matrix: Floats) -> Floats:
        result = np.empty_like(matrix)
        for index, column in enumerate(matrix.T):
            result[:, index] = np.where(
                np.isnan(column), np.nan, np.interp(column, self.knots[index], self.ranks[index])
            )
        return result


@dataclass(frozen=True)
class Indicators:
    """An output says whether its source is above its low and at most its high, or where those are NaN, missing."""

    sources: Indices
    lows: Floats
    highs: Floats
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, matrix: Floats, bins: int) -> Self:
        outputs: list[tuple[int, float, float]] = []
        for index, column in enumerate(matrix.T):
            edges = [-np.inf, *quantile_edges(column[~np.isnan(column)].astype(np.float64), bins), np.inf]
            spans = [*pairwise(edges), *[(np.nan, np.nan)] * bool(np.isnan(column).any())]
            outputs += [(index, *span) for span in spans[len(spans) == 2 :]]  # of two, the second says it all
        sources, lows, highs = np.transpose(outputs)
        plain = cls(sources.astype(np.int64), lows, highs, np.zeros(len(outputs)), np.ones(len(outputs)))
        means = np.sum([np.nansum(plain.apply(matrix[rows]), axis=0) for rows in row_blocks(matrix)], axis=0) / len(
            matrix
        )
        return replace(plain, means=means, deviations=np.where(means % 1, np.sqrt(means * (1 - means)), 1))

    def apply(self, matrix: Floats) -> Floats:
        """A missing cell in a column that had none in training is missing in each of its indicators."""
        result, for_missing = np.empty((len(matrix), len(self.sources)), matrix.dtype), np.isnan(self.lows)
        knows_missing = np.isin(self.sources, self.sources[for_missing])
        for rows in row_blocks(result):
            cells = matrix[rows].take(self.sources, axis=1)
            inside = np.where(for_missing, np.isnan(cells), (cells > self.lows) & (cells <= self.highs))
            result[rows] = np.where(np.isnan(cells) & ~knows_missing, np.nan, (inside - self.means) / self.deviations)
        return result

    def names(self, inputs: Sequence[str]) -> list[str]:
        firsts, counts = np.searchsorted(self.sources, self.sources), np.bincount(self.sources)[self.sources]
        return [
            inputs[source] + ("#missing" if np.isnan(low) else f"#{output - first + 1}" if count > 1 else "")
            for output, (source, low, first, count) in enumerate(
                zip(self.sources, self.lows, firsts, counts, strict=True)
            )
        ]
