"""Training one part of a split network when its gradient comes from elsewhere, and perhaps late.

`forward` may run ahead of `backward`. Each gradient is then taken at the weights that made its output,
and applied to the weights as they stand (weight stashing).
"""

from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from colonnade_common.arrays import Floats
from colonnade_common.data.encoders import Adam, EncoderNetwork, load_weights, weights_of
from colonnade_common.data.encoders.devices import checked_device
from colonnade_common.data.encoders.encoder import MlpEncoder
from colonnade_common.data.signals import Rows
from colonnade_common.errors import ConfigError
from colonnade_common.open.network.settings import SharedTraining
from colonnade_common.storage.state import State

BLOCK_ROWS = 1024  # in one message of embeddings outside the training steps
_BLOCK_CELLS = 1 << 19


class Learner:
    """Any network on any device, by autograd. A head also passes gradients on to its input."""

    def __init__(self, network: nn.Module, settings: SharedTraining, device: str) -> None:
        self.network, self.device = network.to(checked_device(device)), device
        self._is_head = not isinstance(network, EncoderNetwork)
        self._parameters = network.trainable() if isinstance(network, EncoderNetwork) else list(network.parameters())
        self._runs_ahead = settings.pipeline > 0 and not self._is_head
        self._graphs: deque[tuple[Tensor, Tensor]] = deque()
        self._gradients: list[Tensor] = []
        self.optimiser = Adam(
            self._parameters, learning_rate=settings.learning_rate, weight_decay=settings.weight_decay
        )

    def forward(self, batch: Floats) -> Floats:
        inputs = torch.tensor(batch, dtype=torch.float32, device=self.device, requires_grad=self._is_head)
        stash = torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda saved: saved)
        with stash if self._runs_ahead else nullcontext():
            outputs: Tensor = self.network.train()(inputs)
        self._graphs.append((inputs, outputs))
        return outputs.detach().cpu().numpy()

    def backward(self, gradient: Floats) -> Floats:
        """Take the loss's gradient at the oldest output. A head returns the gradient at its input."""
        inputs, outputs = self._graphs.popleft()
        sources = [*self._parameters, inputs] if self._is_head else self._parameters
        self._gradients = list(torch.autograd.grad(outputs, sources, torch.tensor(gradient, device=self.device)))
        return self._gradients.pop().cpu().numpy() if self._is_head else gradient

    def update(self) -> None:
        """Apply the last `backward`. It is a separate step so that a gradient can be on its way meanwhile."""
        self.optimiser.step(self._gradients)

    def state(self) -> State:
        return {"weights": weights_of(self.network), "optimiser": self.optimiser.state()}

    def load_state(self, state: State) -> None:
        load_weights(self.network, state["weights"])
        self.optimiser.load_state(state["optimiser"])


class _DenseLearner(Learner):
    """Linear layers and ReLUs on the processor, in NumPy.

    `Learner` does the same, and GPUs and the DDSAE need it. But autograd's bookkeeping costs more than these layers'
    arithmetic: with it alone, the job of `benchmarks.steps` takes about 40% more processor time.
    """

    def __init__(self, network: nn.Module, layers: nn.Sequential, settings: SharedTraining) -> None:
        super().__init__(network, settings, "cpu")
        # The arrays share memory with the parameters and with their gradients.
        arrays = [parameter.detach().numpy() for parameter in self._parameters]
        self._weights, self._biases = arrays[::2], arrays[1::2]
        self._sums = [gradient.numpy() for gradient in self.optimiser.gradients]
        self._rectified = len(layers) // 2  # every layer, or all but the last
        self._passes: deque[tuple[list[Floats], list[Floats]]] = deque()
        self._slopes: list[tuple[int, Floats, Floats]] = []
        self._ones = np.ones(settings.batch_size, np.float32)

    def forward(self, batch: Floats) -> Floats:
        values = [batch.astype(np.float32, copy=False)]
        for layer, (weight, bias) in enumerate(zip(self._weights, self._biases, strict=True)):
            value = values[-1] @ weight.T
            value += bias
            values.append(np.maximum(value, 0, out=value) if layer < self._rectified else value)
        first, *later = self._weights
        self._passes.append((values, [first, *map(np.copy, later)] if self._runs_ahead else self._weights))
        return values[-1]

    def backward(self, gradient: Floats) -> Floats:
        values, weights = self._passes.popleft()
        self._slopes = []
        for layer in reversed(range(len(weights))):
            if layer < self._rectified:
                gradient = gradient * (values[layer + 1] > 0)
            self._slopes.append((layer, values[layer], gradient))
            if layer or self._is_head:
                gradient = gradient @ weights[layer]
        return gradient

    def update(self) -> None:
        for layer, inputs, slope in self._slopes:
            np.matmul(slope.T, inputs, out=self._sums[2 * layer])
            np.matmul(self._ones[: len(slope)], slope, out=self._sums[2 * layer + 1])
        super().update()


def learner_for(network: nn.Module, settings: SharedTraining, device: str) -> Learner:
    """`network` is an encoder, or a head made by `mlp`."""
    layers = network.layers if isinstance(network, MlpEncoder) and network.scaler is None else network
    if device == "cpu" and isinstance(layers, nn.Sequential):
        return _DenseLearner(network, layers, settings)
    return Learner(network, settings, device)


def outputs(network: nn.Module, rows: Rows, device: str) -> Iterator[Floats]:
    """Yield the network's outputs for `rows` as in scoring, `BLOCK_ROWS` at a time."""
    network.to(checked_device(device)).eval()
    step = max(1, _BLOCK_CELLS // int(np.prod(rows.shape[1:])))
    for start in range(0, len(rows), BLOCK_ROWS):
        block = np.arange(start, min(start + BLOCK_ROWS, len(rows)))
        parts = (rows[block[offset : offset + step]] for offset in range(0, len(block), step))
        with torch.no_grad():
            result = torch.cat([network(torch.as_tensor(part, dtype=torch.float32, device=device)) for part in parts])
        yield result.cpu().numpy()


def check_finite(values: Floats) -> Floats:
    if not np.isfinite(values).all():
        message = "the network's numbers are no longer finite. Look for extreme values, or lower splitnn.learning_rate."
        raise ConfigError(message, public=message)
    return values
