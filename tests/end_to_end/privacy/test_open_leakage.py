"""`colonnade leakage` on open jobs: each leaks, and each defence stops what it says it stops."""

import json
import math

import numpy as np
import pytest
from rich.console import Console

from colonnade.leakage import measure
from colonnade.leakage.display import print_leakage

pytestmark = pytest.mark.slow

OPEN = {"job.protection": "open", "clients.lab.policy.allow_open": True}
FROZEN = {"splitnn.frozen": True, "clients.lab.prepare": [{"step": "pca", "components": 3}]}


@pytest.fixture(scope="module")
def leakage(trial, federation, tmp_path_factory):
    def run(settings, label="ill"):
        return measure(
            trial, federation(label), out=tmp_path_factory.mktemp("leakage"), settings=OPEN | settings, dishonest=False
        )

    return run


@pytest.fixture(scope="module")
def undefended(leakage):
    return leakage({})


def r2(result, name):
    return next(column["r2"] for column in result["columns"]["lab"]["columns"] if column["name"] == name)


def test_an_undefended_network_gives_away_labels_and_columns(undefended):
    labels, columns = undefended["labels"]["lab"], undefended["columns"]["lab"]
    assert labels["gradient_direction_auc"] > 0.99 > 0.75 > labels["baseline_auc"]
    assert columns["mean_r2"] > 0.8 > 0.1 > columns["baseline_mean_r2"]
    assert "privacy.gradient_noise = 15" in undefended["advice"][0]


def test_an_excluded_column_leaks_only_through_related_ones(undefended):
    assert r2(undefended, "age") > 0.7
    assert r2(undefended, "postcode") < 0.05
    assert undefended["columns"]["lab"]["unscored"] == ["name"]
    assert any('Leaving out "age" at lab' in line for line in undefended["advice"])


def test_names_are_printed_as_text(undefended):
    result = json.loads(json.dumps(undefended).replace('"name": "age"', r'"name": "[red]a\u001b[2J"'))
    console = Console(record=True, width=120)
    print_leakage(result, console)
    assert r"[red]a\x1b[2J" in console.export_text()


def test_messages_find_their_rows_with_validation_a_codec_and_a_pipeline(leakage):
    result = leakage({"job.validation_fraction": 0.1, "splitnn.codec": "int8", "splitnn.pipeline": 2}, label="stage")
    assert result["labels"]["lab"]["gradient_direction_auc"] > 0.9
    assert result["columns"]["lab"]["mean_r2"] > 0.7


def test_gradient_noise_hides_the_labels_and_the_model_still_learns(leakage):
    result = leakage({"privacy.gradient_noise": 40}, label="days")
    assert result["labels"]["lab"]["gradient_norm_auc"] < 0.6
    assert result["labels"]["lab"]["gradient_direction_auc"] < 0.65
    assert result["test"]["r2"] > 0.2


def test_under_label_epsilon_the_attack_finds_only_the_randomised_labels(leakage):
    result = leakage({"privacy.label_epsilon": 1})
    # A perfect reading of the responses has an AUC of e / (1 + e).
    assert result["labels"]["lab"]["gradient_direction_auc"] == pytest.approx(math.e / (1 + math.e), abs=0.08)
    assert result["test"]["auc"] > 0.7


def test_frozen_codes_teach_nothing_about_labels_and_noise_hides_the_columns(leakage, undefended):
    result = leakage({**FROZEN, "clients.lab.privacy.code_epsilon": 4})
    labels = result["labels"]["lab"]
    assert labels["gradient_norm_auc"] == labels["gradient_direction_auc"] == 0.5
    assert labels["encoder_auc"] <= labels["baseline_auc"]
    assert result["columns"]["lab"]["mean_r2"] < undefended["columns"]["lab"]["mean_r2"] / 4


def test_decorrelation_lowers_what_is_rebuilt(leakage, undefended):
    result = leakage({"clients.lab.privacy.decorrelation": 1, "splitnn.pipeline": 1})
    assert result["columns"]["lab"]["mean_r2"] < undefended["columns"]["lab"]["mean_r2"] - 0.1


def test_randomised_bins_give_only_what_epsilon_allows(leakage):
    noisy = leakage({"job.model": "trees", "clients.lab.privacy.bin_epsilon": 1})
    kept = np.mean([math.e / (math.e + bins - 1) for bins in (8, 8, 8, 8, 2)])
    assert noisy["protection"] == "open"
    assert noisy["bins"]["lab"]["recovered"] == pytest.approx(kept, abs=0.04)
