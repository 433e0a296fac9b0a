"""Building blocks that the server's head and the clients' encoders share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator for the processor, and put its state back afterwards."""
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(before)


def mlp(inputs: int, layers: Sequence[int], *, seed: int, outputs: int | None = None) -> nn.Sequential:
    """Return a linear layer and a ReLU for each of `layers`, then a linear layer to `outputs` if that is given."""
    network = nn.Sequential()
    with seeded(seed):
        for width in layers:
            network.extend([nn.Linear(inputs, width), nn.ReLU()])
            inputs = width
        if outputs is not None:
            network.append(nn.Linear(inputs, outputs))
    return network
