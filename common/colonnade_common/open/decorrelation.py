"""A penalty on the distance correlation between an encoder's input and its output. Importing this loads torch."""

import torch
from torch import Tensor

# The cost is quadratic in the rows, so a larger batch is taken in parts.
_PART_ROWS = 256
_TINY = 1e-12


def distance_correlation(first: Tensor, second: Tensor) -> Tensor:
    """Return the sample distance correlation of two batches of the same rows. It is 0 if either is constant."""
    one, other = _centred_distances(first), _centred_distances(second)
    scale = (one.square().mean() * other.square().mean()).clamp_min(_TINY**2).sqrt()
    return ((one * other).mean() / scale).clamp_min(_TINY).sqrt()


def penalty_gradient(inputs: Tensor, embeddings: Tensor, *, weight: float) -> Tensor:
    """Return the gradient of `weight` × the distance correlation with respect to `embeddings`."""
    free = embeddings.detach().requires_grad_()
    count = -(-len(free) // _PART_ROWS)
    with torch.enable_grad():
        parts = map(distance_correlation, inputs.tensor_split(count), free.tensor_split(count))
        (gradient,) = torch.autograd.grad(torch.stack(list(parts)).mean() * weight, free)
    return gradient


def _centred_distances(batch: Tensor) -> Tensor:
    rows = batch.flatten(1)
    rows = rows - rows.mean(dim=0)  # cdist subtracts squared lengths, which loses precision far from the origin
    distances = torch.cdist(rows, rows)
    means = distances.mean(dim=0)
    return distances - means - means[:, None] + means.mean()
