import numpy as np
import polars as pl
import pytest
from scipy import stats

from colonnade_common.link.tensors import unpack
from colonnade_common.storage.models import load_part
from trees import pooled

RANDOMISED = {"clients.lab.privacy.bin_epsilon": 2.0}


def of_kind(messages, kind):
    return [message for message in messages if type(message).__name__ == kind]


def kinds_in(messages, phase):
    kinds, current = [], None
    for message in messages:
        if type(message).__name__ == "Phase":
            current = message.name
        elif current == phase:
            kinds.append(type(message).__name__)
    return kinds


def test_a_client_sees_only_uniform_vectors_and_is_asked_for_each_split_once(study):
    run = study.run(study.config(rounds=10), record=True)
    received = run.received("lab", "server")
    asked = {"BinRequest", "Checkpoint", "SendBins", "HistogramRequest", "SidesRequest", "RoundDone", "ForestDone"}
    assert set(kinds_in(received, "train")) == {*asked, "MaskedBlock"}
    words = np.concatenate([unpack(message.values).ravel() for message in of_kind(received, "MaskedBlock")])
    assert len(np.unique(words)) == len(words)
    assert stats.chisquare(np.bincount(words.view(np.uint8))).pvalue > 1e-6
    splits = np.vstack([unpack(message.splits) for message in of_kind(received, "SidesRequest")])
    assert len(np.unique(splits, axis=0)) == len(splits) == run.parties["lab"]["trees"]["splits"]


def test_siblings_share_a_product_and_a_column_has_only_the_bins_that_it_needs(study):
    run = study.run(study.config("regression", rounds=1, depth=4), record=True)
    assert [message.nodes for message in of_kind(run.received("lab", "server"), "HistogramRequest")] == [1, 1, 2, 4]
    (matrix,) = of_kind(run.received("server", "lab"), "MaskedBlock")
    # Columns of 12, 5, 9 and 3 values, two with missing cells, and each less its first bin.
    assert matrix.values.shape[0] == 12 + 5 + 9 + 3 + 2 - 4


def test_the_servers_model_has_nothing_of_a_clients_splits_but_their_number(study):
    run = study.run(study.config(server=()))
    state = load_part(run.folder / "server", party="server").state["model"]
    assert state["references"] == [run.parties["lab"]["trees"]["splits"]]
    assert not state["splits"].size
    assert not any(array.size for array in state["bins"].values())
    assert set(state["trees"]) == {"sizes", "value", "rows", "party", "reference", "left", "gain"}


def test_scoring_takes_one_message_from_a_client_and_none_to_it(study):
    study.parts[study.parts == "validation"] = "train"
    run = study.run(study.config(), record=True)
    assert kinds_in(run.received("lab", "server"), "evaluate") == []
    sent = [type(message).__name__ for message in run.received("server", "lab")]
    assert sent[: sent.index("Saved")].count("Sides") == run.parties["lab"]["trees"]["splits"] + 1


def test_a_scoring_job_of_many_blocks_agrees_with_the_pooled_trees(study):
    config = study.config()
    run = study.run(config)
    start, trees = pooled.boost(*study.rows("train"), "binary", **config["trees"], l2=1, min_child_weight=1)
    study.make(9000)
    config["server"]["predict_data"], config["clients"]["lab"]["predict_data"] = (
        study.frame((0, 1)),
        study.frame((2, 3, 4, 5)),
    )
    scored = study.trial.predict(config, model=run.folder)
    assert study.scores(scored) == pytest.approx(pooled.predict(start, trees, study.table, "binary"), abs=1e-5)


def test_randomised_bins_cross_once_and_the_trees_are_theirs(study):
    study.make(3000)
    config = study.config(clients={"lab": (3, 5), "bank": (2, 4)})
    run = study.run(config, RANDOMISED, record=True)
    sent = run.received("server", "lab")
    assert not of_kind(sent, "MaskedBlock") + of_kind(sent, "ShareBlock")
    (bins,) = (unpack(message.bins, np.uint8) for message in of_kind(sent, "RandomisedBins"))
    (table, labels), (held_out, truth) = study.rows("train"), study.rows("validation")

    kept = (bins == np.vstack([table, held_out])[:, [3, 5]]).sum(axis=0)
    for count, choices in zip(kept, (5, 3), strict=True):
        assert stats.binomtest(count, len(bins), np.e**2 / (np.e**2 + choices - 1)).pvalue > 1e-6
    assert run.parties["lab"]["privacy"] == {"bin_epsilon": 2.0, "row_epsilon": 4.0}

    table[:, [3, 5]], held_out[:, [3, 5]] = bins[: len(table)], bins[len(table) :]
    start, trees = pooled.boost(table, labels, "binary", **config["trees"], l2=1, min_child_weight=1)
    expected = pooled.predict(start, trees, held_out, "binary")
    # Equal only if scoring used the draw that training did.
    assert run.summary["validation"]["accuracy"] == np.mean((expected > 0.5) == truth)
    assert run.summary["curve"][-1]["validation_loss"] == pytest.approx(-np.log(abs(1 - truth - expected)).mean())


def test_randomised_bins_need_no_helper_and_a_scoring_job_randomises_its_own(study):
    config = study.config(server=())
    run = study.run(config, RANDOMISED | {"helper.enabled": False})
    twins = pl.DataFrame({"id": study.ids})
    config["server"]["predict_data"] = twins
    config["clients"]["lab"]["predict_data"] = twins.with_columns(c2=1, c3=1, c4=1, c5=1)
    scored = study.trial.predict(config, model=run.folder, settings=RANDOMISED | {"helper.enabled": False})
    assert scored["score"].n_unique() > 1
