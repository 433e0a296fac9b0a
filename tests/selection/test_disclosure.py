import json

import numpy as np
import pytest
import scipy.io
from scipy.stats import chisquare

from colonnade_client.site.disclosure import Disclosure
from colonnade_client.site.ledger import Ledger
from colonnade_common.errors import DataError, PolicyError
from colonnade_common.wire.products_pb2 import MaskedBlock, ShareBlock
from selection.pooled import correlated, federation, kept, standardised


def tags(*numbers):
    return [number.to_bytes(16, "big") for number in numbers]


@pytest.fixture
def site(tmp_path):
    """Return a function that opens the ledger anew, as each job does. The default limit is five questions."""

    def opened(table="lab.csv", columns="xy", ids=range(100), limit=0.05):
        ledger = Ledger(tmp_path / "ledger.jsonl")
        return Disclosure(ledger, job="job", table=table, columns=columns, ids=list(map(str, ids)), limit=limit)

    return opened


def test_questions_add_up_over_jobs_and_a_repeated_one_counts_once(site):
    site().record_elimination(tags(1, 2, 3))
    assert site().allows(tags(3, 2, 1, 4, 5))
    assert not site().allows(tags(4, 5, 6))
    assert not site(ids=range(1, 101)).allows(tags(1, 2, 3))  # on other rows they are other questions


def test_one_tag_cannot_cover_several_vectors(site):
    assert not site().allows(tags(1) * 6)


def test_only_another_name_and_other_columns_make_another_table(site):
    site().record_elimination(tags(1, 2, 3))
    assert [site(table="new.csv").room, site(columns="xyz").room, site(table="new.csv", columns="z").room] == [2, 2, 5]


def test_class_screens_pass_any_limit_up_to_a_quarter_of_the_rows(site):
    for job in range(5):
        site(limit=0).record_screen(tags(*range(5 * job, 5 * job + 5)), classes=True)
    site(limit=0).record_screen(tags(0, 1), classes=True)
    with pytest.raises(PolicyError, match="26 equations"):
        site(limit=0).record_screen(tags(99), classes=True)


@pytest.mark.parametrize(("limit", "room"), [(0.29, 29), (0.059, 5), (1e-9, 0)])
def test_the_limit_is_a_share_of_the_training_rows(site, limit, room):
    assert site(limit=limit).room == room


def test_a_damaged_entry_is_never_taken_for_no_disclosure(site, tmp_path):
    (tmp_path / "ledger.jsonl").write_text(json.dumps({"event": "disclosure", "table": "lab.csv"}) + "\n")
    with pytest.raises(DataError, match="damaged"):
        site()


def example(**options):
    generator, x = correlated(0, rows=400, columns=12)
    y = standardised(x)[:, ::3].sum(axis=1) + generator.normal(size=400)
    return federation(x, y, (4, 4, 4), train=320, select={}, **options)


def test_a_site_refuses_the_elimination_once_its_limit_is_spent(trial, tmp_path):
    config = example()  # thirteen questions, of the sixteen allowed

    def job(name, **settings):
        return trial.run(config, out=tmp_path / name, settings=settings, ledgers=tmp_path / "ledgers", report=False)

    first, again = job("first"), job("again", **{"job.seed": 1})
    assert first.summary["selection"]["eliminated"]
    assert again.summary["selection"]["eliminated"]
    config["server"]["data"] = config["server"]["data"][1:]
    other = job("other")
    assert not other.summary["selection"]["eliminated"]
    assert "room for 1 at a and 1 at b" in other.summary["selection"]["note"]
    assert len(kept(other)) == 12


def test_one_refusal_spares_every_client_the_elimination(trial, tmp_path):
    config = example()
    config["clients"]["b"]["policy"] = {"max_disclosure": 0.01}
    run = trial.run(config, out=tmp_path, record=True, report=False)
    assert not run.summary["selection"]["eliminated"]
    assert "OwnGram" not in {type(message).__name__ for name in "ab" for message in run.received("server", name)}


def test_a_screen_against_a_number_is_refused_beyond_the_limit(trial, tmp_path):
    with pytest.raises(PolicyError, match="max_disclosure = 0 allows 0"):
        trial.run(example(policy={"max_disclosure": 0}), out=tmp_path, report=False)


def test_a_rare_column_is_withheld_however_well_it_predicts(trial, tmp_path):
    generator = np.random.default_rng(0)
    x = np.column_stack([generator.normal(size=400), *(np.arange(400) % 32 == j for j in (1, 2, 3))]).astype(float)
    x[[1, 3], [1, 3]] = 0  # nine training rows in x1 and x3, and ten in x2
    y = x @ [1, 9, 9, 9] + generator.normal(size=400)
    run = trial.run(federation(x, y, (1, 2, 1), train=320, select={}), out=tmp_path, record=True, report=False)

    assert kept(run) == [0, 2]
    assert run.summary["selection"]["counts"]["candidates"] == {"server": 1, "a": 1, "b": 0}
    assert not [message for message in run.received("server", "b") if isinstance(message, MaskedBlock)]


def test_the_printed_protocol_gives_allaml_away_and_ours_refuses(trial, shared_data, tmp_path):
    data = scipy.io.loadmat(shared_data / "wide" / "ALLAML.mat")
    order = np.random.default_rng(0).permutation(72)
    x, y = data["X"][order, :400], data["Y"].ravel()[order] - 1
    ours, theirs = standardised(x[:50, :200]), standardised(x[:50, 200:])

    def error(vectors):
        """How far from the client's columns the server gets by solving their products with `vectors`."""
        solved = np.linalg.lstsq(vectors.T, vectors.T @ theirs, rcond=1e-10)[0]
        return np.linalg.norm(solved - theirs) / np.linalg.norm(theirs)

    assert error(ours) < 1e-11  # as printed, the server gets the product with all its own columns

    # Asking for every column, or for as many as the rows can test, gets the server one product: with the label.
    config = federation(x, y, (200, 200), train=50, linear={"accept_label_exposure": True})
    for keep, reason in [(400, "at most 48"), (48, "disclosure limit")]:
        run = trial.run(config, out=tmp_path / str(keep), settings={"select.keep": keep}, record=True, report=False)
        assert reason in run.summary["selection"]["note"]
        shares = [message.values for message in run.received("server", "a") if isinstance(message, ShareBlock)]
        assert [share.shape[1] for share in shares] == [1]
    assert error(standardised(y[:50, None])) > 0.9


def test_what_each_party_receives_is_fresh_and_uniform_and_the_helper_gets_only_shapes(trial, tmp_path):
    config = example()
    runs = [trial.run(config, out=tmp_path / name, record=True, report=False) for name in ("one", "two")]
    assert runs[0].predictions.equals(runs[1].predictions)

    def words(receiver, sender):
        messages = [message for run in runs for message in run.received(receiver, sender)]
        blocks = [message.values.data for message in messages if isinstance(message, MaskedBlock | ShareBlock)]
        return np.frombuffer(b"".join(blocks), np.uint64)

    for receiver, senders in {"server": ["a", "b", "helper"], "a": ["server"], "b": ["server"]}.items():
        seen = np.concatenate([words(receiver, sender) for sender in senders])
        assert len(np.unique(seen)) == len(seen) > 5000
        for byte in seen.view(np.uint8).reshape(-1, 8).T:
            assert chisquare(np.bincount(byte, minlength=256)).pvalue > 1e-9

    kinds = [type(message).__name__ for message in runs[0].received("helper", "server")]
    assert set(kinds[kinds.index("DealProducts") :]) <= {"DealProducts", "DealCrossProduct", "CloseSession"}
