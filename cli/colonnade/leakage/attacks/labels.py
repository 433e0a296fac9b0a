"""A client's attacks on the labels. Each returns an AUC, averaged over the classes and never below chance.

`truth` is rows × classes. An attack reads it only at its few known rows, and to be scored.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from colonnade_common.arrays import Floats, Indices, Mask

CHANCE = 0.5
KNOWN_LABELS = 40
_DRAWS = 20  # of the known rows, since one draw is mostly luck
_PENALTIES = np.logspace(-1, 4, 6)
_TINY = 1e-30


@dataclass(frozen=True)
class GradientLeak:
    norm: float = CHANCE
    direction: float = CHANCE


def class_aucs(scores: Floats, truth: Mask) -> Floats:
    """Return each class's AUC against the rest. `scores` has a column for each class, or one for all."""
    positives = truth.sum(axis=0)
    pairs = positives * (len(truth) - positives)
    wins = (rankdata(scores, axis=0) * truth).sum(axis=0) - positives * (positives + 1) / 2
    aucs: Floats = np.divide(wins, pairs, out=np.full(len(pairs), CHANCE), where=pairs > 0)
    return aucs


def ranking_attack(score: Floats, truth: Mask) -> float:
    """Rank the rows by one number. The attacker is taken to know which end is which."""
    aucs = class_aucs(score[:, None], truth)
    return float(np.maximum(aucs, 1 - aucs).mean())


def few_labels_attack(evidence: Floats, truth: Mask) -> float:
    """Fit ridge regression from `evidence` (rows × anything) to a few known labels, and score the other rows."""
    if not evidence.shape[1] or len(truth) < 4:
        return CHANCE
    inputs, random = StandardScaler().fit_transform(evidence), np.random.default_rng(0)
    aucs = []
    for _ in range(_DRAWS):
        known = _known_rows(truth, random)
        guesses = RidgeCV(_PENALTIES).fit(inputs[known], truth[known].astype(np.float64)).predict(inputs)
        aucs.append(class_aucs(np.delete(guesses.reshape(truth.shape), known, 0), np.delete(truth, known, 0)).mean())
    return max(float(np.mean(aucs)), CHANCE)


def gradient_attacks(epochs: Iterable[Floats], truth: Mask) -> GradientLeak:
    """Attack the gradients of every epoch (each rows × width). Summing over epochs averages noise away."""
    lengths, whitened_lengths = np.zeros(len(truth)), np.zeros(len(truth))
    first: Floats | None = None
    plain, unit = _Directions(), _Directions()
    for epoch in epochs:
        gradients = epoch.astype(np.float64)
        gradients /= np.sqrt(np.mean(gradients**2)) + _TINY
        length = np.linalg.norm(gradients, axis=1)
        variances, axes = plain.add(gradients)
        unit.add(gradients / (length[:, None] + _TINY))
        lengths += length
        # Noise that spares some directions hides nothing in those, however short they are.
        whitened_lengths += (gradients @ axes) ** 2 @ (1 / (variances.clip(0) + 1e-6 * variances[-1] + _TINY))
        first = gradients if first is None else first
    if first is None:
        return GradientLeak()
    return GradientLeak(
        norm=max(ranking_attack(score, truth) for score in (lengths, whitened_lengths)),
        direction=max(
            *(ranking_attack(sums.along_axis, truth) for sums in (plain, unit)),
            *(few_labels_attack(evidence, truth) for evidence in (first, plain.total, unit.total)),
        ),
    )


def favoured_columns(columns: Floats, figures: Sequence[Floats]) -> Floats:
    """Return evidence from what a client was told about each of its `columns`: coefficients, gains or marks."""
    centred, evidence = columns - columns.mean(axis=0), [np.empty((len(columns), 0))]
    if not figures:
        return evidence[0]
    standard = centred / (centred.std(axis=0) + _TINY)
    axes, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    axes, sizes = axes[:, sizes > 1e-6 * sizes[0]], sizes[sizes > 1e-6 * sizes[0]]
    for figure in (values.reshape(len(values), -1) for values in figures):
        if (figure < 0).any():
            # Coefficients give margins. At the optimum they are also the columns' covariances with the residuals,
            # which can be solved for those when the columns outnumber the rows.
            evidence += [standard @ figure, np.linalg.lstsq(standard.T, figure)[0]]
        elif figure.any():
            # The direction in which the favoured columns vary more than all of them do.
            favoured = (axes / sizes).T @ (standard * np.sqrt(figure.sum(axis=1)))
            evidence.append(axes @ (sizes * np.linalg.svd(favoured, full_matrices=False)[0][:, 0])[:, None])
    return np.hstack(evidence)


class _Directions:
    """Sums each row's gradients, whole and along each epoch's main axis, on which the classes lie opposite."""

    def __init__(self) -> None:
        self.total: Floats = np.zeros(())
        self.along_axis: Floats = np.zeros(())
        self._axis: Floats | None = None

    def add(self, gradients: Floats) -> tuple[Floats, Floats]:
        variances, axes = np.linalg.eigh(gradients.T @ gradients / len(gradients))
        axis = axes[:, -1]
        self._axis = -axis if self._axis is not None and axis @ self._axis < 0 else axis
        self.total = self.total + gradients
        self.along_axis = self.along_axis + gradients @ self._axis
        return variances, axes


def _known_rows(truth: Mask, random: np.random.Generator) -> Indices:
    """Draw the known rows from each class in turn, so that a rare class is among them."""
    order = random.permutation(len(truth))
    groups = np.hstack([truth, ~truth.any(axis=1, keepdims=True)])[order]
    turns = np.where(groups, groups.cumsum(axis=0), len(truth)).min(axis=1)
    return order[np.argsort(turns, kind="stable")[: min(KNOWN_LABELS, len(truth) // 2)]]
