import pytest
import torch

from colonnade_common.data.encoders import Adam, load_weights, mlp, weights_of
from colonnade_common.storage.state import from_bytes, to_bytes

INPUTS = torch.randn(40, 5, generator=torch.Generator().manual_seed(0))


def network(seed=0):
    return mlp(5, [7], seed=seed, outputs=3)


def train(model, optimiser, steps):
    for _ in range(steps):
        optimiser.step(torch.autograd.grad(model(INPUTS).square().mean(), list(model.parameters())))


@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
def test_steps_equal_torchs_adam_under_a_changing_rate(weight_decay):
    ours, theirs = network(), network()
    fused = Adam(ours.parameters(), learning_rate=1, weight_decay=weight_decay)
    reference = torch.optim.Adam(theirs.parameters(), weight_decay=weight_decay)
    for step in range(30):
        fused.learning_rate = reference.param_groups[0]["lr"] = 0.02 / (1 + step)
        train(ours, fused, 1)
        reference.zero_grad()
        theirs(INPUTS).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-6, rtol=0)


def test_a_transposed_gradient_reaches_the_right_weights():
    weights = torch.zeros(5, 40)
    Adam([weights], learning_rate=1).step([INPUTS.T])
    torch.testing.assert_close(weights, -INPUTS.T.sign(), atol=1e-4, rtol=0)


def test_training_goes_on_from_saved_state_exactly():
    first, second = network(0), network(1)
    optimisers = [Adam(model.parameters(), learning_rate=0.01) for model in (first, second)]
    train(first, optimisers[0], 5)
    snapshot = {"weights": weights_of(first), "adam": optimisers[0].state()}
    train(first, optimisers[0], 5)  # must leave the snapshot alone
    saved = from_bytes(to_bytes(snapshot))
    load_weights(second, saved["weights"])
    optimisers[1].load_state(saved["adam"])
    train(second, optimisers[1], 5)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
