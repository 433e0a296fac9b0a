from types import SimpleNamespace

import numpy as np
import pytest

from colonnade_common.config.encoders import MlpSettings
from colonnade_common.data.encoders import build_encoder, mlp, weights_of
from colonnade_common.link.tensors import unpack
from colonnade_common.open.network.codec import decode, encode
from colonnade_common.open.network.learners import Learner, learner_for
from colonnade_common.open.network.settings import SharedTraining

STEPS = {"float16": 2**10, "int8": 255, "int4": 15}


def round_trip(values, codec, random):
    rows, width = values.shape
    return decode(encode(values, codec, random), codec, SimpleNamespace(array=unpack), rows=rows, width=width)


@pytest.mark.parametrize("codec", STEPS)
@pytest.mark.parametrize("rows", [1, 2, 7, 64])
def test_rounding_stays_within_a_step_and_averages_out_at_any_scale(codec, rows):
    random = np.random.default_rng(rows)
    values = (random.normal(size=(rows, 4)) * [1e-9, 1, 1e9, 0]).astype(np.float32)
    step = 2 * np.abs(values).max(axis=0).astype(float) / STEPS[codec]
    errors = np.array([round_trip(values, codec, random) - values for _ in range(400)], dtype=float)
    assert (np.abs(errors) <= step * 1.001).all()
    assert (np.abs(errors.mean(axis=0)) <= step / 8).all()


@pytest.mark.parametrize(("layers", "pipeline"), [([5], 0), ([6, 4, 5], 0), ([6, 4, 5], 2), (None, 0)])
def test_the_numpy_path_learns_as_autograd_does(layers, pipeline):
    settings = SharedTraining(epochs=1, batch_size=10, pipeline=pipeline, learning_rate=0.05, weight_decay=0.01)
    results = []
    for make in (learner_for, Learner):
        network = build_encoder(MlpSettings(layers=layers), (3,), seed=0) if layers else mlp(3, [4], seed=0, outputs=5)
        learner, random, passed_on = make(network, settings, "cpu"), np.random.default_rng(0), []
        for step in range(8 + pipeline):
            learner.forward(random.normal(size=(10, 3)))
            if step >= pipeline:
                passed_on.append(learner.backward(random.normal(size=(10, 5)).astype(np.float32)))
                learner.update()
        results.append([*weights_of(network).values(), *([] if layers else passed_on)])
    assert type(learner_for(network, settings, "cpu")) is not Learner
    for fast, plain in zip(*results, strict=True):
        np.testing.assert_allclose(fast, plain, atol=1e-5)
