"""`colonnade split` writes files that put the table together again, and settings that load."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import typer
from typer.testing import CliRunner

from colonnade.commands.split import split as command
from colonnade_common.data.tables import read_table
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.loading import load_config


@pytest.fixture
def patients():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient": [f"{number:03}" for number in range(60)],
            "age": random.integers(20, 90, 60),
            "sex": random.choice(["F", "M"], 60),
            "hiv": random.choice(["neg", "pos"], 60),
            **{name: random.normal(size=60) for name in ("a", "b, c", "d")},
            "grade": ["high"] * 20 + ["low"] * 40,
        }
    )


@pytest.fixture
def split(tmp_path):
    """Run the command on a frame or a path. Return the settings, each party's file, and what it printed."""

    def split(table, *options, out="out"):
        if isinstance(table, pd.DataFrame):
            table.to_csv(tmp_path / "table.csv", index=False)
            table = tmp_path / "table.csv"
        app = typer.Typer()
        app.command()(command)
        result = CliRunner().invoke(app, [str(table), "--out", str(tmp_path / out), *options], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        config = load_config(tmp_path / out / "federation.toml")
        files = {
            name: pd.read_csv(party.data, dtype={0: str}, index_col=0)
            for name, party in {"server": config.server, **config.clients}.items()
        }
        return config, files, result.output

    return split


@pytest.mark.parametrize("method", ["contiguous", "random", "score"])
def test_the_files_join_into_the_table(split, patients, method):
    options = ["--label", "grade", "--id", "patient", "--clients", "2", "--server-columns", "2", "--method", method]
    config, files, output = split(patients, *options)
    expected = patients.set_index("patient")
    pd.testing.assert_frame_equal(pd.concat(files.values(), axis=1), expected, check_like=True)
    assert [file.shape[1] for file in files.values()] == [3, 2, 2]
    assert "grade" in files["server"]
    assert len({tuple(file.index) for file in files.values()}) == 3
    assert config.server.positive == "high"
    assert "Next: colonnade run" in output


@pytest.mark.parametrize("method", ["contiguous", "random", "score"])
def test_quasi_identifiers_and_sensitive_columns_part(split, patients, method):
    options = ["--quasi-identifiers", "age,sex", "--sensitive", "hiv", "--sensitive", "b, c", "--method", method]
    _, files, _ = split(patients, "--label", "grade", "--id", "patient", *options)
    assert set(files["client1"]) >= {"age", "sex"}
    assert set(files["client2"]) >= {"hiv", "b, c"}


def test_the_seed_decides_a_random_deal(split, patients):
    options = ["--label", "grade", "--method", "random", "--seed"]
    first, again, other = (split(patients, *options, seed, out=out)[1]["client1"] for out, seed in ["a1", "b1", "c2"])
    assert first.equals(again)
    assert list(first) != list(other)


def test_rows_by_makes_each_shard_a_relay_group(split, patients):
    config, files, _ = split(patients, "--label", "grade", "--id", "patient", "--rows-by", "sex")
    assert config.groups() == [["client1-f", "client1-m"], ["client2-f", "client2-m"]]
    for female, male in config.groups():
        assert list(files[female]) == list(files[male])
        assert set(files[female].index) == set(patients.query("sex == 'F'")["patient"])
        assert set(files[male].index) == set(patients.query("sex == 'M'")["patient"])
        assert config.clients[female].policy.relay_with == [male]


def test_nothing_a_client_gets_shows_the_order_of_a_sorted_table(split, patients):
    _, files, output = split(patients.drop(columns="patient").assign(n=range(60)), "--label", "grade")
    assert '"n", which looks like a row number' in output
    assert not any("n" in file for file in files.values())
    high = files["server"]["grade"] == "high"
    for order in (sorted(high.index), files["client1"].index):
        assert abs(np.corrcoef(high[order], range(60))[0, 1]) < 0.45


def test_party_files_need_no_format_settings(split, tmp_path):
    lines = ["Größe;Tag;PLZ;y", "1.234,5;01.02.24;01067;0", "2,5;03.04.24;80331;1", "offen;05.06.24;01067;0"]
    (tmp_path / "de.csv").write_text("\n".join(lines), encoding="cp1252")
    options = ["--encoding", "cp1252", "--date-format", "%d.%m.%y", "--missing", "offen", "--type", "PLZ=category"]
    config, _, _ = split(tmp_path / "de.csv", "--label", "y", "--clients", "1", *options)
    client = config.clients["client1"]
    features = read_table(client.data, client, section="clients.client1").features.sort("Tag")
    assert [(size, day.month, code) for size, day, code in features.rows()] == [
        (1234.5, 2, "01067"),
        (2.5, 4, "80331"),
        (None, 6, "01067"),
    ]


def test_party_files_hold_what_was_read(split, tmp_path):
    lines = ["id;kg;smokes;ward;y", "a;70 kg;-1;x;9,6", "a;80 kg;-1;w;9,6", "b;60 kg;0;?;1.234", "c;50 kg;1;x;8"]
    (tmp_path / "visits.csv").write_text("\n".join(lines))
    options = ["--id", "id", "--duplicates", "aggregate", "--missing-in", "smokes=-1", "--clients", "1"]
    config, files, output = split(tmp_path / "visits.csv", "--label", "y", *options)
    expected = {"y": [9.6, 1234, 8], "kg": [75, 60, 50], "smokes": [np.nan, 0, 1], "ward": ["w", np.nan, "x"]}
    joined = pd.concat(files.values(), axis=1).sort_index()
    pd.testing.assert_frame_equal(joined, pd.DataFrame(expected, index=joined.index))
    assert config.job.task == "regression"
    assert "The task is regression, on 3 rows" in output


def test_an_id_column_with_an_empty_name_is_kept(split, patients):
    config, files, _ = split(patients.rename(columns={"patient": ""}), "--label", "grade", "--id", "")
    assert config.server.id == ""
    assert sorted(files["client1"].index) == list(patients["patient"])


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csc_matrix])
def test_a_matlab_file_splits_as_it_is(split, tmp_path, store):
    features, classes = np.random.default_rng(0).normal(size=(48, 7)), np.arange(48) % 12 + 1
    scipy.io.savemat(tmp_path / "wide.mat", {"X": store(features), "Y": classes[:, None]})
    config, files, _ = split(tmp_path / "wide.mat")
    joined = pd.concat(files.values(), axis=1).sort_values("x1")
    np.testing.assert_array_equal(joined, np.column_stack([classes, features])[features[:, 0].argsort()])
    assert config.job.task == "multiclass"


def test_a_published_matlab_file_splits_as_it_is(split, shared_data):
    _, files, _ = split(shared_data / "wide/lymphoma.mat")
    published = scipy.io.loadmat(shared_data / "wide/lymphoma.mat")
    joined = pd.concat(files.values(), axis=1).to_numpy()
    assert sorted(joined.tolist()) == sorted(np.hstack([published["Y"], published["X"]]).tolist())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "with --label"),
        ("--label grde", 'Did you mean "grade"'),
        ("--label grade --id grade", "both --label and --id"),
        ("--label grade --id sex", "repeated values .* --duplicates first"),
        ("--label grade --clients 7", "6 usable columns, too few for 7 clients"),
        ("--label grade --positive medium", 'not a class of "grade": "high", "low"'),
        ("--label grade --rows-by a", "2 to 20 values"),
        ("--label grade --clients 1 --quasi-identifiers age --sensitive hiv", "Raise --clients"),
        ("--label grade --type age=text", "--type takes"),
        ("--label grade --encoding klingon", "--encoding: must name"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_written(split, patients, tmp_path, options, message):
    with pytest.raises(ColonnadeError, match=message):
        split(patients, *options.split())
    assert not (tmp_path / "out").exists()


def test_split_never_writes_over_a_file(split, patients, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/client2.csv").write_text("mine")
    with pytest.raises(ColonnadeError, match=r"client2\.csv exists"):
        split(patients, "--label", "grade")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]


@pytest.mark.parametrize(("options", "protection"), [([], "sealed"), (["--open"], "open")])
def test_only_open_writes_the_keys_of_an_open_job(split, patients, options, protection):
    config, _, _ = split(patients, "--label", "grade", "--rows-by", "sex", *options)
    assert config.protection == protection
    assert [site.policy.allow_open for site in config.clients.values()] == [bool(options)] * 4
    assert not config.splitnn.model_fields_set


def test_kept_duplicates_stay_at_the_server_with_the_columns_in_which_they_differ(split, patients):
    table = pd.concat([patients, patients[:10].assign(age=patients["age"][:10] + 1)])
    config, files, _ = split(table, "--label", "grade", "--id", "patient", "--duplicates", "keep")
    assert config.server.duplicates == "keep" and list(files["server"]) == ["grade", "age"]
    assert sorted(files["server"]["age"]) == sorted(table["age"])
    assert [sorted(files[name].index) for name in config.clients] == [sorted(patients["patient"])] * 2


def test_a_flag_of_censoring_needs_its_event_named_and_may_have_several_reasons(split, patients):
    table = patients.assign(CNSR=np.arange(len(patients)) % 3)
    with pytest.raises(ColonnadeError, match="is the event, pass --positive"):
        split(table, "--label", "CNSR", "--time", "age", out="unsaid")
    config, files, output = split(table, "--label", "CNSR", "--time", "age", "--positive", "0")
    assert config.server.positive == "0" and files["server"]["CNSR"].nunique() == 3
    assert 'Took "1", "2" in "CNSR" as censored' in output


def test_a_time_stays_with_the_labels_and_makes_the_task_survival(split, patients):
    config, files, output = split(patients, "--label", "hiv", "--positive", "pos", "--time", "age", "--id", "patient")
    assert (config.job.task, config.job.model, config.server.time) == ("survival", "linear", "age")
    assert files["server"]["age"].sort_index().tolist() == patients["age"].tolist()
    assert '"pos" is the event' in output
    with pytest.raises(ColonnadeError, match='which value of "grade" is the event'):
        split(patients, "--label", "grade", "--time", "age", out="unsaid")
    with pytest.raises(ColonnadeError, match='the time column "a" has'):
        split(patients, "--label", "grade", "--positive", "high", "--time", "a", out="negative")
