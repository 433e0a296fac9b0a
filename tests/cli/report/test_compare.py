import re
import runpy
import shutil
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pytest
from rich.console import Console

from colonnade import load_run
from colonnade.comparison import print_comparison
from colonnade_common.errors import DataError

EXAMPLE = Path(__file__).parents[3] / "examples" / "compare"


def compared(*folders, width=200):
    console = Console(file=StringIO(), width=width)
    print_comparison(folders, console)
    return console.file.getvalue()


def rows(text):
    return {title: cells for title, *cells in (re.split(r"\s{2,}", line.strip()) for line in text.splitlines())}


@pytest.fixture(scope="module")
def runs(trial, federation, tmp_path_factory):
    changes = {
        "first": {},
        "second": {"splitnn.epochs": 3, "clients.idle.prepare": [{"step": "pca", "components": 1}]},
        "=[red]third\x1b[2J": {"job.seed": 1, "job.purpose": "=1+1"},
    }
    folder = tmp_path_factory.mktemp("compare")
    return [
        trial.run(federation("binary"), out=folder / name, settings=settings | {"job.baseline": False}, report=False)
        for name, settings in changes.items()
    ]


def test_only_settings_that_differ_stand_beside_the_results(runs):
    text = compared(runs[0].folder, runs[1].folder / "server")
    table = rows(text)
    assert {
        title: cells for title, cells in table.items() if "." in title and cells and not title.endswith(".data")
    } == {
        "splitnn.epochs": ["10", "3"],
        "clients.idle.prepare": ["none", "pca components=1"],
    }
    assert table["Test AUC"] == [f"{run.summary['test']['auc']:.3f}" for run in runs[:2]]
    sent = [float(cell[:-3]) * {"kB": 1e3, "MB": 1e6}[cell[-2:]] for cell in table["Bytes in all"]]
    assert sent == pytest.approx([run.summary["wire"]["payload_bytes"] for run in runs[:2]], rel=0.01)
    assert "different rows" not in text


def test_runs_tested_on_different_rows_are_pointed_out(runs):
    assert "different rows" in compared(runs[0].folder, runs[2].folder)


def test_no_seed_is_printed_but_only_which_runs_share_one(runs):
    table = rows(compared(*(run.folder for run in runs), width=400))
    assert table["job.seed"] == table["job.split_seed"] == ["secret 1", "secret 1", "secret 2"]


def test_users_text_stays_text_in_the_terminal(runs):
    text = compared(runs[0].folder, runs[2].folder, width=400)
    assert "\x1b" not in text
    assert r"=[red]third\x1b[2J" in text
    assert rows(text)["job.purpose"] == [r"<script>alert(2)</script> \x1b[31m [red]", "=1+1"]


def test_many_runs_all_fit_a_narrow_terminal(runs):
    text = compared(*[runs[0].folder] * 7, width=80)
    assert text.count(f"{runs[0].summary['test']['auc']:.3f}") == 7
    assert "The settings are the same." in text


def test_a_folder_without_results_is_named(runs, tmp_path):
    with pytest.raises(DataError, match=r"missing.*finished run"):
        compared(runs[0].folder, tmp_path / "missing")
    with pytest.raises(DataError, match="idle is not the server's folder"):
        compared(runs[0].folder / "idle")


@pytest.mark.slow
def test_a_setting_that_did_nothing_is_announced_and_is_no_difference(trial, federation, tmp_path, caplog):
    idle = {
        "splitnn.class_weight": {"=1+1": 2},
        "trees": {"depth": 2},
        "clients.idle.encoder": {"kind": "ddsae", "code": 1},
    }
    job = {"job.model": "linear", "job.baseline": False}
    plain, other, penalised = (
        trial.run(federation("binary"), out=tmp_path / str(number), settings=job | settings, report=False)
        for number, settings in enumerate([{}, idle, {"linear.l2": 9}])
    )
    assert plain.predictions.equals(other.predictions)
    assert caplog.messages == [
        'splitnn.class_weight.=1+1, trees.depth have no effect: this job has model = "linear".',
        "clients.idle.encoder.kind, clients.idle.encoder.code have no effect: linear models take columns as they are.",
    ]
    table = rows(compared(plain.folder, other.folder, penalised.folder))
    assert {
        title: cells for title, cells in table.items() if "." in title and cells and not title.endswith(".data")
    } == {"linear.l2": ["1.0", "1.0", "9.0"]}


def test_a_run_of_the_first_release_stands_beside_a_new_one(runs):
    old = Path(__file__).parent / "first-release"
    table = rows(compared(old, runs[0].folder, width=400))
    assert table["Test AUC"] == [f"{run.summary['test']['auc']:.3f}" for run in (load_run(old), runs[0])]
    assert table["job.model"] == ["linear", "splitnn"] and table["job.protection"] == ["open", "sealed"]


@pytest.mark.slow
def test_the_examples_send_equal_bytes_through_equal_cuts(trial, tmp_path):
    example = shutil.copytree(EXAMPLE, tmp_path / "example")
    runpy.run_path(example / "make_tables.py")
    quick = {"splitnn.epochs": 5, "job.baseline": False}
    for name in ("plain", "precomp", "ddsae"):
        pretraining = {f"clients.{side}.encoder.epochs": 3 for side in ("left", "right") if name == "ddsae"}
        trial.run(example / f"{name}.toml", out=tmp_path / name, settings=quick | pretraining, report=False)
    command = [Path(sys.executable).with_name("colonnade"), "compare", "plain", "precomp", "ddsae"]
    table = rows(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout)
    assert len(set(table["Bytes in training"])) == 1
    assert [float(accuracy) > 0.6 for accuracy in table["Test Accuracy"]] == [True] * 3
