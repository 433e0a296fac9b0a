import numpy as np
import pytest
import torch
from pydantic import TypeAdapter, ValidationError
from scipy.stats import entropy
from torch import nn

from colonnade_common.config.encoders import Encoder
from colonnade_common.data.encoders import build_encoder, load_weights, mlp, weights_of
from colonnade_common.data.encoders.ddsae import sparsity_penalty
from colonnade_common.errors import ConfigError
from colonnade_common.storage.state import from_bytes, to_bytes

parse = TypeAdapter(Encoder).validate_python


def columns(rows, seed=0):
    """Twenty standardised columns that two factors explain."""
    angles = np.linspace(0, np.pi, 20)
    return (np.random.default_rng(seed).normal(size=(rows, 2)) @ [np.sin(angles), np.cos(angles)]).astype(np.float32)


def waves(rows, seed=0):
    """Two leads of a sine wave, with unlike units and an odd length."""
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (rows, 1, 1)) + np.array([[0], [1]])
    return (np.sin(phases + np.arange(61) / 5) * [[1], [300]] + [[0], [5000]]).astype(np.float32)


SMALL = {"kind": "ddsae", "epochs": 15, "batch_size": 32, "learning_rate": 0.005}
FORMS = [
    pytest.param(columns, SMALL | {"layers": [48], "code": 8, "dropout": 0.1}, id="dense"),
    pytest.param(waves, SMALL | {"layers": [12, 12], "code": 2, "cut": 6, "window": 40}, id="convolutional"),
]


def pretrained(settings, train, held_out, encoder=None, on_epoch=lambda done, total: None):
    encoder = encoder or build_encoder(parse(settings), train.shape[1:], seed=0)
    figures = encoder.pretrain(train, held_out, seed=1, device="cpu", on_epoch=on_epoch)
    return encoder.eval(), figures


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def test_mlp_has_torchs_default_weights_and_leaves_the_global_generator_alone():
    torch.manual_seed(7)
    expected = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2))
    before = torch.get_rng_state()
    assert_same_weights(mlp(3, [4], seed=7, outputs=2), expected)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(("kind", "inputs", "width"), [({}, 3, 3), ({}, 99, 16), ({"kind": "ddsae"}, 3, 3)])
def test_the_default_cut_is_no_wider_than_the_input(kind, inputs, width):
    encoder = build_encoder(parse(kind), (inputs,), seed=0)
    assert encoder(torch.zeros(5, inputs)).shape == (5, encoder.width) == (5, width)


@pytest.mark.parametrize("layers", [None, [1], [16, 2]])
def test_a_narrow_cut_starts_alive_and_is_not_the_column(layers):
    column = torch.linspace(-2, 2, 50)[:, None]
    for seed in range(50):
        codes = build_encoder(parse({"layers": layers}), (1,), seed=seed)(column).detach()
        assert (codes.std(dim=0) > 0).all()
        assert (codes.diff(n=2, dim=0).abs().amax(dim=0) > 1e-6).all()  # bent, so no rescaled copy


@pytest.mark.parametrize("settings", [{"layers": []}, {"layers": [10**6]}, {"kind": "ddsae", "layers": [8] * 99}])
def test_a_server_cannot_ask_for_an_empty_or_huge_encoder(settings):
    with pytest.raises(ValidationError):
        parse(settings)


def test_a_server_cannot_multiply_allowed_sizes_into_a_huge_encoder():
    with pytest.raises(ConfigError, match="million weights"):
        build_encoder(parse({"layers": [2048]}), (12, 500_000), seed=0)


def test_columns_refuse_the_convolutional_form():
    with pytest.raises(ConfigError, match='form = "dense"'):
        build_encoder(parse({"kind": "ddsae", "form": "convolutional"}), (9,), seed=0)


def test_the_penalty_is_the_mean_kl_divergence_from_the_target():
    expected = np.mean([entropy([0.05, 0.95], [mean, 1 - mean]) for mean in (0.01, 0.05, 0.6)])
    assert sparsity_penalty(torch.tensor([0.01, 0.05, 0.6]), 0.05).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("target", [0.05, 0.2])
@pytest.mark.parametrize(("make", "settings"), FORMS)
def test_the_penalty_moves_the_mean_activation_toward_its_target(make, settings, target):
    free, penalised = (
        pretrained(settings | {"sparsity": target, "sparsity_weight": weight}, make(256), make(200, 1))[1]
        for weight in (0, 3)
    )
    assert abs(penalised["mean_activation"] - target) < min(0.02, abs(free["mean_activation"] - target) / 2)


@pytest.mark.parametrize(("make", "settings"), FORMS)
def test_denoising_beats_the_noisy_input(make, settings):
    encoder, _ = pretrained(settings | {"noise": 0.5}, make(256), make(0))
    clean = encoder.scaled(torch.from_numpy(make(100, 1)))
    noisy = clean + 0.5 * torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
    denoised = encoder.decode(encoder.encode(noisy), clean)
    assert (denoised - clean).square().mean() < 0.5 * (noisy - clean).square().mean()


@pytest.mark.parametrize(("make", "settings"), FORMS)
def test_information_loss_is_held_out_error_over_variance(make, settings, monkeypatch):
    monkeypatch.setattr("colonnade_common.data.signals._BATCH_CELLS", 900)  # several batches, the last one short
    encoder, figures = pretrained(settings | {"epochs": 3}, make(256), make(100, 1))
    clean = encoder.scaled(torch.from_numpy(make(100, 1)))
    code = encoder.encode(clean)
    variance = clean.transpose(0, 1).flatten(1).var(dim=1, correction=0).mean()
    loss = (encoder.decode(code, clean) - clean).square().mean() / variance
    assert figures == pytest.approx({"information_loss": loss.item(), "mean_activation": code.mean().item()}, rel=1e-4)


@pytest.mark.parametrize(("make", "settings"), FORMS)
def test_pretraining_depends_on_neither_held_out_rows_nor_the_global_generator(make, settings):
    epochs = []
    settings = settings | {"epochs": 2}
    first, figures = pretrained(settings, make(65), make(0), on_epoch=lambda *counts: epochs.append(counts))
    torch.rand(1)
    second, _ = pretrained(settings, make(65), make(30, 1) * 9)
    assert_same_weights(first, second)
    assert (figures, epochs) == ({}, [(1, 2), (2, 2)])


@pytest.mark.parametrize(
    ("make", "settings"), [*FORMS, (waves, {"kind": "mlp"}), (waves, {"kind": "ddsae", "form": "dense"})]
)
def test_saved_weights_are_enough_to_score_and_to_go_on_pretraining(make, settings):
    settings = settings | ({"epochs": 1} if settings["kind"] == "ddsae" else {})
    first, _ = pretrained(settings, make(64), make(0))
    second = build_encoder(parse(settings), make(1).shape[1:], seed=99).eval()
    load_weights(second, from_bytes(to_bytes(weights_of(first))))
    batch = torch.from_numpy(make(9, 1))
    assert torch.equal(first(batch), second(batch))
    torch.testing.assert_close(first(batch[:1]), first(batch)[:1])

    scaled = first.scaled(batch)
    for encoder in (first, second):
        pretrained(settings, make(64, 2) + 1, make(0), encoder)
    assert_same_weights(first, second)
    assert torch.equal(second.scaled(batch), scaled)
    assert scaled.abs().max() < 5


@pytest.mark.parametrize(("make", "settings"), FORMS)
def test_split_training_updates_all_that_the_cut_depends_on_and_no_more(make, settings):
    encoder = build_encoder(parse(settings), make(1).shape[1:], seed=0)
    codes = encoder(torch.from_numpy(make(8)))
    codes.sum().backward()
    assert codes.shape == (8, encoder.width)
    assert {id(each) for each in encoder.parameters() if each.grad is not None} == set(map(id, encoder.trainable()))


def test_jitter_shifts_each_lead_as_a_whole_and_only_in_training():
    encoder = build_encoder(parse({"kind": "ddsae", "layers": [2], "jitter": 0.5}), (2, 16), seed=0)
    seen = []
    encoder.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    torch.manual_seed(0)
    encoder.train()(torch.zeros(2000, 2, 16))
    encoder.eval()(torch.zeros(1, 2, 16))
    assert not seen[0].diff(dim=2).any()
    np.testing.assert_allclose(seen[0][:, :, 0].T.cov(), 0.25 * np.eye(2), atol=0.03)
    assert not seen[1].any()


@pytest.mark.parametrize("window", [None, 1, 32, 33, 999])
def test_a_whole_signal_is_scored_by_the_mean_peak_of_stretches_as_long_as_the_window(window):
    encoder = build_encoder(parse({"kind": "ddsae", "layers": [3], "window": window}), (2, 61), seed=0).eval()
    signals = torch.randn(4, 2, 61, generator=torch.Generator().manual_seed(0))
    features = encoder.summary(encoder.spread(encoder.encode(signals)))
    steps = encoder.summary(encoder.encode(signals[:, :, :window])).shape[2]
    peaks = nn.functional.max_pool1d(features, steps, stride=1).mean(dim=2)
    torch.testing.assert_close(encoder(signals), encoder.cut(torch.cat([features.mean(dim=2), peaks], dim=1)))
