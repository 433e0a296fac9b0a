"""A client is not told who is in the cohort, and the server sees nothing of the rows that it does not hold."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chisquare, pearsonr
from sklearn.linear_model import LogisticRegression

from colonnade_common.errors import PolicyError
from support import QUICK

ROWS, COHORT = 1234, 300
# These differ from job to job whoever is in it. The rest must be the same.
FRESH = {"MaskSeed": {"seed"}, "TagKey": {"key"}, "Offer": {"job", "session", "key_question", "series", "digest"}}


def people(seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(ROWS, 5)), columns=list("vwxyz")).assign(id=range(ROWS))
    return table.assign(label=(table.sum(axis=1) - table["id"] + random.normal(size=ROWS) > 0).astype(int))


def federation(table, cohort, **clients):
    return {
        "job": {"seed": 0, "baseline": False},
        "study": {"name": "unseen", "show_owners": False},
        "server": {"data": table.loc[cohort, ["id", "label", "v"]], "id": "id", "label": "label"},
        "clients": {
            "lab": {"data": table[["id", "w", "x"]], "id": "id", "seed": 1, **clients},
            "bank": {"data": table[["id", "y", "z"]], "id": "id", "seed": 1},
        },
    }


def is_uniform(data):
    return chisquare(np.bincount(np.frombuffer(data, np.uint8), minlength=256)).pvalue > 1e-7


def is_shuffled(data):
    """What remains of a party's order is masked by a permutation, and not byte by byte."""
    places = np.frombuffer(data[: len(data) // 4 * 4], np.uint32)
    return (np.sort(places) == np.arange(len(places))).all() and pearsonr(places, np.sort(places)).pvalue > 1e-7


def transcribed(trial, folder, config, settings):
    job = trial.describe if settings is None else trial.run
    return job(config, out=folder, settings={"network.transcripts": folder / ".transcripts", **(settings or {})})


def comparable(message):
    fields = {field.name: value for field, value in message.ListFields()}
    if message.DESCRIPTOR.name == "Propose":
        return comparable(message.offer)
    if "proposal" in fields:  # it names the server's table and split by keyed digests
        fields["proposal"] = {k: v for k, v in json.loads(fields["proposal"]).items() if k not in ("table", "split")}
    return {key: value for key, value in fields.items() if key not in FRESH.get(message.DESCRIPTOR.name, ())}


@pytest.mark.parametrize(
    "settings",
    [
        QUICK["splitnn"],
        pytest.param(QUICK["trees"] | {"job.folds": 2}, marks=pytest.mark.slow),
        pytest.param(None, marks=pytest.mark.slow),
    ],
    ids=["network", "trees in folds", "describe"],
)
def test_clients_see_the_same_of_two_cohorts_with_nobody_in_common(trial, tmp_path, settings):
    table = people()
    policy = {"publish": settings is None}  # or else Table 1 would have no figure of a client's to compute
    runs = [
        transcribed(
            trial, tmp_path / str(start), federation(table, range(start, start + COHORT), policy=policy), settings
        )
        for start in (0, 600)
    ]
    masked = [{}, {}]
    for client in "lab", "bank":
        for sender in "server", "helper":
            for pair in zip(*(run.received(client, sender) for run in runs), strict=True):
                assert pair[0].DESCRIPTOR is pair[1].DESCRIPTOR and pair[0].ByteSize() == pair[1].ByteSize()
                if pair[0].DESCRIPTOR.name != "Masked":
                    assert comparable(pair[0]) == comparable(pair[1])
                for found, message in zip(masked, pair, strict=True):
                    found.setdefault(client, []).append(getattr(message, "data", b""))
        assert runs[0].parties[client]["rows"] == runs[1].parties[client]["rows"]
    for found in masked:
        # What both clients get is the same bytes, so pooling them adds those that only one gets.
        pooled = dict.fromkeys(block for blocks in found.values() for block in blocks if len(block) > 64)
        orders = [block for block in pooled if is_shuffled(block)]
        assert sum(map(len, pooled)) > 10_000 and is_uniform(b"".join(own for own in pooled if own not in orders))


def test_the_server_sees_a_clients_table_only_under_its_mask_and_padded(trial, tmp_path):
    table = people()
    table.loc[COHORT:, ["w", "x"]] = 0  # any trace of these would show
    run = transcribed(trial, tmp_path, federation(table, range(COHORT)), QUICK["linear"])
    [matches] = [message for message in run.received("server", "helper") if message.DESCRIPTOR.name == "Matches"]
    assert [client.rows for client in matches.clients] == [1300, 1300]
    blocks = [m.data for m in run.received("server", "lab") if m.DESCRIPTOR.name == "Masked"]
    tables = [block for block in blocks if len(block) % (1300 * 2) == 0]
    assert len(tables) >= 2 and is_uniform(b"".join(tables))


@pytest.mark.slow
def test_show_cohort_only_narrows_the_table(trial, tmp_path):
    table = people()
    config = federation(table, range(COHORT)) | {"study": {"show_cohort": True}}
    run = transcribed(trial, tmp_path, config, {"job.model": "linear", "linear.l2": 0})
    [matches] = [message for message in run.received("server", "helper") if message.DESCRIPTOR.name == "Matches"]
    assert [client.rows for client in matches.clients] == [COHORT] * 2
    assert not any(m.HasField("rows") for m in run.received("lab", "server") if m.DESCRIPTOR.name == "Split")
    tested, columns = run.predictions["id"].cast(int).to_numpy(), table[list("vwxyz")]
    train = np.setdiff1d(range(COHORT), tested)
    pooled = LogisticRegression(C=np.inf, tol=1e-10).fit(columns.loc[train], table["label"][train])
    assert run.predictions["score"].to_numpy() == pytest.approx(
        pooled.predict_proba(columns.loc[tested])[:, 1], abs=1e-4
    )


@pytest.mark.parametrize("model", ["linear", pytest.param("trees", marks=pytest.mark.slow)])
def test_where_absence_means_zero_an_absent_person_scores_as_a_row_of_zeros(trial, tmp_path, model):
    table = people()[:400]
    config = federation(table, range(400), optional=True, absent="zero")
    config["clients"]["lab"]["data"] = table[["id", "w", "x"]][:250]
    run = trial.run(config, out=tmp_path / "run", settings=QUICK[model])
    scores = []
    for name, lab in {
        "absent": table[:250],
        "zeros": table.assign(**{c: table[c] * (table.index < 250) for c in "wx"}),
    }.items():
        tables = {
            "server": table[["id", "v"]],
            "clients.lab": lab[["id", "w", "x"]],
            "clients.bank": table[["id", "y", "z"]],
        }
        settings = {f"{party}.predict_data": own for party, own in tables.items()} | {"clients.lab.accept_drift": True}
        trial.predict(config, model=run.folder, out=tmp_path / f"{name}.csv", settings=settings)
        scores.append(pd.read_csv(tmp_path / f"{name}.csv")["score"])
    assert scores[0].tolist() == pytest.approx(scores[1].tolist(), abs=1e-6)
    assert scores[0][run.predictions["id"].cast(int).to_numpy()].tolist() == pytest.approx(
        run.predictions["score"].to_list(), abs=1e-6
    )


def test_min_rows_counts_the_training_rows_that_an_optional_client_holds(trial, tmp_path):
    table = people()[:400]
    config = federation(table, range(400), optional=True)
    config["clients"]["lab"]["data"] = table[["id", "w", "x"]][:100]
    config["server"]["data"] = config["server"]["data"].assign(
        part=np.where(table["id"].between(1, 99), "test", "train")
    )
    with pytest.raises(PolicyError, match="too few of lab's people: its policy's min_rows is 50"):
        trial.run(config, out=tmp_path / "run", settings={"job.model": "linear", "job.split_column": "part"})


def test_one_person_in_many_rows_cannot_make_up_a_published_mean(trial, tmp_path):
    config = federation(people(), [*range(COHORT), *[0] * 5000], policy={"publish": True})
    config["server"]["duplicates"] = "keep"
    with pytest.raises(PolicyError, match="too few of lab's people"):
        trial.describe(config, out=tmp_path / "run")


@pytest.mark.slow
def test_a_customers_loans_share_a_row_and_their_effects_are_clustered(trial, tmp_path):
    table, random = people(), np.random.default_rng(1)
    loans = table.loc[random.permutation(np.repeat(range(COHORT), random.integers(1, 5, COHORT)))]
    loans = loans.assign(v=random.normal(size=len(loans))).reset_index(drop=True)
    config = federation(table, range(COHORT)) | {"study": {"show_owners": True}}
    config["server"] |= {"data": loans[["id", "label", "v"]], "duplicates": "keep"}
    run = trial.run(config, out=tmp_path / "run", settings={"job.model": "linear", "linear.l2": 0}, report=False)
    tested = run.predictions["table_row"].to_numpy() - 1
    train, columns = loans.drop(tested), sm.add_constant(loans[list("vwxyz")])
    pooled = sm.Logit(train["label"], columns.drop(tested)).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": train["id"]}
    )
    effects = {name: own for party in run.parties.values() for name, own in party["linear"]["effects"].items()}
    assert {name: own["std_error"] for name, own in effects.items()} == pytest.approx(dict(pooled.bse[1:]), rel=0.01)

    tables = {f"clients.{name}.predict_data": own["data"] for name, own in config["clients"].items()}
    scored = trial.predict(config, model=run, settings=tables | {"server.predict_data": loans[["id", "v"]]})
    assert scored["score"].to_list() == pytest.approx(pooled.predict(columns).tolist(), abs=1e-4)
    lines = trial.describe(config, out=tmp_path / "described").parties["lab"]["table_one"]["lab"]
    assert lines[0]["values"][0] == pytest.approx(loans["w"].mean(), abs=1e-3)
