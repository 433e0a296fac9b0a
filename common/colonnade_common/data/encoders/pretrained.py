"""A DDSAE that stays as pretraining left it."""

import numpy as np
import torch

from colonnade_common.arrays import Floats
from colonnade_common.config.encoders import DdsaeSettings
from colonnade_common.data.encoders.build import build_encoder
from colonnade_common.data.encoders.convolutional import ConvolutionalDdsae
from colonnade_common.data.encoders.devices import checked_device
from colonnade_common.data.encoders.weights import load_weights, weights_of
from colonnade_common.data.kernels import pooled
from colonnade_common.data.signals import Rows
from colonnade_common.progress import Report
from colonnade_common.storage.state import State


class Pretrained:
    def __init__(
        self, settings: DdsaeSettings, shape: tuple[int, ...], *, weights: State | None, seed: int, device: str
    ) -> None:
        self._settings, self._device = settings, checked_device(device)
        self._network = build_encoder(settings, shape, seed=seed)
        if weights:
            load_weights(self._network, weights)
        self._network.to(device).eval()

    @property
    def pools(self) -> bool:
        return isinstance(self._network, ConvolutionalDdsae)

    def pretrain(self, train: Rows, held_out: Rows, *, seed: int, report: Report) -> dict[str, float]:
        return self._network.pretrain(
            train, held_out, seed=seed, device=self._device, on_epoch=lambda done, total: report(done, total, "")
        )

    @torch.no_grad()
    def features(self, batch: Floats) -> Floats:
        """The convolutional form's layers after the code learn only from labels, so its hidden layers are pooled."""
        inputs = torch.as_tensor(batch, dtype=torch.float32, device=self._device)
        if not isinstance(self._network, ConvolutionalDdsae):
            return np.asarray(self._network.forward(inputs).cpu())
        return np.hstack([pooled(layer.transpose(1, 2).cpu().numpy()) for layer in self._network.hidden(inputs)])

    def state(self) -> State:
        return {"settings": self._settings.model_dump(), "weights": weights_of(self._network)}
