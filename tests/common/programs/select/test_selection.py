import numpy as np
import polars as pl
import pytest
import scipy.io
import scipy.stats
from sklearn.feature_selection import f_classif
from statsmodels.datasets import longley

from colonnade_common.errors import DataError, PolicyError
from colonnade_common.programs.select.inputs import CandidateColumns, Targets, orthonormal_targets
from colonnade_common.programs.select.program import Select
from colonnade_common.programs.select.spec import OPENS
from common.programs.select.pooled import backward_elimination, correlated, federation, kept, standardised
from common.shares.harness import names, plain

# The estimates and their standard errors, as NIST's Statistical Reference Datasets certify them.
LONGLEY = [
    (15.0618722713733, 84.9149257747669),
    (-0.0358191792925910, 0.0334910077722432),
    (-2.02022980381683, 0.488399681651699),
    (-1.03322686717359, 0.214274163161675),
    (-0.0511041056535807, 0.226073200069370),
    (1829.15146461355, 455.478499142212),
]


def informative(seed, rows=400, columns=12):
    """Every third column bears on the signal."""
    generator, x = correlated(seed, rows, columns)
    return generator, x, standardised(x)[:, ::3].sum(axis=1) + generator.normal(size=rows)


@pytest.mark.parametrize("widths", [(3, 3), (2, 2, 2), (1, 2, 1, 2)])
@pytest.mark.slow
def test_longley_gives_the_certified_f_statistics(trial, tmp_path, widths):
    certified = [(estimate / error) ** 2 for estimate, error in LONGLEY]
    table = longley.load_pandas().data.to_numpy()
    table = np.vstack([table, table[:4]])  # a job needs test rows
    config = federation(table[:, 1:], table[:, 0], widths, train=16, policy={"min_rows": 1}, task="regression")
    run = trial.run(
        config, out=tmp_path, settings={"select.keep": 6, "select.accept_label_exposure": True}, report=False
    )

    own = [list(run.parties[party]["selection"]["f_statistics"].values()) for party in run.parties]
    assert [*own[0][0], *(f for party in own[1:] for f in party)] == pytest.approx(certified, rel=1e-3)
    assert list(run.summary["selection"]["f_statistics"]) == ["server"]
    assert kept(run) == backward_elimination(table[:16, 1:], table[:16, 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "widths"),
    [("regression", (5, 7)), ("binary", (0, 6, 6)), ("multiclass", (3, 3, 3, 3)), ("multilabel", (2, 5, 5))],
)
def test_the_kept_columns_are_those_of_pooled_backward_elimination(trial, tmp_path, task, widths):
    generator, x, signal = informative(len(widths))
    classes = np.digitize(signal, [-1, 1])
    both = np.column_stack([signal > 0, standardised(x)[:, 1] + generator.normal(size=400) > 0]).astype(int)
    y, targets = {
        "regression": (signal, signal),
        "binary": (both[:, 0], both[:, 0]),
        "multiclass": (classes, np.eye(3)[classes][:, 1:]),
        "multilabel": (both, both),
    }[task]
    run = trial.run(federation(x, y, widths, train=320, select={}), out=tmp_path, report=False)

    assert run.summary["task"] == task
    assert run.summary["selection"]["eliminated"]
    assert kept(run) == backward_elimination(x[:320], targets[:320])
    assert 0 < len(kept(run)) < 12


@pytest.mark.slow
def test_the_elimination_starts_from_the_best_columns_of_the_screen(trial, tmp_path):
    _, x, signal = informative(5, columns=30)
    y = (signal > 0).astype(int)
    best = np.sort(np.argsort(-f_classif(x[:320], y[:320])[0])[:12])
    config = federation(x, y, (10, 10, 10), train=320, select={"keep": 12})

    screened = trial.run(config, out=tmp_path / "screen", settings={"select.eliminate": False}, report=False)
    assert kept(screened) == best.tolist()
    run = trial.run(config, out=tmp_path / "both", report=False)
    assert kept(run) == best[backward_elimination(x[:320, best], y[:320])].tolist()


def test_constant_copied_and_one_hot_columns_leave_an_independent_set(trial, tmp_path):
    generator = np.random.default_rng(0)
    x, group = generator.normal(size=(400, 2)), generator.integers(3, size=400)
    y = x.sum(axis=1) + 2 * group + generator.normal(size=400)
    x = np.column_stack([x[:, 0], np.ones(400), x[:, 1], 7 - 3 * x[:, 0], np.full(400, 5.0), x[:, 1]])
    config = federation(x, y, (2, 3, 1), train=320, select={})
    ward = pl.DataFrame({"id": config["server"]["data"]["id"], "ward": np.array(["east", "north", "west"])[group]})
    config["clients"]["a"]["data"] = config["clients"]["a"]["data"].join(ward, on="id")
    run = trial.run(config, out=tmp_path, record=True, report=False)

    assert run.summary["selection"]["kept"] == ["x0"]
    assert run.parties["a"]["selection"]["kept"] == ["x2", "ward=east", "ward=north"]
    assert run.parties["b"]["selection"]["kept"] == []
    assert run.summary["test"]["r2"] > 0.7
    seen = b"".join(message.SerializeToString() for message in run.received("server", "a"))
    assert b"ward" not in seen + (tmp_path / "server" / "summary.json").read_bytes()


@pytest.mark.parametrize("model", ["linear", "trees", "splitnn"])
@pytest.mark.slow
def test_a_client_that_loses_every_column_drops_out_of_any_model(trial, tmp_path, model):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(400, 7))
    y = (x[:, 2] + x[:, 3] > 0).astype(int)
    x[::9, 2] = np.nan
    config = federation(x, y, (2, 3, 2), train=320, select={"alpha": 1e-4})
    quick = {"job.model": model, "trees.rounds": 10, "splitnn.epochs": 30, "splitnn.learning_rate": 0.02}
    run = trial.run(config, out=tmp_path, settings=quick, report=False)

    assert kept(run) == [2, 3]
    assert run.summary["test"]["accuracy"] > 0.8
    assert not [
        link
        for link in run.summary["wire"]["links"]
        if link["from"] == "b" and link["phase"] == "train" and link["payload_bytes"] > 100
    ]


def test_a_label_that_nothing_explains_is_an_error_with_a_remedy(trial, tmp_path):
    generator, x = correlated(0, rows=400, columns=4)
    config = federation(x, generator.normal(size=400), (2, 2), train=320, select={"alpha": 1e-6})
    with pytest.raises(DataError, match=r"no column passes .* Raise alpha"):
        trial.run(config, out=tmp_path, report=False)


def test_selection_is_refused_where_a_clients_kept_columns_could_give_the_labels_away(trial, tmp_path):
    _, x, signal = informative(1, rows=150, columns=14)
    config = federation(x, signal, (3, 11), train=100, select={})
    config["server"]["policy"] = {"max_bits_per_row": 0.1}
    with pytest.raises(
        PolicyError, match=r"must show the clients \d+ bits, .* 15 of its 15 bits.*accept_label_exposure"
    ):
        trial.run(config, out=tmp_path / "refused", report=False)
    run = trial.run(config, out=tmp_path / "accepted", settings={"select.accept_label_exposure": True}, report=False)
    assert kept(run) == backward_elimination(x[:100], signal[:100])


def test_a_label_that_one_row_dominates_is_not_selected_on(trial, tmp_path):
    _, x, signal = informative(1)
    signal[7] = 1e4
    with pytest.raises(PolicyError, match="make up nearly all of the label's variance"):
        trial.run(federation(x, signal, (6, 6), train=320, select={}), out=tmp_path, report=False)


def opened_in_selection(run):
    """Return what was opened to the server before training began."""
    messages = run.received("server", "_engine")
    return messages[: [message.what for message in messages].index("coefficients")]


@pytest.mark.parametrize("accepted", [False, True])
def test_a_label_with_one_positive_row_is_never_selected_on(trial, tmp_path, accepted):
    x, y = informative(1)[1], (np.arange(400) == 7).astype(int)
    config = federation(x, y, (6, 6), train=320, select={"accept_label_exposure": accepted})
    with pytest.raises(DataError, match="fewer than 5 training rows differ from the commonest label"):
        trial.run(config, out=tmp_path, record=True, report=False)
    assert not list((tmp_path / ".transcripts").glob("*_engine*"))


@pytest.mark.slow
@pytest.mark.parametrize("probe", ["class", "column"])
def test_a_class_or_a_server_column_of_one_row_changes_nothing_that_selection_opens(trial, tmp_path, probe):
    _, x, signal = informative(1)
    y, runs = (signal > np.quantile(signal, 0.7)).astype(int), []
    # Whichever of two rows the server points at, it is told the same.
    for row in np.flatnonzero(y == 0)[:2]:
        marked = np.arange(400) == row
        table, labels = (x, np.where(marked, 2, y)) if probe == "class" else (np.c_[marked, x[:, 1:]], y)
        config = federation(table, labels, (6, 6), train=320, select={}, linear={"max_iterations": 1})
        task = {"job.task": "multiclass"} if probe == "class" else {}
        runs.append(trial.run(config, out=tmp_path / str(row), settings=task, record=True, report=False))
    assert opened_in_selection(runs[0]) == opened_in_selection(runs[1])
    assert len(opened_in_selection(runs[0])) > 5


def selected(x, y, widths, **settings):
    """Run the program on plain integers, and return the pooled positions that stay."""
    parties, columns = names(len(widths)), np.split(x, np.cumsum(widths)[:-1], axis=1)
    own = {party: CandidateColumns.of(part) for party, part in zip(parties, columns, strict=True)}
    targets, counts = orthonormal_targets(y.reshape(len(y), -1) * 1.0), dict(zip(parties, widths, strict=True))
    plan = Select(
        settings={"keep": x.shape[1], **settings},
        outputs=targets.shape[1],
        groups=[[party] for party in parties],
        columns=counts,
        widths=counts,
        train=len(x),
    )
    found = plain(lambda engine: plan.run(engine, own, Targets(targets)), parties, declared=OPENS)
    return [
        int(start + j)
        for start, party in zip(np.cumsum([0, *widths]), parties, strict=False)
        for j in found.kept[party]
    ]


@pytest.mark.parametrize("seed", range(8))
def test_collinear_tables_are_eliminated_as_when_pooled(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(300, 4)) @ random.normal(size=(4, 16)) + random.normal(size=(300, 16)) * 0.03 * 2**seed
    y = standardised(x)[:, :5] @ random.normal(size=(5, 1 + seed % 3)) + random.normal(size=(300, 1 + seed % 3)) / 5
    assert selected(x, y, (8, 8)) == backward_elimination(x, y.squeeze())


def test_a_perfect_fit_keeps_the_columns_that_make_it():
    x = correlated(0, 200, 8)[1]
    x[:, 7] = x[:, 6] + np.random.default_rng(0).normal(size=200) * x[:, 6].std() / 50
    assert selected(x, x[:, 7] - x[:, 6], (4, 4)) == [6, 7]
    assert selected(x, x[:, 1], (4, 4)) == [1]


@pytest.mark.slow
def test_the_elimination_takes_five_hundred_survivors():
    random = np.random.default_rng(0)
    x = random.normal(size=(1500, 500)) + random.normal(size=(1500, 1))
    y = x[:, ::25].sum(axis=1) + 3 * random.normal(size=1500)
    z, alive = standardised(np.c_[x, y]), list(range(500))
    gram = z.T @ z
    while True:
        inverse, freedom = np.linalg.inv(gram[np.ix_(alive, alive)]), 1500 - len(alive) - 1
        weights = inverse @ gram[alive, -1]
        f = weights**2 / inverse.diagonal() / (gram[-1, -1] - weights @ gram[alive, -1]) * freedom
        if scipy.stats.f.sf(f.min(), 1, freedom) <= 0.05:
            break
        del alive[f.argmin()]
    assert selected(x, y, (250, 250)) == alive


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ALLAML", "lymphoma", "RELATHE"])
def test_wide_sets_go_through_selection_and_training(trial, shared_data, tmp_path, name):
    """Few rows, nine classes, and sparse counts. The paper's benchmark runs its other sets."""
    from colonnade.splitting import split_table

    source = shared_data / "wide" / f"{name}.mat"
    config = split_table(source, tmp_path, clients=1, server_columns=2000).config
    settings = {"job.model": "linear", "job.baseline": False, "select.keep": 60, "select.accept_label_exposure": True}
    run = trial.run(config, out=tmp_path / "run", settings=settings, report=False)

    assert sum(run.summary["selection"]["counts"]["screened"].values()) == 60
    assert run.summary["linear"]["converged"]
    sizes = np.unique(scipy.io.loadmat(source)["Y"], return_counts=True)[1]
    assert run.summary["test"]["accuracy"] > sizes.max() / sizes.sum() + 0.1
