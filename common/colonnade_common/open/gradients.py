"""Gaussian noise shaped to hide labels in gradients, after Marvell (Li et al., ICLR 2022).

Marvell puts its noise on the axis between the classes' mean gradients, and tops up one class in the other directions.
A client that whitens its gradients sees which class was topped up. Here every row's noise has one covariance,
a multiple of the gradients' own second moment. That still lies mostly on Marvell's axis, covers every other direction
in proportion to what it carries, and suits any task.
"""

import numpy as np

from colonnade_common.arrays import Floats
from colonnade_common.privacy.randomness import normal

# One batch's own moment would show how many rows of a rare class it holds.
MEMORY_ROWS = 2048


class GradientNoise:
    """The noise for one client. `power` is what remains after it averages a row's gradients over all `epochs`."""

    def __init__(self, *, power: float, epochs: int) -> None:
        self._power = power * epochs
        self._moment: Floats = np.zeros(())
        self._rows = 0

    def perturb(self, gradients: Floats) -> Floats:
        """Return the `gradients` of a batch's mean loss (rows × width), with noise of mean zero."""
        rows = len(gradients)
        each = gradients.astype(np.float64) * rows  # as of each row's own loss, so that batches of any size compare
        self._rows = min(self._rows + rows, max(MEMORY_ROWS, rows))
        self._moment = self._moment * (1 - rows / self._rows) + each.T @ each / self._rows
        variances, axes = np.linalg.eigh(self._moment)
        noise = (normal(each.shape) * np.sqrt(self._power * np.maximum(variances, 0))) @ axes.T
        noisy: Floats = ((each + noise) / rows).astype(gradients.dtype)
        return noisy
