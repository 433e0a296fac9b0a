"""The server's attack on a client's bins. A histogram is a set of linear equations in each row's one-hot bin."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from colonnade_common.arrays import Floats, Indices, Mask


class Equations:
    """Weighted sums over the rows. `weights` is equations × rows: a node's gradients or hessians, 0 outside it."""

    def __init__(self, weights: Floats) -> None:
        self._weights = weights / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-300)
        self._tall = len(weights) > weights.shape[1]
        gram = self._weights.T @ self._weights if self._tall else self._weights @ self._weights.T
        gram[np.diag_indices_from(gram)] += 1e-10
        self._factor = cho_factor(gram, overwrite_a=True)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(self._weights @ values)

    def nearest(self, start: Floats, sums: Floats) -> Floats:
        """Return the values (rows × bins) nearest to `start` that have these `sums`."""
        missing = sums - self.sums(start)
        if self._tall:
            return np.asarray(start + cho_solve(self._factor, self._weights.T @ missing))
        return np.asarray(start + self._weights.T @ cho_solve(self._factor, missing))


def histogram_attack(equations: Equations, sums: Floats, allowed: Mask, frequencies: Floats) -> Indices:
    """Return the likeliest bin of each row in one column.

    `sums` are its histograms, and `allowed` (rows × bins) is what the sides of the chosen splits leave open.
    """
    prior = allowed * (frequencies + 1e-12)
    estimate = equations.nearest(prior / prior.sum(axis=1, keepdims=True), sums)
    guesses: Indices = np.where(allowed, estimate, -np.inf).argmax(axis=1)
    return guesses


def response_attack(responses: Indices, frequencies: Floats, *, epsilon: float) -> Indices:
    """Return the likeliest bin behind each randomised response: itself, or the commonest."""
    believed = frequencies[responses] * np.exp(epsilon) >= frequencies.max()
    return np.where(believed, responses, frequencies.argmax())
