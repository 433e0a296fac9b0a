"""The server's attacks on a client's bins. Arrays are rows × columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from colonnade.leakage.attacks.columns import KNOWN_SHARE
from colonnade_common.arrays import Floats, Indices
from colonnade_common.privacy.response import debias


@dataclass(frozen=True)
class BinLeak:
    """Shares of the cells."""

    recovered: float
    baseline: float  # by guessing each column's commonest bin


def bin_leak(guesses: Sequence[Indices], exact: Indices) -> BinLeak:
    commonest = float(np.mean([np.bincount(column).max() for column in exact.T]) / len(exact))
    return BinLeak(max([commonest, *(float(np.mean(form == exact)) for form in guesses)]), commonest)


def response_attack(responses: Indices, counts: Indices, *, epsilon: float) -> Indices:
    """Return the likeliest bin behind each randomised response: itself, or its column's commonest."""
    guesses = []
    for column, count in zip(responses.T, counts.tolist(), strict=True):
        frequencies = debias(np.bincount(column, minlength=count) / len(column), count, epsilon=epsilon)
        believed = frequencies[column] * np.exp(epsilon) >= frequencies.max()
        guesses.append(np.where(believed, column, frequencies.argmax()))
    return np.column_stack(guesses)


def learnt_bins(evidence: Floats, exact: Indices) -> Indices:
    """Learn each column's bins from `evidence` on the few rows that the server knows, and guess them for all."""
    known, tree = max(round(KNOWN_SHARE * len(exact)), 2), DecisionTreeClassifier(max_depth=8, random_state=0)
    return np.column_stack([tree.fit(evidence[:known], column[:known]).predict(evidence) for column in exact.T])
