"""The DDSAE's form for signals.

The code keeps a time axis, which reconstruction needs. A diagnosis does not depend on when a beat falls, so further
layers summarise the code over time, and only that summary crosses the cut. No layer uses batch statistics: a row's
output never depends on the rest of its batch, nor on which member of a relay group trained last.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.data.encoders.ddsae import Ddsae


class ConvolutionalDdsae(Ddsae):
    def __init__(self, settings: DdsaeSettings, shape: tuple[int, ...]) -> None:
        super().__init__(settings, shape, settings.cut or 64)
        channels = [shape[0], *(settings.layers or [32, 48, 64])]
        units, widest = settings.code or 4, channels[-1]
        self.encoder = nn.Sequential(*_halving(channels), nn.Conv1d(widest, units, 3, padding=1))
        self.decoder = nn.Sequential(nn.Conv1d(units, widest, 3, padding=1), *_doubling(channels[::-1]))
        self.summary = nn.Sequential(*_halving([units, widest, widest]))
        self._samples_per_step: int = 2 ** (len(channels) + 1)  # of the summary
        self.cut = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(2 * widest, self.width))

    def excerpt(self, batch: Tensor) -> Tensor:
        """Return a random stretch of each signal, which is cheaper than the whole and harder to memorise."""
        window = self.settings.window
        if window is None or window >= batch.shape[2]:
            return batch
        stretches = batch.unfold(2, window, 1)  # a view: batch × leads × starts × window
        return stretches[torch.arange(len(batch)), :, torch.randint(stretches.shape[2], (len(batch),))]

    def decode(self, code: Tensor, like: Tensor) -> Tensor:
        signals: Tensor = self.decoder(self.spread(code))
        return signals[:, :, : like.shape[2]]  # halving rounds odd lengths up

    def hidden(self, batch: Tensor) -> Iterator[Tensor]:
        """Yield the activations before the code, of signals whose level is taken away."""
        values = self.scaled(batch)
        values = values - values.median(dim=2, keepdim=True).values
        for layer in list(self.encoder)[:-1]:
            values = layer(values)
            if isinstance(layer, nn.ReLU):
                yield values

    def forward(self, batch: Tensor) -> Tensor:
        signals = self.scaled(self.excerpt(batch) if self.training else batch)
        if self.training and self.settings.jitter:
            signals = signals + self.settings.jitter * torch.randn_like(signals[:, :, :1])
        features = self.summary(self.spread(self.encode(signals)))
        # Peaks grow with length, so a whole signal gets the mean peak of its stretches, each as long as in training.
        samples = min(signals.shape[2], self.settings.window or signals.shape[2])
        peaks = features.unfold(2, math.ceil(samples / self._samples_per_step), 1).amax(dim=3).mean(dim=2)
        pooled: Tensor = self.cut(torch.cat([features.mean(dim=2), peaks], dim=1))
        return pooled


def _halving(channels: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        convolution = nn.Conv1d(inputs, outputs, 5, stride=2, padding=2)
        nn.init.kaiming_normal_(convolution.weight)  # torch's default shrinks the signal at each layer
        layers += [convolution, nn.ReLU()]
    return layers


def _doubling(channels: Sequence[int]) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(channels):
        layers += [nn.ReLU(), nn.ConvTranspose1d(inputs, outputs, 4, stride=2, padding=1)]
    return layers
