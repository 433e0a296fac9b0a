import numpy as np
import polars as pl
import pytest
import xgboost
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import public_tables
from colonnade_common.errors import ConfigError
from common.models.trees import pooled
from common.programs.replaying import assert_equals_the_plain_program, joined_model, parts_of

SETTINGS = {"rounds": 4, "depth": 3, "learning_rate": 0.3, "l2": 1.0, "min_child_weight": 1.0}
THREE_CLIENTS = {"lab": (2,), "bank": (3, 4), "shop": (5,)}


def saved_splits(run, columns):
    """Put the parties' shares together. Return each tree's splits level by level, or None for no split."""
    parts = parts_of(run)
    candidates = [
        None if column < 0 else (columns[party][column], first, bool(missing_left))
        for party in columns
        for column, first, missing_left in parts[party]["inputs"]["splits"].tolist()
    ]
    shape = parts["server"]["model"]["plan"]["shares"]["choices"]["shape"]
    hot = np.unpackbits(joined_model(run)["choices"], count=np.prod(shape)).reshape(shape)
    assert (hot.sum(axis=2) == 1).all()
    return [[candidates[place] for place in tree] for tree in hot.argmax(axis=2)]


def splits_of(tree):
    return [tree[:2], *splits_of(tree[2]), *splits_of(tree[3])] if isinstance(tree, tuple) else []


@pytest.mark.parametrize(
    ("task", "server", "clients", "changes"),
    [
        ("binary", (0, 1), {"lab": (2, 3, 4, 5)}, {"depth": 5, "min_child_weight": 0.5}),
        ("binary", (), {"lab": (0, 1, 2, 3, 4, 5)}, {}),
        ("multiclass", (0, 1), THREE_CLIENTS, {"l2": 3.0}),
        ("multilabel", (0, 1), {"lab": (2, 3, 4, 5)}, {"depth": 1}),
        ("regression", (0, 1), THREE_CLIENTS, {"l2": 0.0, "min_child_weight": 8}),
        ("regression", (0, 1), {"lab": (2, 3, 4, 5)}, {"l2": 3000.0}),
    ],
)
def test_the_trees_are_those_of_a_pooled_table(study, task, server, clients, changes):
    config = study.config(task, server=server, clients=clients, **SETTINGS | changes)
    run = study.run(config)
    start, trees = pooled.boost(*study.rows("train", task), task, **SETTINGS | changes)

    columns = {"server": server} | clients
    assert [tree[0] for tree in saved_splits(run, columns)] == [tree[0] for tree in trees]
    expected = pooled.predict(start, trees, study.rows("test")[0], task)
    # Gradients and gains have about three digits, so candidates that nearly tie may change places.
    errors = np.abs(study.scores(run.predictions) - expected) / (expected.std() if task == "regression" else 1)
    assert np.quantile(errors, 0.9) < 2e-3

    splits = [split for tree in trees for split in splits_of(tree)]
    assert {missing_left for (_, _, missing_left), _ in splits} == {False, True}
    error = 0.005 * sum(gain for _, gain in splits)
    for party, own in columns.items():
        gains = {f"c{index}": sum(gain for split, gain in splits if split[0] == index) for index in own}
        assert run.parties[party]["trees"]["column_gain"] == pytest.approx(gains, abs=error)
        assert run.summary["trees"]["gain"][party] == pytest.approx(sum(gains.values()), abs=error)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_the_networked_trees_equal_the_plain_programs_bit_for_bit(study, task):
    study.parts[study.parts == "validation"] = "train"
    config = study.config(task, clients=THREE_CLIENTS, rounds=2, subsample=0.8, colsample_bytree=0.7)
    assert_equals_the_plain_program(study.run(config), config)


def test_an_interaction_between_two_parties_is_found_where_roots_alone_miss_it(study):
    study.make(2000)
    study.labels["binary"] = 1.0 * ((study.table[:, [1]] > 0) ^ (study.table[:, [3]] > 1))
    stumps, trees = (study.run(study.config(server=(1,), clients={"lab": (3, 5)}, depth=depth)) for depth in (1, 2))
    assert stumps.summary["test"]["auc"] < 0.7
    assert trees.summary["test"]["auc"] == 1


def test_one_huge_cell_does_not_flatten_its_column(study):
    config = study.config(clients={"lab": (2, 3, 4, 5)})
    config["clients"]["lab"]["format"] = {"not_missing": ["1e20"]}
    ordinary = study.run(config)
    top = np.flatnonzero((study.table[:, 3] == 4) & (study.parts == "train"))
    study.table[top, 3] = 1e20
    study.table[(study.table[:, 3] == 4), 3] = 1e20
    config["clients"]["lab"]["data"] = study.frame((2, 3, 4, 5))
    assert study.run(config).predictions.equals(ordinary.predictions)


def test_a_depth_that_could_not_finish_is_refused_before_it_starts(study):
    with pytest.raises(ConfigError, match=r"could not finish.*Lower depth"):
        study.run(study.config("multiclass", depth=12, rounds=100_000))


def test_a_child_weight_beyond_all_rows_leaves_the_prior(study):
    scores = study.scores(study.run(study.config(rounds=1, min_child_weight=1e6)).predictions)
    assert scores == pytest.approx(study.rows("train")[1].mean(), abs=1e-3)


def test_scoring_takes_no_more_rounds_with_more_trees(study):
    runs = [study.run(study.config(rounds=rounds, depth=2)) for rounds in (1, 12)]
    sent = [
        [f["messages"] for f in run.summary["wire"]["links"] if f["phase"] == "evaluate" and f["from"] == "lab"]
        for run in runs
    ]
    assert sent[0] == sent[1]


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_the_settings_mean_what_they_mean_in_xgboost(study, task):
    # No two best gains of this table agree to four digits, where either split could win.
    study.make(2500)
    run = study.run(study.config(task, l2=5, min_child_weight=20))
    table, labels = study.rows("train", task)
    options = {"n_estimators": 4, "max_depth": 3, "learning_rate": 0.3, "reg_lambda": 5, "min_child_weight": 20}
    test = study.rows("test")[0]
    if task == "regression":
        expected = xgboost.XGBRegressor(n_jobs=1, **options).fit(table, labels).predict(test)[:, None]
    else:
        classes = labels.argmax(axis=1) if task == "multiclass" else labels[:, 0]
        expected = xgboost.XGBClassifier(n_jobs=1, **options).fit(table, classes).predict_proba(test)
    assert study.scores(run.predictions) == pytest.approx(
        expected[:, -labels.shape[1] :], rel=1e-3, abs=2e-3 * float(expected.std())
    )


def test_the_baseline_is_the_model_of_the_servers_columns(study):
    run = study.run(study.config(), {"job.baseline": True})
    (table, labels), (test, truth) = study.rows("train"), study.rows("test")
    expected = pooled.predict(*pooled.boost(table[:, :2], labels, "binary", **SETTINGS), test[:, :2], "binary")
    assert run.summary["baseline"]["auc"] == pytest.approx(roc_auc_score(truth, expected), abs=0.002)


def test_without_a_client_its_columns_count_as_their_medians(study):
    config = study.config("regression", server=(), clients={"lab": (0, 2), "idle": (1,)}, rounds=1, depth=1, l2=0)
    run = study.run(config)
    (table, labels), truth = study.rows("train", "regression"), study.rows("test", "regression")[1]
    table = table[:, :3]
    assert run.summary["trees"]["gain"]["idle"] == 0
    assert run.summary["without"]["idle"] == pytest.approx(run.summary["test"], rel=1e-3)
    model = pooled.boost(table, labels, "regression", **SETTINGS | {"rounds": 1, "depth": 1, "l2": 0})
    typical = pooled.predict(*model, np.nanmedian(table, axis=0)[None].repeat(len(truth), axis=0), "regression")
    assert run.summary["without"]["lab"]["rmse"] == pytest.approx(root_mean_squared_error(truth, typical), rel=1e-3)


def test_patience_keeps_the_round_of_least_validation_loss(study):
    settings = SETTINGS | {"learning_rate": 1.0}
    run = study.run(study.config(**settings | {"rounds": 50}), {"job.patience": 3})
    curve, kept = run.summary["curve"], run.summary["trees"]["rounds"]
    start, trees = pooled.boost(*study.rows("train"), "binary", **settings | {"rounds": curve[-1]["step"]})
    table, labels = study.rows("validation")
    losses = [
        log_loss(labels, pooled.predict(start, trees[: index + 1], table, "binary")) for index in range(len(trees))
    ]
    assert [entry["validation_loss"] for entry in curve] == pytest.approx(
        [losses[entry["step"] - 1] for entry in curve], abs=3e-3
    )
    assert kept == np.argmin(losses) + 1 == len(losses) - 3
    expected = pooled.predict(start, trees[:kept], study.rows("test")[0], "binary")
    assert study.scores(run.predictions) == pytest.approx(expected, abs=3e-3)


@pytest.mark.slow
def test_each_tree_samples_its_share_of_rows_and_columns_from_the_seed(study):
    config = study.config(rounds=12, subsample=0.5, colsample_bytree=0.34)
    first, again, other = study.run(config), study.run(config), study.run(config, {"job.seed": 2})
    assert first.predictions.equals(again.predictions)
    assert not first.predictions.equals(other.predictions)

    trees = saved_splits(first, {"server": (0, 1), "lab": (2, 3, 4, 5)})
    used = [{split[0] for split in tree if split} for tree in trees]
    assert max(map(len, used)) == 2
    assert len(set().union(*used)) > 4


def test_a_tree_on_half_of_the_rows_has_half_of_the_gain(study):
    study.make(6000)
    gains = [study.run(study.config(rounds=1, depth=1, subsample=share)).summary["trees"]["gain"] for share in (1, 0.5)]
    assert sum(gains[1].values()) / sum(gains[0].values()) == pytest.approx(0.5, abs=0.1)


def test_categories_split_one_against_the_rest_and_an_unseen_one_is_of_the_rest(study):
    config = study.config(rounds=8, depth=2)
    labels, random = study.labels["binary"][:, 0], np.random.default_rng(0)
    colours = np.where(labels, "green", random.choice(["blue", "red"], len(labels))).astype(object)
    colours[(study.parts == "test") & (colours == "red")] = "violet"
    table = pl.DataFrame({"id": study.ids, "colour": list(colours)})
    # The rest is the majority, as it is for all but one of a column's categories.
    keep = (labels == 0) | (np.arange(len(labels)) % 2 == 0)
    config["clients"]["lab"]["data"] = table.filter(keep)
    run = study.run(config)
    assert run.summary["test"]["accuracy"] == 1
    assert [name for name, gain in run.parties["lab"]["trees"]["column_gain"].items() if gain > 0.01] == [
        "colour=green"
    ]


def test_a_client_with_only_constant_columns_changes_nothing(study):
    config = study.config()
    alone = study.run(config)
    config["clients"]["idle"] = {"data": pl.DataFrame({"id": study.ids, "same": [1] * len(study.ids)}), "id": "id"}
    assert study.run(config).predictions.equals(alone.predictions)


@pytest.mark.slow
def test_after_selection_the_trees_are_those_of_the_kept_columns(study):
    config = study.config(clients={"lab": (2, 3), "bank": (4, 5)}) | {"select": {}}
    run = study.run(config)
    kept = {
        party: [int(name[1:]) for name in run.parties[party]["selection"]["kept"]]
        for party in ("server", "lab", "bank")
    }
    columns = [index for own in kept.values() for index in own]
    assert 1 < len(columns) < 6
    (table, labels), test = study.rows("train"), study.rows("test")[0]
    expected = pooled.predict(
        *pooled.boost(table[:, columns], labels, "binary", **SETTINGS), test[:, columns], "binary"
    )
    assert study.scores(run.predictions) == pytest.approx(expected, abs=3e-3)


@pytest.mark.slow
def test_a_public_table_is_learnt_as_accurately_as_by_xgboost(study):
    voters = pl.from_pandas(public_tables.voters()).with_row_index("id")
    guest, host = voters[:, :10], voters.select("id", *voters.columns[10:])
    test = np.random.default_rng(0).random(len(guest)) < 0.2
    config = study.config(rounds=20, depth=4)
    config["server"] |= {"data": guest.with_columns(part=pl.Series(np.where(test, "test", "train"))), "label": "y"}
    config["clients"]["lab"]["data"] = host
    table, labels = np.hstack([guest.drop("id", "y"), host.drop("id")]), guest["y"].to_numpy()
    model = xgboost.XGBClassifier(n_estimators=20, max_depth=4, learning_rate=0.3, max_bin=32, n_jobs=1)
    expected = roc_auc_score(labels[test], model.fit(table[~test], labels[~test]).predict_proba(table[test])[:, 1])
    assert study.run(config).summary["test"]["auc"] == pytest.approx(expected, abs=0.003)
