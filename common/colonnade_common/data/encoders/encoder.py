"""What every encoder offers, and the plain one."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from colonnade_common.data.encoders.layers import mlp
from colonnade_common.data.signals import Rows, batches, lead_moments


class LeadScaler(nn.Module):
    """Standardises each lead of a signal. Columns need none: they arrive standardised."""

    means: Tensor
    deviations: Tensor
    fitted: Tensor

    def __init__(self, leads: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(leads, 1))
        self.register_buffer("deviations", torch.ones(leads, 1))
        self.register_buffer("fitted", torch.zeros(1, dtype=torch.bool))

    def fit_once(self, train: Rows) -> None:
        """Later members of a relay group keep the first one's scale, for which the weights were trained."""
        if len(train) and not self.fitted:
            means, variances = map(torch.from_numpy, lead_moments(batches(train)))
            self.means[:, 0] = means
            self.deviations[:, 0] = torch.where(variances > 0, variances.sqrt(), 1)
            self.fitted.fill_(True)

    def forward(self, signals: Tensor) -> Tensor:
        return (signals - self.means) / self.deviations


class EncoderNetwork(nn.Module):
    """A client's part of the split network: batch × columns, or batch × leads × samples, to batch × `width`."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.width = width
        self.scaler = LeadScaler(shape[0]) if len(shape) == 2 else None

    def trainable(self) -> list[nn.Parameter]:
        """Return the parameters that split training updates."""
        return list(self.parameters())

    def pretrain(
        self, train: Rows, held_out: Rows, *, seed: int, device: str, on_epoch: Callable[[int, int], None]
    ) -> dict[str, float]:
        """Learn what needs no labels from `train`, and return figures measured on `held_out`.

        `on_epoch` gets the number of epochs done and the number in all.
        """
        if self.scaler is not None:
            self.scaler.fit_once(train)
        return {}

    def scaled(self, batch: Tensor) -> Tensor:
        return batch if self.scaler is None else self.scaler.forward(batch)


class MlpEncoder(EncoderNetwork):
    """Fully connected layers. The last has no ReLU, because a narrow cut behind one can be zero for every row."""

    def __init__(self, shape: tuple[int, ...], layers: Sequence[int], *, seed: int) -> None:
        super().__init__(shape, layers[-1])
        inputs = math.prod(shape)
        if len(layers) > 1:
            self.layers = mlp(inputs, layers[:-1], seed=seed, outputs=self.width)
        else:
            # A lone linear layer would send mere combinations of the columns, so it keeps its ReLU. With no bias,
            # each unit starts active on about half of the centred rows.
            self.layers = mlp(inputs, layers, seed=seed)
            nn.init.zeros_(self.layers.get_parameter("0.bias"))

    def forward(self, batch: Tensor) -> Tensor:
        codes: Tensor = self.layers(self.scaled(batch).flatten(1))
        return codes
