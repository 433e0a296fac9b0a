"""Adam as one call to torch's fused kernel.

Constructing `torch.optim.Adam` imports torch's compiler, which takes seconds, and its `step` spends longer in Python
than a small network spends on arithmetic.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from colonnade_common.storage.state import State


class FusedAdam:
    """Updates `parameters` as `torch.optim.Adam` does. They must be on their device already.

    A schedule may set `learning_rate` between steps.
    """

    def __init__(self, parameters: Iterable[Tensor], *, learning_rate: float, weight_decay: float = 0.0) -> None:
        self.learning_rate = learning_rate
        self._weight_decay = weight_decay
        self._parameters = [parameter.detach() for parameter in parameters]
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = 0
        # The kernel reads a step count for each parameter; they can all be one tensor.
        self._count = torch.zeros((), dtype=torch.float32, device=self._parameters[0].device)
        self._counts = [self._count] * len(self._parameters)

    def step(self, gradients: Sequence[Tensor]) -> None:
        """Take one step. `gradients` are in the order of the parameters."""
        self._steps += 1
        self._count.fill_(self._steps)
        torch._fused_adam_(
            self._parameters,
            [gradient.contiguous() for gradient in gradients],  # the kernel ignores strides
            self._means,
            self._squares,
            [],
            self._counts,
            lr=self.learning_rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self._weight_decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state(self) -> State:
        return {
            "steps": self._steps,
            "means": [mean.cpu().numpy().copy() for mean in self._means],
            "squares": [square.cpu().numpy().copy() for square in self._squares],
        }

    def load_state(self, state: State) -> None:
        self._steps = state["steps"]
        for moment, saved in zip(self._means + self._squares, state["means"] + state["squares"], strict=True):
            moment.copy_(torch.tensor(saved))
