"""The scores of a binary task by class, and all that follows from them: metrics for rare outcomes, and thresholds."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from colonnade_common.arrays import Array, Floats, Mask
from colonnade_common.tasks.tally import Counts
from colonnade_common.tasks.thresholds import Rule, Sensitivity

_CALIBRATION_BINS, _OPERATING_POINTS = 10, 101


@dataclass(frozen=True)
class Histogram:
    """Bins in rising order. Each has a typical score, a highest one, and its rows of either class."""

    scores: Floats
    edges: Floats
    negatives: Array
    positives: Array

    @classmethod
    def of_rows(cls, truth: Mask, scores: Floats) -> Self:
        distinct, bins = np.unique(scores, return_inverse=True)
        return cls(distinct, distinct, np.bincount(bins, ~truth), np.bincount(bins, truth))

    @classmethod
    def of_counts(cls, counts: Counts) -> Self | None:
        """Return none if a class was too rare for the histogram to be opened."""
        if counts.by_threshold is None or not (used := counts.by_threshold[0].any(axis=0)).any():
            return None
        margins, half = counts.edges[used], (counts.edges[1] - counts.edges[0]) / 2
        middles, edges = 1 / (1 + np.exp([half - margins, -margins]))
        return cls(middles, edges, *counts.by_threshold[0][:, used])

    @classmethod
    def pooled(cls, parts: "list[Histogram]") -> Self:
        scores, edges, negatives, positives = np.hstack([list(vars(part).values()) for part in parts])
        edges, first, bins = np.unique(edges, return_index=True, return_inverse=True)
        return cls(scores[first], edges, np.bincount(bins, negatives), np.bincount(bins, positives))

    def rows(self) -> tuple[Floats, Floats]:
        """Return labels and scores, rows × 1, that have this histogram."""
        repeats = np.concatenate([self.negatives, self.positives]).astype(int)
        labels, scores = np.repeat([0.0, 1], len(self.scores)), np.tile(self.scores, 2)
        return labels.repeat(repeats)[:, None], scores.repeat(repeats)[:, None]

    def decided(self, threshold: float) -> tuple[float, float]:
        """Return how many rows score above `threshold`, and how many of those are positive."""
        above = self.edges > threshold
        return float((self.negatives + self.positives)[above].sum()), float(self.positives[above].sum())

    def metrics(self) -> dict[str, float | None]:
        negatives, positives, rows = self.negatives, self.positives, (self.negatives + self.positives).sum()
        false, true = (counts[::-1].cumsum()[::-1] for counts in (negatives, positives))
        both = bool(false[0] and true[0])
        errors = (bin["rows"] * abs(bin["observed"] - bin["predicted"]) for bin in self.calibration())
        return {
            "pr_auc": float(positives @ (true / (true + false)) / true[0]) if both else None,
            "ks": float(np.abs(true / true[0] - false / false[0]).max()) if both else None,
            "brier": float((negatives @ self.scores**2 + positives @ (1 - self.scores) ** 2) / rows),
            "calibration_error": float(sum(errors) / rows),
        }

    def curves(self) -> dict[str, Any]:
        """Return the entries of a summary from which the report draws its charts."""
        false, true = (counts[::-1].cumsum() for counts in (self.negatives, self.positives))
        points = []
        if false[-1] and true[-1]:
            # Evenly spaced along the ROC curve, so that a rare class keeps its detail.
            chosen = np.searchsorted(true / true[-1] + false / false[-1], np.linspace(0, 2, _OPERATING_POINTS))
            lower = np.append(0, self.edges[:-1])[::-1]
            points = [
                {
                    "threshold": float(lower[k]),
                    "sensitivity": float(true[k] / true[-1]),
                    "specificity": float(1 - false[k] / false[-1]),
                    "precision": float(true[k] / (true[k] + false[k])),
                }
                for k in np.unique(chosen)
            ]
        return {"calibration": self.calibration(), "operating_points": points}

    def calibration(self) -> list[dict[str, Any]]:
        """Return the mean score and the share of positive rows in each tenth of the scale that has rows."""
        tenths, rows = (
            np.searchsorted(np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1], self.scores),
            self.negatives + self.positives,
        )
        sums = np.transpose([np.bincount(tenths, values) for values in (rows, rows * self.scores, self.positives)])
        return [
            {"rows": int(size), "predicted": score / size, "observed": found / size}
            for size, score, found in sums.tolist()
            if size
        ]

    def choose(self, rule: Rule) -> float:
        """Return the threshold that `rule` asks for. Both classes must have rows."""
        # Entry k is for a threshold just under bin k.
        false, true = (counts[::-1].cumsum()[::-1] for counts in (self.negatives, self.positives))
        if isinstance(rule, Sensitivity):
            best = int(np.flatnonzero(true >= rule.sensitivity * true[0])[-1])
        else:
            best = int(
                (2 * true / (true + false + true[0]) if rule == "f1" else true / true[0] - false / false[0]).argmax()
            )
        return float(self.edges[best - 1] if best else self.scores[0] / 2)
