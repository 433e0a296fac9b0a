"""A network's weights as plain state."""

import torch
from torch import nn

from colonnade_common.storage.state import State


def weights_of(module: nn.Module) -> State:
    """Return copies of the parameters and buffers, which later training leaves alone."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, state: State) -> None:
    """Overwrite the weights in place, so that an optimiser built earlier still holds them."""
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
