"""Building blocks that the server's head and the clients' encoders share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import nn


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed torch's generators, and put their states back afterwards."""
    where = torch.device(device)
    with torch.random.fork_rng([] if where.type == "cpu" else [where], device_type=where.type):
        seed_generators(seed, device)
        yield


def seed_generators(seed: int, device: str) -> None:
    """Dropout and noise draw from the generator of their device, and first weights from the processor's."""
    torch.default_generator.manual_seed(seed)
    if (where := torch.device(device)).type != "cpu":
        state = torch.Generator(where).manual_seed(seed).get_state()
        torch.get_device_module(where.type).set_rng_state(state, where)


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
