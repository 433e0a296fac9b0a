import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

from colonnade import ConfigError, DataError, load_run
from colonnade_common.federation.loading import write_document
from end_to_end.files.study import IDS, LABELS, ROWS, SIGNAL, assert_as_pooled
from support import COLONNADE, open_job

KEY = {"the-number": np.arange(ROWS) // 11, "the-site": np.arange(ROWS) % 11}
KEYED = pd.DataFrame({**KEY, "x": SIGNAL}), pd.DataFrame({**KEY, "y": LABELS})


@pytest.mark.parametrize("job", [{}, {**open_job("lab"), "job.model": "splitnn", "helper.enabled": False}])
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"clients.lab.id": ["the-site", "the-number"]}, "in another order at lab"),
        ({"clients.lab.id_match": "loose"}, 'lab has id_match = "loose"'),
    ],
)
def test_a_key_that_is_made_otherwise_is_refused_and_no_name_is_sent(train, tmp_path, job, changes, words):
    with pytest.raises(ConfigError, match=f"^server: .*{words}"):
        train(*KEYED, {**job, "server.id": list(KEY), "clients.lab.id": list(KEY), **changes}, record=True)
    sent = b"".join(path.read_bytes() for path in tmp_path.rglob("*.frames"))
    assert sent and not any(word in sent for word in (b"the-site", b"thesite", b"the-number", b"Tags", b"Points"))


def test_a_key_in_another_order_is_refused_in_scoring_too(trial, train, federation):
    keys = {"server.id": list(KEY), "clients.lab.id": list(KEY)}
    config = federation(*KEYED)
    for party in config["server"], config["clients"]["lab"]:
        party["predict_data"] = party["data"]
    run = train(*KEYED, keys)
    assert run.summary["rows"]["aligned"] == ROWS and run.summary["test"]["r2"] > 0.4
    with pytest.raises(ConfigError, match="in another order at lab"):
        trial.predict(config, model=run, settings={**keys, "clients.lab.id": list(KEY)[::-1]})


@pytest.mark.parametrize("file", ["lab.xlsx", "lab.parquet"])
def test_an_id_that_lost_digits_is_refused(train, tmp_path, file):
    if file == "lab.xlsx":
        pl.DataFrame({"id": 10**15 - 2000 + 37 * np.arange(ROWS), "x": SIGNAL}).write_excel(tmp_path / file)
    else:
        pl.DataFrame({"id": np.arange(ROWS, dtype=np.float32) * 2 + 2**24, "x": SIGNAL}).write_parquet(tmp_path / file)
    with pytest.raises(DataError, match=r"^lab: .*too long, and so rounded"):
        train(tmp_path / file)


def test_names_and_birthdays_join_however_they_are_typed(train):
    names, born = [f"Müller-{code}" for code in IDS], pd.date_range("1980-01-01", periods=ROWS, freq="11D")
    server = pd.DataFrame({"name": names, "born": born.strftime("%Y-%m-%d"), "y": LABELS})
    lab = pd.DataFrame({"who": [f"MULLER {code}" for code in IDS], "dob": born.strftime("%d.%m.%Y"), "x": SIGNAL})
    settings = {"server.id": ["name", "born"], "clients.lab.id": ["who", "dob"]}
    settings |= {"server.id_match": "loose", "clients.lab.id_match": "loose"}
    assert_as_pooled(train(lab[::-1], server, settings), [SIGNAL], ids=names)
    with pytest.raises(DataError, match=r"^lab: .*cannot tell from another"):
        train(pd.concat([lab, lab[:1].assign(who="muller p0")]), server, settings)


@pytest.mark.slow
def test_every_party_that_is_shown_the_cohort_says_how_many_rows_are_shared_and_how_its_other_ids_differ(
    federation, tmp_path
):
    numbers = np.arange(960, 960 + ROWS)
    server = pd.DataFrame({"id": [f"{number:04}" for number in numbers], "y": np.where(LABELS > 9, "yes", "no")})
    config = federation(pd.DataFrame({"id": numbers, "x": SIGNAL})[5:], server)
    for party in config["server"], config["clients"]["lab"]:
        party["data"] = party["data"].name
    write_document(tmp_path / "federation.toml", config)
    command = [*COLONNADE, "run", "federation.toml", "--out", "run", "--set", "splitnn.class_weight=balanced"]
    command += ["--set", "study.show_cohort=true"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr.splitlines()

    ill = int((LABELS[40:] > 9).sum())
    for line in (
        "server: 80 of 120 rows are shared.",
        "lab: 80 of 115 rows are shared.",
        f'server: The task is binary, on 80 rows: "no" ({80 - ill}), "yes" ({ill}). "yes" is positive.',
        'splitnn.class_weight has no effect: this job has model = "linear".',
    ):
        assert line in said
    run = load_run(tmp_path / "run")
    for party, note in {"server": "All of the 40 unmatched IDs here start with 0", "lab": 'look like "999"'}.items():
        assert note in run.parties[party]["notes"][-1] and f"{party}: {run.parties[party]['notes'][-1]}" in said
    assert "80 of 120 rows are shared" in run.report.read_text(encoding="utf-8")
