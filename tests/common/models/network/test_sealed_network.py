"""The split network on shares."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine, make_friedman1
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor

from colonnade_common.models.network import defaults
from colonnade_common.models.network.descent import Trainer
from colonnade_common.models.network.inputs import input_bits
from colonnade_common.models.network.layers import Network
from colonnade_common.models.network.settings import SplitnnSettings
from colonnade_common.models.plan import INPUT_REACH
from colonnade_common.seeds import derive, shuffled
from colonnade_common.shares.ring import decode, on_grid
from common.programs.problems import problem
from common.programs.replaying import assert_equals_the_plain_program, parts_of
from common.programs.select.pooled import federation, standardised
from common.shares.harness import plain, whole

TASKS = ["binary", "multiclass", "multilabel", "regression"]


def example(task, rows=400):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 9))
    signal = x @ random.normal(size=(9, 3)) / 2 + x[:, :3] * x[:, 6:] + random.normal(size=(rows, 3)) / 2
    labels = {"binary": signal[:, 0] > 1, "multiclass": signal.argmax(axis=1), "multilabel": signal > 1}
    return x, signal[:, 0] if task == "regression" else labels[task].astype(int)


def network(x, y, **settings):
    config = federation(x, y, (3, 3, 3), train=settings.pop("train", 320), validation=settings.pop("validation", 0))
    return config | {"job": config["job"] | {"model": "splitnn"}, "splitnn": settings}


@pytest.mark.parametrize("task", TASKS)
def test_the_networked_weights_equal_the_plain_programs_bit_for_bit(trial, tmp_path, task):
    config = network(*example(task), epochs=2, batch_size=128, head=[6, 5], learning_rate=0.05)
    config["server"]["encoder"], config["clients"]["b"]["encoder"] = {"layers": [2]}, {"layers": [7, 4]}
    run = trial.run(config, out=tmp_path, report=False)

    assert_equals_the_plain_program(run, config)
    assert run.summary["splitnn"] == {"epochs": 2, "best_epoch": None, "steps": 6, "widths": {"a": 3, "b": 4}}
    outputs = 1 if task in ("binary", "regression") else 3
    layers = [(3, 2), (3, 7), (7, 4), (3 + 2 + 4, 6), (6, 5), (5, outputs)]
    assert len(parts_of(run)["a"]["model"]["shares"]["weights"]) == sum((ins + 1) * outs for ins, outs in layers)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("layers", "head"), [({}, [8]), ({}, []), ({"server": [3], "c2": [6, 2]}, [16, 8, 4])])
def test_the_gradients_are_those_of_autograd(task, layers, head):
    x, y = example(task)
    settings = {"head": head, "weight_decay": 0.01}
    job = problem("splitnn", task, x, y, (3, 3, 3), train=100, settings=settings, layers=layers)
    training = defaults.training(SplitnnSettings(**settings), rows=100, columns=9, outputs=1)

    async def program(engine):
        trainer = await Trainer.start(job.context(engine), training)
        weights = trainer.first_state().weights
        pieces, losses = await trainer.gradient(weights, slice(0, 100))
        numbers = [decode(value.share, value.bits) for value in (weights, trainer.prior, losses, *pieces)]
        return trainer.network.layers, *numbers[:3], np.concatenate(numbers[3:])

    dense, weights, prior, losses, found = plain(program, job.plan.parties)
    weights, dense, penalty = torch.tensor(weights, requires_grad=True), iter(dense), []

    def through(values, count, rectify_last):
        for number in range(count):
            layer = next(dense)
            matrix = weights[layer.start : layer.biases.start].view(layer.inputs, layer.outputs)
            values = values @ matrix + weights[layer.biases]
            values = values.relu() if rectify_last or number < count - 1 else values
            penalty.append(0.01 * 100 / 2 * matrix.square().sum())
        return values

    own = {
        party: torch.tensor(on_grid(holding.inputs.train, input_bits(INPUT_REACH)))
        for party, holding in job.own.items()
    }
    cuts = [through(own[party], len(sizes), len(sizes) == 1) for party, sizes in layers.items()]
    direct = [inputs for party, inputs in own.items() if party not in layers]
    margins = through(torch.cat([*direct, *cuts], 1), len(head) + 1, False) + torch.tensor(prior)
    criterion = {"multiclass": "cross_entropy", "regression": "mse_loss"}.get(task, "binary_cross_entropy_with_logits")
    loss = getattr(torch.nn.functional, criterion)(margins, torch.tensor(job.labels.taught.train), reduction="sum")
    [expected] = torch.autograd.grad(loss / (2 if task == "regression" else 1) + sum(penalty), weights)

    assert losses.sum() == pytest.approx(loss.item(), rel=2e-3)
    # A unit that rounding moves across zero changes one row's part of a few gradients.
    assert np.linalg.norm(found - expected.numpy()) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("pipeline", [0, 1, 2])
def test_the_steps_follow_the_momentum_of_gradients_that_come_as_late_as_the_pipeline_says(pipeline):
    x, y = example("regression")
    settings = {"head": [], "epochs": 2, "batch_size": 40, "learning_rate": 2**-2, "schedule": "constant"}
    settings |= {"pipeline": pipeline, "weight_decay": 0}
    job = problem("splitnn", "regression", x, y, (3, 3, 3), train=320, settings=settings)
    found, _, _ = job.plain()
    table = np.hstack([on_grid(own.inputs.train, input_bits(INPUT_REACH)) for own in job.own.values()])
    table, labels = np.c_[table, np.ones(320)], job.labels.taught.train[:, 0]
    training = defaults.training(SplitnnSettings(**settings), rows=320, columns=9, outputs=1)
    weights, momentum = Network(job.plan, training).first_weights(derive(job.labels.seed, "weights")), 0
    for epoch in range(2):
        seen = [weights] * (pipeline + 1)
        for place in shuffled(8, job.plan.seed, "epoch", epoch):
            rows = slice(40 * place, 40 * place + 40)
            gradient = table[rows].T @ (table[rows] @ seen.pop(0) + labels.mean() - labels[rows])
            move = -np.sign(2 * gradient + momentum) * 2**-2
            weights, momentum = weights + move, 7 / 8 * momentum + 3 / 4 * gradient
            seen.append(weights + move * bool(pipeline))
    assert decode(found.shares["weights"].share, 16) == pytest.approx(weights, abs=1e-4)


def test_a_pipeline_halves_the_rounds_and_equals_the_plain_program():
    jobs = [
        problem("splitnn", "binary", *example("binary"), (4, 5), train=320, settings=own)
        for own in ({"head": [4], "epochs": 1, "batch_size": 20, "pipeline": lag} for lag in (0, 1))
    ]
    alone, piped = (job.run() for job in jobs)
    assert piped.rounds < 0.6 * alone.rounds
    weights = whole([piped.results[party][0].shares["weights"] for party in jobs[1].plan.parties])
    assert (weights == whole([jobs[1].plain()[0].shares["weights"]])).all()


def test_patience_keeps_the_epoch_of_least_validation_loss(trial, tmp_path):
    x, y = example("binary", rows=300)
    config = network(x, y, train=60, validation=200, epochs=60, learning_rate=0.1, weight_decay=0, head=[16])
    run = trial.run(config, out=tmp_path, settings={"job.patience": 3}, report=False)
    losses, found = [entry["validation_loss"] for entry in run.summary["curve"]], run.summary["splitnn"]
    assert len(losses) == found["epochs"] and found["best_epoch"] == np.argmin(losses) + 1 == found["epochs"] - 3
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"].sort("id")[60:260]
    assert log_loss(y[60:260], trial.predict(config, model=run)["score"]) == pytest.approx(min(losses), abs=1e-3)


def test_a_rows_score_does_not_depend_on_the_rest_of_its_table(trial, tmp_path):
    config = network(*example("multiclass"), epochs=1, head=[40, 40])
    run = trial.run(config, out=tmp_path, report=False)
    for party in (config["server"], *config["clients"].values()):
        party["predict_data"] = party["data"].sort("id")[-1:]
    assert trial.predict(config, model=run)["score_1"].item() == run.predictions["score_1"][-1]


def test_long_training_at_a_high_rate_stays_within_its_bounds():
    x, y = example("regression")
    settings = {"head": [4, 4, 4], "epochs": 60, "learning_rate": 1, "schedule": "constant", "weight_decay": 0}
    fit, _, margins = problem("splitnn", "regression", 50 * x, y, (4, 5), train=100, settings=settings).plain()
    assert np.abs(decode(fit.shares["weights"].share, 16)).max() <= 17
    assert np.isfinite(margins).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_the_defaults_do_as_well_as_scikit_learns(task):
    x, y = load_wine(return_X_y=True) if task == "multiclass" else make_friedman1(900, random_state=0)
    gaps, train = [], len(x) * 4 // 5
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(len(x))
        table, labels = standardised(x[order], train), y[order]
        margins = problem("splitnn", task, table, labels, (5, x.shape[1] - 5), train=train).plain()[2]
        reference = (MLPRegressor if task == "regression" else MLPClassifier)(random_state=0)
        expected = reference.fit(table[:train], labels[:train]).score(table[train:], labels[train:])
        errors = margins[:, 0] - labels[train:]
        found = np.mean(margins.argmax(axis=1) == labels[train:])
        gaps.append((1 - np.mean(errors**2) / labels[train:].var() if task == "regression" else found) - expected)
    assert np.mean(gaps) > -0.02


def test_a_deep_network_on_few_rows_keeps_its_smaller_classes():
    random = np.random.default_rng(0)
    y = np.tile([0, 0, 0, 0, 0, 1, 1, 2, 3, 4], 16)
    x = standardised(random.normal(size=(5, 256))[y] + random.normal(size=(len(y), 256)), 60)
    _, _, margins = problem("splitnn", "multiclass", x, y, (128, 128), train=60, settings={"head": [16] * 3}).plain()
    assert np.mean(margins.argmax(axis=1) == y[60:]) > 0.95


def test_the_network_follows_a_heavy_tail():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 1.5, (1000, 4))
    y, z = x[:, 0] + x[:, 3] + random.normal(size=1000), (x - x.mean(axis=0)) / x.std(axis=0)
    assert z[:, [0, 3]].max() > 12
    _, _, margins = problem("splitnn", "regression", np.vstack([z, z]), np.r_[y, y], (2, 2), train=1000).plain()
    assert np.sqrt(np.mean((margins[:, 0] - y) ** 2)) < 1.15
