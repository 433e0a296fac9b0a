"""Steps that replace columns by combinations of them. A missing cell counts as its column's mean."""

from dataclasses import dataclass

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.config.steps import AutoencoderSettings, PcaSettings
from colonnade_common.data.steps.blocks import centred, column_means, row_blocks
from colonnade_common.data.steps.filters import shortest_prefix
from colonnade_common.extras import require_extra

_DEFAULT_VARIANCE = 0.9


@dataclass(frozen=True)
class Projection:
    """`(x − means) @ weights`; with `biases`, the tanh of that plus the biases."""

    means: Floats
    weights: Floats  # inputs × outputs
    biases: Floats | None = None

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])

    def apply(self, matrix: Floats) -> Floats:
        result = np.empty((len(matrix), self.width), matrix.dtype)
        for rows in row_blocks(matrix):
            mixed = centred(matrix[rows], self.means) @ self.weights
            result[rows] = mixed if self.biases is None else np.tanh(mixed + self.biases)
        return result


def fit_projection(settings: PcaSettings | AutoencoderSettings, matrix: Floats, *, seed: int) -> Projection:
    if isinstance(settings, PcaSettings):
        return fit_pca(settings, matrix)
    require_extra("torch", "the autoencoder step")
    from colonnade_common.data.steps.autoencoder import fit_autoencoder

    return fit_autoencoder(settings, matrix, seed=seed)


def fit_pca(settings: PcaSettings, matrix: Floats) -> Projection:
    means = column_means(matrix)
    variances, axes = _principal_axes(matrix, means)
    # Beyond the rank an axis is rounding error, and differs from machine to machine.
    rank = max(1, int((variances > 1e-12 * variances[0]).sum()))
    wanted = settings.components or shortest_prefix(variances[:rank], settings.variance or _DEFAULT_VARIANCE)
    axes = axes[:, : min(wanted, rank)]
    largest_loadings = axes[np.abs(axes).round(9).argmax(axis=0), np.arange(axes.shape[1])]
    return Projection(means, np.ascontiguousarray(axes * np.sign(largest_loadings)))


def _principal_axes(matrix: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Return the sum of squares along each axis, largest first, and the axes as columns."""
    rows, columns = matrix.shape
    if rows < columns:
        axes, singular_values, _ = np.linalg.svd(centred(matrix, means).T, full_matrices=False)
        return singular_values**2, axes
    scatter = np.zeros((columns, columns))
    for block in row_blocks(matrix):
        values = centred(matrix[block], means)
        scatter += values.T @ values
    variances, axes = np.linalg.eigh(scatter)
    return variances[::-1], axes[:, ::-1]
