"""Randomised response over k choices: the true one is e^ε times as likely as any other."""

import math

import numpy as np

from colonnade_common.arrays import Floats, Indices
from colonnade_common.privacy.randomness import uniform


def keep_probability(choices: int | Indices, *, epsilon: float) -> Floats:
    """Return the chance that a value is reported as it is."""
    return 1 / (1 + (np.asarray(choices, np.float64) - 1) * math.exp(-epsilon))


def randomised_response(values: Indices, choices: int | Indices, *, epsilon: float) -> Indices:
    """Return `values`, each ε-differentially private on its own, in their shape and type.

    A value lies in 0 … `choices` − 1. `choices` broadcasts, so rows × columns may have one count for each column.
    """
    return respond(values, choices, uniform(values.shape), epsilon=epsilon)


def respond(values: Indices, choices: int | Indices, draws: Floats, *, epsilon: float) -> Indices:
    """Return the responses that secret uniform `draws`, one for each value, decide."""
    counts = np.asarray(choices, np.int64)
    if not epsilon > 0:
        raise ValueError("ε must be positive.")
    if ((values < 0) | (values >= counts)).any():
        raise ValueError("A value lies outside its choices.")
    # Each of the k − 1 other choices takes an equal stretch at the start of the unit interval.
    stretch = np.floor(draws * (math.exp(epsilon) + counts - 1)).astype(np.int64)
    shift = np.where(stretch < counts - 1, stretch + 1, 0)
    responses: Indices = ((values + shift) % counts).astype(values.dtype)
    return responses


def debias(indicators: Floats, choices: int, *, epsilon: float) -> Floats:
    """Turn 0/1 indicators of responses into numbers whose expectation is the indicator of the true value."""
    other = keep_probability(choices, epsilon=epsilon) * math.exp(-epsilon)
    return (indicators - other) / (other * math.expm1(epsilon))
