from types import SimpleNamespace

import pytest
import torch

from colonnade_common.data.encoders.layers import seed_generators, seeded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_seed_repeats_a_devices_draws_and_leaves_later_ones_alone(device):
    def draw(seed):
        with seeded(seed, device):
            return torch.rand(4, device=device).tolist()

    seed_generators(0, device)
    assert draw(1) == draw(1) != draw(2)
    assert torch.rand(4, device=device).tolist() == draw(0)


def test_the_generator_of_the_very_gpu_is_seeded(monkeypatch):
    """A generator of the processor stands in for the GPU's."""
    states, generator = {}, torch.Generator
    gpus = SimpleNamespace(set_rng_state=lambda state, device: states.update({str(device): state}))
    monkeypatch.setattr(torch, "Generator", lambda _: generator())
    monkeypatch.setattr(torch, "get_device_module", {"cuda": gpus}.get)
    seed_generators(7, "cuda:1")
    assert list(states) == ["cuda:1"] and states["cuda:1"].equal(generator().manual_seed(7).get_state())
