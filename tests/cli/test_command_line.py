"""`demo` and `run` as users start them, and how they end."""

import re
import subprocess
import sys
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from colonnade import load_run
from colonnade_common.federation.loading import load_config
from support import COLONNADE, federation, synthetic_tables


class Launched:
    """A command, and every process that it starts."""

    def __init__(self, *arguments, cwd=None):
        self.process = psutil.Popen(
            [*COLONNADE, *map(str, arguments)], cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.workers = {}

    def look(self):
        with suppress(psutil.Error):  # one has just ended
            for child in self.process.children():
                if "colonnade.worker" in (words := child.cmdline()):
                    self.workers[words[-1]] = child

    def wait_for(self, words):
        assert any(words in line for line in self.process.stderr)
        self.look()

    def finish(self, seconds=200):
        with ThreadPoolExecutor(1) as reader:
            output, deadline = reader.submit(self.process.communicate), time.monotonic() + seconds
            while not wait([output], timeout=0.5).done:
                self.look()
                if time.monotonic() > deadline:
                    for process in self.process, *self.workers.values():
                        with suppress(psutil.Error):
                            process.kill()
                    pytest.fail(f"a process was still there after {seconds} s")
        self.out, self.err = output.result()
        psutil.wait_procs(self.workers.values(), timeout=0.1)
        assert not [worker for worker in self.workers.values() if worker.is_running() and worker.status() != "zombie"]
        assert "Traceback" not in self.err
        return self.process.returncode


@pytest.mark.slow
def test_the_demo_trains_as_four_processes_with_no_extra_and_shows_the_result(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    demo = Launched("demo", cwd=tmp_path)
    assert demo.finish() == 0
    assert set(demo.workers) == {"server", "helper", "cytology", "pathology"}
    run = load_run(next((tmp_path / "runs").iterdir()))
    accuracy, alone = (float(re.search(rf"{row}( +[\d.]+){{3}}", demo.out)[1]) for row in ("Test rows", "server alone"))
    assert alone < 0.95 <= accuracy == round(run.summary["test"]["accuracy"], 3)
    assert f"{run.summary['wire']['socket_bytes']:,}" in demo.out
    assert run.report.is_file()
    assert run.summary["protection"] == "sealed" and "open job" not in demo.err
    assert re.search(rf"scores +server +{run.summary['rows']['test']}\b", demo.out)
    assert "Everything else stayed in secret shares." in demo.out
    imported = set(re.findall(r"\| +([\w.]+)$", demo.err, re.MULTILINE))
    assert {"colonnade_helper.dealer", "colonnade_client.attempt", "colonnade_server.attempt"} <= imported
    assert not imported & {"torch", "wfdb"}


@pytest.mark.slow
def test_the_open_demo_has_both_keys_and_warns_at_every_party(tmp_path):
    demo = Launched("demo", "--open", "--out", tmp_path)
    assert demo.finish() == 0
    config = load_config(tmp_path / "federation.toml")
    assert (
        config.job.protection == "open" and [site.policy.allow_open for site in config.clients.values()] == [True] * 2
    )
    for party in "server", "cytology", "pathology":
        assert re.search(f"{party}: This is an open job.*nearly all of a client's columns.*nearly all of the", demo.err)
    assert "This job was open." in demo.out and load_run(tmp_path).summary["test"]["accuracy"] >= 0.94


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "status", "words"),
    [
        ("splitnn.epoch=3", 2, "splitnn.epoch is not a known key. Did you mean epochs?"),
        ("clients.lab.data=absent.csv", 2, "lab: {folder}/absent.csv does not exist"),
        ("server.data=absent.csv", 2, "server: {folder}/absent.csv does not exist"),
        ("clients.bank.policy.min_rows=1000", 4, "bank: refuses to train on 240 rows"),
    ],
)
def test_a_fault_ends_every_process_with_its_message_and_status(tmp_path, setting, status, words):
    config = federation(synthetic_tables(), tmp_path)
    run = Launched("run", config, "--out", tmp_path / "run", "--set", setting)
    assert run.finish() == status
    assert words.format(folder=tmp_path) in run.err


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["server", "lab", "helper", "launcher"])
def test_a_killed_process_ends_all_the_others(tmp_path, victim):
    config = federation(synthetic_tables(), tmp_path)
    run = Launched("run", config, "--out", tmp_path / "run", "--set", "job.model=trees", "--set", "trees.rounds=1000")
    run.wait_for("The task is")
    run.workers.get(victim, run.process).kill()
    status = run.finish()
    if victim != "launcher":
        assert status == 3
        assert f"{victim}: its process was killed by signal 9" in run.err


def test_help_and_the_helper_load_neither_torch_nor_the_table_reader():
    program = (
        "import sys, colonnade.main, colonnade.worker.__main__, colonnade_helper.service\n"
        "colonnade.main.app(['--help'], standalone_mode=False)\n"
        "print({'torch', 'sklearn', 'polars'} & set(sys.modules))"
    )
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "demo" in shown
    assert shown.endswith("set()\n")


def test_version_is_the_projects():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert subprocess.check_output([*COLONNADE, "--version"], text=True) == f"colonnade {project['version']}\n"
