"""The server's attack on a client's columns: learn them from what it received, on the few rows that it knows."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.extmath import randomized_svd

from colonnade_common.arrays import Floats

KNOWN_SHARE = 0.1
# These bound the time on a large table.
_MAX_KNOWN_ROWS = 10_000
_MAX_SCORED_ROWS = 20_000
_MAX_COMPONENTS = 128
_ROWS_TO_STOP_EARLY = 200


def reconstruction_attack(views: Sequence[Floats], targets: Floats) -> Floats:
    """Return the best R² for each column of `targets` over `views` (each rows × anything), and at least 0.

    `targets` are standardised, with NaN for a missing cell. Models are fitted on a tenth of the rows.
    """
    order = np.random.default_rng(0).permutation(len(targets))
    known = min(max(round(KNOWN_SHARE * len(targets)), 2), _MAX_KNOWN_ROWS)
    rows = order[: known + _MAX_SCORED_ROWS]
    best = np.zeros(targets.shape[1])
    if len(rows) < known + 2:
        return best
    answers, hidden = np.nan_to_num(targets[rows[:known]]), targets[rows[known:]]
    for view in views:
        for guesses in _guesses(StandardScaler().fit_transform(view[rows].astype(np.float64)), answers):
            best = np.maximum(best, r_squared(guesses.reshape(hidden.shape), hidden))
    return best


def r_squared(guesses: Floats, targets: Floats) -> Floats:
    """Return R² by column over the cells that are present. A constant column has nothing to find, and gets 0."""
    present = np.maximum((~np.isnan(targets)).sum(axis=0), 1)
    spread = np.nansum((targets - np.nansum(targets, axis=0) / present) ** 2, axis=0)
    errors = np.nansum((targets - guesses) ** 2, axis=0)
    scores: Floats = 1 - np.divide(errors, spread, out=np.ones(len(spread)), where=spread > 1e-9)
    return scores


def whitened(matrix: Floats, most: int) -> Floats:
    """Return up to `most` principal components at equal variance, so that shrinking a direction hides nothing."""
    if not matrix.shape[1]:
        return matrix
    components, sizes, _ = randomized_svd(matrix - matrix.mean(axis=0), min(most, *matrix.shape), random_state=0)
    kept: Floats = components[:, sizes > 1e-5 * sizes[0]] * np.sqrt(len(matrix))
    return kept


def _guesses(inputs: Floats, answers: Floats) -> Iterator[Floats]:
    """Yield several models' guesses for the rows of `inputs` after those that `answers` covers."""
    known, components = len(answers), whitened(inputs, _MAX_COMPONENTS)
    if not components.shape[1]:
        return
    outputs = answers.squeeze(axis=1) if answers.shape[1] == 1 else answers
    network = MLPRegressor(
        hidden_layer_sizes=(128, 64),
        learning_rate_init=0.005,
        max_iter=100,
        early_stopping=known >= _ROWS_TO_STOP_EARLY,
        random_state=0,
    )
    for model, features in (
        (RidgeCV(np.logspace(-4, 4, 9), alpha_per_target=True), components),
        (RidgeCV(np.logspace(-4, 4, 9), alpha_per_target=True), inputs),
        (network, components),
        (ExtraTreesRegressor(40, min_samples_leaf=3, max_features=0.5, random_state=0), inputs),
    ):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(features[:known], outputs)
        yield model.predict(features[known:])
    # One tree for each column finds a column that was sent almost as it is, such as its bins.
    tree = DecisionTreeRegressor(max_depth=6, min_samples_leaf=max(2, known // 400), random_state=0)
    yield np.column_stack([tree.fit(inputs[:known], column).predict(inputs[known:]) for column in answers.T])
