"""L-BFGS steered from inner products and scores. The vectors themselves stay with their parties (see `Block`)."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.job import Task
from colonnade_common.statistics.block import GRADIENT, POINT, advance, pair_slots, vector_count
from colonnade_common.storage.state import State
from colonnade_server.losses import probabilities

_LINE_STEPS = 40
_LINE_FLATNESS = 1e-3  # of the first slope
_MAX_MOVE = 30.0  # logits in one step; without a penalty, separable classes would have no end


@dataclass
class Search:
    """What the server knows of the parties' vectors, each joined end to end over the parties."""

    plain: Floats  # slots × slots: their inner products
    penalised: Floats  # the same under the penalty
    scores: Floats  # slots × rows × outputs: the margins that each gives, training rows first
    iteration: int = 0

    @classmethod
    def start(cls, margins: Floats, *, memory: int) -> "Search":
        slots = vector_count(memory)
        search = cls(np.zeros((slots, slots)), np.zeros((slots, slots)), np.zeros((slots, *margins.shape)))
        search.scores[POINT] = margins
        return search

    @property
    def margins(self) -> Floats:
        margins: Floats = self.scores[POINT]
        return margins

    def next_step(self, task: Task, labels: Floats) -> tuple[Floats, Floats]:
        """Return the next step as weights of the vectors, and its change to the margins."""
        direction = self._direction()
        used = 2 + 2 * self.iteration
        move = np.tensordot(direction[1:used], self.scores[1:used], 1)
        pull = direction @ self.penalised
        rows = len(labels)
        length = line_minimum(task, self.margins[:rows], move[:rows], labels, pull[POINT], float(pull @ direction))
        return length * direction, length * move

    def record(self, move: Floats, gradient_scores: Floats, products: Floats) -> None:
        """Take in the parties' answers to a step, summed. `products` is as `Block.update` returns it."""
        changed = advance(self.scores, self.iteration, move, gradient_scores)
        for matrix, rows in zip((self.plain, self.penalised), products, strict=True):
            matrix[changed], matrix[:, changed] = rows, rows.T
        self.iteration += 1

    def _direction(self) -> Floats:
        """The two-loop recursion, on weights in place of vectors."""
        inner, slots = self.plain, len(self.plain)
        ages = range(1, min(self.iteration, slots // 2 - 1) + 1)
        pairs = [pair_slots(self.iteration - age, slots) for age in ages]
        pairs = [(step, change) for step, change in pairs if inner[step, change] > 0]
        weights = np.zeros(slots)
        weights[GRADIENT] = -1
        shares = []
        for step, change in pairs:
            shares.append(inner[step] @ weights / inner[step, change])
            weights[change] -= shares[-1]
        if pairs:
            step, change = pairs[0]
            weights *= inner[step, change] / inner[change, change]
        for (step, change), share in zip(reversed(pairs), reversed(shares), strict=True):
            weights[step] += share - inner[change] @ weights / inner[step, change]
        return weights

    def state(self) -> State:
        return {"plain": self.plain, "penalised": self.penalised, "scores": self.scores, "iteration": self.iteration}

    @classmethod
    def from_state(cls, state: State) -> "Search":
        return cls(state["plain"].copy(), state["penalised"].copy(), state["scores"].copy(), state["iteration"])


def line_minimum(
    task: Task, margins: Floats, move: Floats, labels: Floats, penalty_slope: float, penalty_curvature: float
) -> float:
    """Return the `t ≥ 0` that minimises the penalised loss at `margins + t × move`, by bracketed Newton steps."""

    def derivatives(length: float) -> tuple[float, float]:
        fitted = probabilities(task, margins + length * move)
        slope = np.vdot(fitted - labels, move) + penalty_slope + length * penalty_curvature
        if task == "regression":
            return slope, np.vdot(move, move) + penalty_curvature
        weighted = fitted * move
        mean = weighted.sum(axis=1) if task == "multiclass" else weighted
        return slope, np.vdot(weighted, move) - np.vdot(mean, mean) + penalty_curvature

    first, curvature = derivatives(0.0)
    if not (first < 0 and move.any()):
        return 0.0
    if task == "regression":
        return -first / curvature
    low, high = 0.0, _MAX_MOVE / float(np.abs(move).max())
    length, slope = 0.0, first
    for _ in range(_LINE_STEPS):
        newton = length - slope / curvature if curvature > 0 else high
        length = newton if low < newton < high else (low + high) / 2
        slope, curvature = derivatives(length)
        if abs(slope) <= -first * _LINE_FLATNESS:
            break
        low, high = (length, high) if slope < 0 else (low, length)
    return length
