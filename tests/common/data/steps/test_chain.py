import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from colonnade_common.config.steps import Step
from colonnade_common.data.steps import Autoencoder, CorrelationFilter, EntropyFilter, MiFilter, Pca, StepChain
from colonnade_common.storage.state import from_bytes, to_bytes

parse = TypeAdapter(list[Step]).validate_python
STEPS = parse(
    [{"step": name} for name in ("mi_filter", "correlation_filter", "entropy_filter", "pca")]
    + [{"step": "autoencoder", "steps": 5}]
)
TRANSFORMERS = [MiFilter(), CorrelationFilter(), EntropyFilter(), Pca(), Autoencoder(steps=5)]


@pytest.fixture(scope="module")
def table():
    table = load_breast_cancer(as_frame=True).data.apply(scale).astype(np.float32)
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05)


@pytest.mark.parametrize("step", TRANSFORMERS, ids=repr)
def test_steps_pass_scikit_learns_estimator_checks(step):
    results = check_estimator(step, on_skip=None, on_fail=None)
    assert len(results) > 30
    assert [(result["check_name"], result["exception"]) for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("step", TRANSFORMERS, ids=repr)
def test_steps_return_named_data_frames_when_asked(step, table):
    step = clone(step).set_output(transform="pandas")
    result = step.fit_transform(table)
    assert list(result) == list(step.get_feature_names_out())
    if hasattr(step, "get_support"):
        pd.testing.assert_frame_equal(result, table.loc[:, step.get_support()])


def test_a_chain_equals_a_pipeline_of_the_same_steps(table):
    pipeline = make_pipeline(*map(clone, TRANSFORMERS[:4])).fit(table)
    chain = StepChain.fit(STEPS[:4], table.to_numpy(), list(table), seed=0)
    np.testing.assert_allclose(chain.transform(table.to_numpy()), pipeline.transform(table), atol=1e-6)
    assert chain.names == list(pipeline.get_feature_names_out())


@pytest.mark.parametrize("steps", [*itertools.product(STEPS, STEPS)], ids=lambda pair: f"{pair[0].step}-{pair[1].step}")
def test_any_order_of_steps_survives_saving(steps, table):
    matrix = table.to_numpy()
    chain = StepChain.fit(steps, matrix, list(table), seed=3)
    restored = StepChain.from_state(from_bytes(to_bytes(chain.state())))
    result = restored.transform(matrix)
    np.testing.assert_array_equal(result, chain.transform(matrix))
    assert (result.dtype, result.shape) == (np.float32, (len(table), len(restored.names)))
    if any(step.projects for step in steps):
        assert np.isfinite(result).all()
    else:
        np.testing.assert_array_equal(result, table[restored.names])


def test_the_seed_decides_the_autoencoder(table):
    first, again, other = (
        StepChain.fit(STEPS[4:], table.to_numpy(), list(table), seed=seed).transform(table.to_numpy())
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.step)
@pytest.mark.parametrize("matrix", [np.zeros((9, 3)), np.full((9, 3), np.nan), np.eye(9, 1), np.eye(1, 3)])
def test_a_table_with_nothing_to_learn_still_gives_a_column(step, matrix):
    chain = StepChain.fit([step], matrix, ["a", "b", "c"][: matrix.shape[1]], seed=0)
    result = chain.transform(matrix)
    assert result.shape[1] == len(chain.names) >= 1
    assert np.isfinite(result).all() or not step.projects


@pytest.mark.parametrize("step", [{"step": "mi_filter", "bins": 10**6}, {"step": "autoencoder", "ratio": 50}])
def test_a_server_cannot_ask_for_a_huge_step(step):
    with pytest.raises(ValidationError, match="less than or equal"):
        parse([step])


def test_a_chain_without_an_autoencoder_loads_neither_torch_nor_scikit_learn():
    script = """
import sys, numpy
from colonnade_common.config.steps import MiFilterSettings, PcaSettings
from colonnade_common.data.steps import StepChain
StepChain.fit([MiFilterSettings(), PcaSettings()], numpy.eye(3), "abc", seed=0)
print({"torch", "sklearn"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
