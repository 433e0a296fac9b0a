"""Training for the `autoencoder` step: a tanh encoder layer, a linear decoder layer and squared error."""

import math

import numpy as np
import torch
from torch import nn

from colonnade_common.arrays import Floats
from colonnade_common.config.steps import MAX_COMPONENTS, AutoencoderSettings, PcaSettings
from colonnade_common.data.encoders.adam import Adam
from colonnade_common.data.encoders.layers import seeded
from colonnade_common.data.steps.blocks import centred, column_means, row_blocks
from colonnade_common.data.steps.projections import Projection, fit_pca
from colonnade_common.interruption import stop_if_abandoned


def fit_autoencoder(settings: AutoencoderSettings, matrix: Floats, *, seed: int) -> Projection:
    rows, columns = matrix.shape
    width = min(MAX_COMPONENTS, max(1, math.ceil(round(settings.ratio * columns, 9))))
    if rows >= columns:
        return _train(settings, matrix, width, seed)
    # The rows span fewer dimensions than there are columns. Squared error is the same in any orthonormal basis,
    # so training in a basis of that span solves the same problem with far fewer weights.
    basis = fit_pca(PcaSettings(variance=1), matrix)
    inner = _train(settings, basis.apply(matrix), width, seed)
    return Projection(basis.means, basis.weights @ inner.weights, inner.biases)


def _train(settings: AutoencoderSettings, matrix: Floats, width: int, seed: int) -> Projection:
    rows, columns = matrix.shape
    means = column_means(matrix)
    # Rows of unit length keep tanh out of saturation. One scale for all columns leaves their weight in the loss alone.
    squares = sum(float((centred(matrix[block], means) ** 2).sum()) for block in row_blocks(matrix))
    scale = math.sqrt(squares / rows) or 1.0
    with seeded(seed):
        encoder, decoder = nn.Linear(columns, width), nn.Linear(width, columns)
    # From random weights, it takes very long to choose between axes of nearly the same variance.
    axes = torch.from_numpy(fit_pca(PcaSettings(components=width), matrix).weights)
    with torch.no_grad():
        decoder.weight.zero_()
        encoder.weight[: axes.shape[1]], decoder.weight[:, : axes.shape[1]] = axes.T, axes
        encoder.bias.zero_()
        decoder.bias.zero_()
    parameters = [*encoder.parameters(), *decoder.parameters()]
    # Adam moves every weight at the same pace, so a unit's input moves in proportion to the number of its weights.
    first_rate = settings.learning_rate or min(0.01, 1 / max(columns, width))
    optimiser = Adam(parameters, learning_rate=first_rate)
    random = np.random.default_rng(seed)
    with torch.enable_grad():
        for step in range(settings.steps):
            stop_if_abandoned()
            chosen = random.choice(rows, min(rows, settings.batch_size), replace=False)
            batch = torch.from_numpy(centred(matrix[chosen], means) / scale).float()
            loss = nn.functional.mse_loss(decoder(encoder(batch).tanh()), batch)
            optimiser.learning_rate = first_rate * (1 - step / settings.steps)
            optimiser.step(torch.autograd.grad(loss, parameters))
    weights = np.ascontiguousarray(encoder.weight.detach().numpy().T, np.float64) / scale
    return Projection(means, weights, encoder.bias.detach().numpy().copy())
