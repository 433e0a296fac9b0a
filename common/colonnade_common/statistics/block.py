"""One party's block of a linear model: its coefficients, and its part of the L-BFGS history.

L-BFGS only ever combines the current gradient with past steps and past changes of gradient. So the server can steer
it from inner products alone, while each party keeps the vectors (Chen, Wang and Zhou's vector-free L-BFGS, 2014).
"""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.statistics.columns import Scaled, Scaling, row_blocks
from colonnade_common.storage.state import State

# Every party numbers its vectors alike: these two, then a ring of (step, change of gradient) pairs.
POINT, GRADIENT = 0, 1

_HISTORY_CELLS = 1 << 25  # 256 MiB
_LEAST_MEMORY, _MOST_MEMORY = 5, 30
_MAX_WHITENED_COLUMNS = 2000  # beyond this the eigenvectors cost more than the iterations that they save
_NULL_EIGENVALUE = 1e-12


def fractional_bits(rows: int) -> int:
    """Return the most that leave room for a product of two columns of length √rows."""
    return (62 - (rows - 1).bit_length()) // 2


def affordable_memory(cells: int) -> int:
    """Return how many past steps to keep, when each vector has this many cells."""
    return min(max(_HISTORY_CELLS // (2 * cells), _LEAST_MEMORY), _MOST_MEMORY)


def vector_count(memory: int) -> int:
    return 2 + 2 * memory


def pair_slots(iteration: int, vectors: int) -> tuple[int, int]:
    """Return where an iteration's step and its change of gradient are kept."""
    step = 2 + 2 * iteration % (vectors - 2)
    return step, step + 1


def advance(vectors: Floats, iteration: int, step: Floats, gradient: Floats) -> list[int]:
    """Record that `step` led to `gradient`, and return the slots that changed."""
    step_slot, change_slot = pair_slots(iteration, len(vectors))
    vectors[step_slot], vectors[change_slot] = step, gradient - vectors[GRADIENT]
    vectors[POINT] += step
    vectors[GRADIENT] = gradient
    return [POINT, GRADIENT, step_slot, change_slot]


@dataclass(frozen=True)
class Predictor:
    """A party's additive part of the margins. It averages 0 over the training rows."""

    mean: Floats
    coefficients: Floats  # columns × outputs

    def scores(self, features: Floats) -> Floats:
        result = np.empty((len(features), self.coefficients.shape[1]))
        for rows in row_blocks(features):
            np.matmul(features[rows], self.coefficients, out=result[rows])
        result -= self.mean @ self.coefficients
        return result

    def state(self) -> State:
        return {"mean": self.mean, "coefficients": self.coefficients}

    @classmethod
    def from_state(cls, state: State) -> "Predictor":
        return cls(state["mean"], state["coefficients"])


@dataclass
class Block:
    """Works in coordinates `a` in which the block's own Hessian is about the identity.

    The coefficients of the standardised columns are `basis @ a`, and their penalty is `½ Σ penalty × a²`.
    """

    scaling: Scaling
    basis: Floats  # columns × coordinates, or just a diagonal
    penalty: Floats
    vectors: Floats  # slots × coordinates × outputs
    iteration: int = 0

    @classmethod
    def start(
        cls, features: Floats, *, outputs: int, l2: float, curvature: float, memory: int, whiten: bool
    ) -> "Block":
        """`curvature` is a guess at the loss's second derivative. It changes the path, never the optimum."""
        scaling, (rows, columns) = Scaling.fit(features), features.shape
        if whiten and 0 < columns <= _MAX_WHITENED_COLUMNS:
            blocks = (Scaled(features, scaling)[part] for part in row_blocks(features))
            spread, directions = np.linalg.eigh(sum(block.T @ block for block in blocks))
            real = spread > _NULL_EIGENVALUE * max(spread[-1], rows)
            hessian = curvature * spread[real] + l2
            # Laid out as a checkpoint would return it, so that a resumed job rounds alike.
            basis = np.ascontiguousarray(directions[:, real] / np.sqrt(hessian))
        else:
            hessian = np.full(columns, curvature * rows + l2)
            basis = 1 / np.sqrt(hessian)
        return cls(scaling, basis, l2 / hessian, np.zeros((vector_count(memory), len(hessian), outputs)))

    @classmethod
    def intercept(cls, *, rows: int, outputs: int, curvature: float, memory: int) -> "Block":
        """Return the block of a column of ones, which is neither centred nor penalised."""
        basis = np.full(1, (curvature * rows) ** -0.5)
        return cls(Scaling(np.zeros(1), np.ones(1)), basis, np.zeros(1), np.zeros((vector_count(memory), 1, outputs)))

    def update(self, weights: Floats, loss_gradient: Floats) -> Floats:
        """Take the step `weights · vectors`. `loss_gradient` is standardised columnsᵀ × the residuals after it.

        Return the inner products of the four changed vectors with all vectors, plain and under the penalty.
        """
        step = np.tensordot(weights, self.vectors, 1)
        gradient = _times(self.basis.T, loss_gradient) + self.penalty[:, None] * (self.vectors[POINT] + step)
        changed = self.vectors[advance(self.vectors, self.iteration, step, gradient)]
        self.iteration += 1
        return np.tensordot(np.stack([changed, changed * self.penalty[:, None]]), self.vectors, ((2, 3), (1, 2)))

    def standardised(self, slot: int = POINT) -> Floats:
        """Return one of the vectors as coefficients of the standardised columns."""
        return _times(self.basis, self.vectors[slot]) * (self.scaling.factor > 0)[:, None]

    def named_coefficients(self, names: list[str]) -> dict[str, float | list[float]]:
        """Return each standardised column's coefficient, or a list of them if there are several outputs."""
        rows = self.standardised().tolist()
        return {name: row[0] if len(row) == 1 else row for name, row in zip(names, rows, strict=True)}

    def predictor(self, slot: int = POINT) -> Predictor:
        return Predictor(self.scaling.mean, self.standardised(slot) * self.scaling.factor[:, None])

    def state(self) -> State:
        return {
            "mean": self.scaling.mean,
            "factor": self.scaling.factor,
            "basis": self.basis,
            "penalty": self.penalty,
            "vectors": self.vectors,
            "iteration": self.iteration,
        }

    @classmethod
    def from_state(cls, state: State) -> "Block":
        scaling = Scaling(state["mean"], state["factor"])
        return cls(scaling, state["basis"], state["penalty"], state["vectors"].copy(), state["iteration"])


def _times(matrix: Floats, other: Floats) -> Floats:
    return matrix @ other if matrix.ndim == 2 else matrix[:, None] * other
