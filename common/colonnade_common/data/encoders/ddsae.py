"""The deep denoising sparse autoencoder: its pretraining, and its dense form."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.data.encoders.adam import Adam
from colonnade_common.data.encoders.encoder import EncoderNetwork
from colonnade_common.data.encoders.layers import seeded
from colonnade_common.data.signals import Rows, batches, lead_moments
from colonnade_common.errors import ConfigError
from colonnade_common.interruption import stop_if_abandoned

DENSE_LAYERS = (256, 128)
_SETTLING = 0.4  # the last share of pretraining, over which the step size falls to zero
_MAX_GRADIENT_NORM = 0.3  # otherwise the rare record with a huge artefact undoes many steps


def sparsity_penalty(activations: Tensor, target: float) -> Tensor:
    """Return the mean over units of KL(Bernoulli(`target`) ‖ Bernoulli(the unit's mean activation))."""
    means = activations.clamp(1e-6, 1 - 1e-6)
    return (target * (target / means).log() + (1 - target) * ((1 - target) / (1 - means)).log()).mean()


class Ddsae(EncoderNetwork):
    """An encoder with a sigmoid code, and a decoder that only pretraining uses."""

    encoder: nn.Sequential  # standardised input to the code's logits, batch × units (× time steps)
    decoder: nn.Sequential

    def __init__(self, settings: DdsaeSettings, shape: tuple[int, ...], width: int) -> None:
        super().__init__(shape, width)
        self.settings = settings

    def trainable(self) -> list[nn.Parameter]:
        return [parameter for name, parameter in self.named_parameters() if not name.startswith("decoder.")]

    def encode(self, scaled: Tensor) -> Tensor:
        """Return the code's activations, between 0 and 1."""
        # The offset starts every unit near the target, which spares the first epochs from finding it.
        target = self.settings.sparsity
        return torch.sigmoid(self.encoder(scaled) + math.log(target / (1 - target)))

    def spread(self, code: Tensor) -> Tensor:
        """Centre and scale a code by its target: the next layer learns slowly from inputs that are all near zero."""
        target = self.settings.sparsity
        return (code - target) / math.sqrt(target * (1 - target))

    def decode(self, code: Tensor, like: Tensor) -> Tensor:
        """Return the standardised input that `code` stands for, in the shape of `like`."""
        raise NotImplementedError

    def excerpt(self, batch: Tensor) -> Tensor:
        """Return the part of each row that one training step sees."""
        return batch

    def pretrain(
        self, train: Rows, held_out: Rows, *, seed: int, device: str, on_epoch: Callable[[int, int], None]
    ) -> dict[str, float]:
        super().pretrain(train, held_out, seed=seed, device=device, on_epoch=on_epoch)
        was_training = self.training
        self.to(device).train()
        with seeded(seed, device), torch.enable_grad():
            self._learn_to_reconstruct(train, np.random.default_rng(seed), device, on_epoch)
        figures = self.eval()._measure(held_out, device) if len(held_out) else {}
        self.train(was_training)
        return figures

    def _learn_to_reconstruct(
        self, train: Rows, random: np.random.Generator, device: str, on_epoch: Callable[[int, int], None]
    ) -> None:
        settings = self.settings
        parameters = [*self.encoder.parameters(), *self.decoder.parameters()]
        optimiser = Adam(parameters, learning_rate=settings.learning_rate)
        for epoch in range(settings.epochs):
            order = random.permutation(len(train))
            for start in range(0, len(order), settings.batch_size):
                stop_if_abandoned()
                left = 1 - (epoch + start / len(order)) / settings.epochs
                optimiser.learning_rate = settings.learning_rate * min(1, left / _SETTLING)
                batch = torch.as_tensor(train[order[start : start + settings.batch_size]], dtype=torch.float32)
                clean = self.scaled(self.excerpt(batch).to(device))
                code = self.encode(clean + settings.noise * torch.randn_like(clean))
                penalty = sparsity_penalty(code.transpose(0, 1).flatten(1).mean(dim=1), settings.sparsity)
                loss = nn.functional.mse_loss(self.decode(code, clean), clean) + settings.sparsity_weight * penalty
                if not loss.isfinite():
                    message = "saw its encoder's pretraining diverge. Lower `learning_rate` in its encoder."
                    raise ConfigError(f"This client {message}", public=message)
                optimiser.step(_clipped(torch.autograd.grad(loss, parameters)))
            on_epoch(epoch + 1, settings.epochs)

    @torch.no_grad()
    def _measure(self, rows: Rows, device: str) -> dict[str, float]:
        """Information loss is the squared error of reconstruction over the variance, both in standardised units."""
        error = activation = 0.0
        for batch in batches(rows):
            clean = self.scaled(torch.as_tensor(batch, dtype=torch.float32, device=device))
            code = self.encode(clean)
            share = len(batch) / len(rows)
            error += share * nn.functional.mse_loss(self.decode(code, clean), clean).item()
            activation += share * code.mean().item()
        _, variances = lead_moments(batches(rows))
        if self.scaler is not None:
            variances = variances / self.scaler.deviations[:, 0].cpu().numpy() ** 2
        if not variances.any():  # a single row of columns
            return {"mean_activation": activation}
        return {"information_loss": error / float(variances.mean()), "mean_activation": activation}


class DenseDdsae(Ddsae):
    """Fully connected layers and a mirrored decoder. The cut is the code."""

    def __init__(self, settings: DdsaeSettings, shape: tuple[int, ...]) -> None:
        inputs = math.prod(shape)
        super().__init__(settings, shape, settings.code or min(64, inputs))
        widths = [inputs, *(settings.layers or DENSE_LAYERS), self.width]
        self.encoder = nn.Sequential(nn.Flatten(), *_dense_layers(widths, settings.dropout))
        self.decoder = nn.Sequential(*_dense_layers(widths[::-1], dropout=0))

    def decode(self, code: Tensor, like: Tensor) -> Tensor:
        flat: Tensor = self.decoder(self.spread(code))
        return flat.view_as(like)

    def forward(self, batch: Tensor) -> Tensor:
        return self.spread(self.encode(self.scaled(batch)))


def _clipped(gradients: Sequence[Tensor]) -> Sequence[Tensor]:
    scale = (_MAX_GRADIENT_NORM / nn.utils.get_total_norm(gradients)).clamp(max=1)
    return [gradient * scale for gradient in gradients]


def _dense_layers(widths: Sequence[int], dropout: float) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths[:-1]):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
    return [*layers, nn.Linear(widths[-2], widths[-1])]
