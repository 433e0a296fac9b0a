"""Adam on all of a network's parameters at once.

Constructing `torch.optim.Adam` imports torch's compiler, which takes seconds, and its `step` spends longer in Python
than a small network spends on arithmetic.
"""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from colonnade_common.storage.state import State

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """Updates `parameters` as `torch.optim.Adam` does. They must be on their device, and become views of one tensor.

    A schedule may set `learning_rate` between steps.
    """

    def __init__(self, parameters: Iterable[Tensor], *, learning_rate: float, weight_decay: float = 0.0) -> None:
        self.learning_rate = learning_rate
        self._weight_decay = weight_decay
        parameters = list(parameters)
        self._weights = torch.cat([parameter.detach().flatten() for parameter in parameters])
        self._gradient, self._mean, self._square = (torch.zeros_like(self._weights) for _ in range(3))
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, part in zip(parameters, self._weights.split(sizes), strict=True):  # type: ignore[no-untyped-call]
            parameter.data = part.view_as(parameter)
        self.gradients = [part.view_as(p) for p, part in zip(parameters, self._gradient.split(sizes), strict=True)]  # type: ignore[no-untyped-call]
        self._steps = 0

    def step(self, gradients: Sequence[Tensor] = ()) -> None:
        """Take one step, by `gradients` in the order of the parameters, or else by what `self.gradients` hold."""
        gradient = torch.cat([part.flatten() for part in gradients]) if gradients else self._gradient
        if self._weight_decay:
            gradient.add_(self._weights, alpha=self._weight_decay)
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _FIRST)
        self._square.lerp_(gradient.square_(), 1 - _SECOND)
        spread = math.sqrt(1 - _SECOND**self._steps)
        rate = self.learning_rate * spread / (1 - _FIRST**self._steps)
        self._weights.addcdiv_(self._mean, self._square.sqrt().add_(_EPSILON * spread), value=-rate)

    def state(self) -> State:
        return {"steps": self._steps, "moments": torch.stack([self._mean, self._square]).cpu().numpy()}

    def load_state(self, state: State) -> None:
        self._steps = state["steps"]
        for moment, saved in zip((self._mean, self._square), state["moments"], strict=True):
            moment.copy_(torch.tensor(saved))
