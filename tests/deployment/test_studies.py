"""Sites with default policies. Each test has a study of its own."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from colonnade_common.errors import PolicyError
from colonnade_common.storage.checkpoints import CheckpointStore
from deployment.online import Online, applicants
from deployment.sites import ROWS, UNSHARED, Sites, received, scores, wait_until

LIST = ROWS + UNSHARED


class Study:
    def __init__(self, sites, name, command, folder):
        self.sites, self.name, self.command, self._folder, self._jobs = sites, name, command, folder, 0
        self.out = sites.folder / "lab" / "out"
        sites.edit("server", {"study": {"name": name}})

    def place(self):
        self._jobs += 1
        return self._folder / str(self._jobs)

    def train(self, settings=None, **options):
        self.model = self.place()
        return self.sites.train(self.model, settings, **options)

    def predict(self, settings=None):
        return self.sites.predict(self.model, self.place().with_suffix(".csv"), settings)

    def propose(self, settings=None, *, scoring=False):
        """Start a job that does not wait for the approval, only for the client."""
        with pytest.MonkeyPatch.context() as patch, pytest.raises(PolicyError, match="lab has to approve"):
            patch.setattr("colonnade_server.studies.waiting.monotonic", iter(range(0, 10**9, 10**6)).__next__)
            self.predict(settings) if scoring else self.sites.train(self.place(), settings)

    def approve(self, *options):
        return self.command("approve", self.out, self.name, "--yes", *options)

    def begin(self, settings=None):
        self.propose(settings)
        assert self.approve()[0] == 0
        return self.train(settings)

    def row(self, folder=None):
        return next(line for line in self.command("studies", folder or self.out)[1].splitlines() if self.name in line)

    def events(self, event):
        return [
            entry for entry in self.sites.ledger("lab") if (entry["event"], entry.get("study")) == (event, self.name)
        ]

    @property
    def copy(self):
        return self.out / "locked" / self.events("approved")[0]["lock"]["name"]


@pytest.fixture(scope="module")
def asking(tmp_path_factory):
    with Sites(tmp_path_factory.mktemp("asking")) as sites:
        sites.provision({"clients.bank": None, "job.model": "linear", "job.purpose": "Falls"}, ask=True)
        for party in "helper", "lab":
            sites.start(party)
        yield sites


@pytest.fixture
def study(asking, command, tmp_path, request):
    files = [asking.file("lab"), asking.file("server"), *asking.folder.glob("*/*.csv")]
    kept = {path: path.read_bytes() for path in files}
    yield Study(asking, f"s{abs(hash(request.node.name))}", command, tmp_path)
    for path, content in kept.items():
        path.write_bytes(content)
    assert "Traceback" not in asking.processes["lab"].log + asking.processes["helper"].log


def test_nothing_runs_until_the_site_approves_what_it_is_shown(study, tmp_path):
    sessions = study.sites.processes["helper"].log.count("opened")
    study.propose({"network.transcripts": tmp_path / "heard"})
    assert [path.name for path in (tmp_path / "heard").iterdir()] == ["server.from.lab.frames"]
    assert not received(tmp_path / "heard", "server", "lab", "Accept") and not study.events("offer")
    assert study.sites.processes["helper"].log.count("opened") == sessions
    assert "pending" in study.row() and "pending" in study.row(study.sites.folder / "server")

    status, shown = study.approve("--digest", "0" * 16)
    assert status == 4 and not study.events("approved")
    for words in "server.colonnade", "Falls", "ill (binary)", f"{LIST} IDs, with 6 columns", "lab_0, lab_1", "20 jobs":
        assert words in shown
    assert study.approve("--digest", re.search(r"Digest of this text: (\w+)", shown)[1])[0] == 0

    result = study.train()
    assert result["test"]["auc"] > 0.7 and scores(study.model).is_empty()
    assert "scores" not in [entry["what"] for entry in result["opened"]]
    for folder in study.out, study.sites.folder / "server":
        assert re.search("approved.* 1 of 20", study.row(folder))
    assert study.command("approve", study.sites.folder / "server", study.name)[0] == 2


def test_a_job_that_goes_further_proposes_a_revision_that_shows_what_differs(study):
    study.begin()
    study.propose(further := {"job.purpose": "Marketing", "job.model": "trees"})
    marked = re.findall(r"^  ([+−]) +(.*)", study.approve()[1], re.MULTILINE)
    assert marked[:2] == [("−", "Falls"), ("+", "Marketing")] and "gain" in marked[2][1]
    assert study.train(further)["status"] == "finished"

    table = pl.read_csv(path := study.sites.folder / "server" / "server.csv")
    table.reverse().write_csv(path)
    assert study.train(further)["status"] == "finished"
    table.with_columns(ill=pl.when(pl.col("id") == "P1").then(1 - pl.col("ill")).otherwise("ill")).write_csv(path)
    study.propose(further)


def test_jobs_read_the_locked_copy_and_say_that_the_file_has_changed(study):
    first = study.begin()
    table = pl.read_csv(path := study.sites.folder / "lab" / "lab.csv")
    table.head(300).with_columns(lab_0=pl.col("lab_5")).write_csv(path)
    second = study.train()
    assert (second["test"], second["rows"]) == (first["test"], first["rows"])
    assert [sum("has changed" in note for note in run["notes"]) for run in (first, second)] == [0, 1]
    assert {file.stat().st_mode & 0o777 for file in study.copy.iterdir()} == {0o600}

    # A column that the site now leaves out must not stay in through the copy, nor another table come in by that way.
    study.sites.edit("lab", {"clients.lab.exclude": ["lab_1"]})
    study.propose()
    assert "Left out: lab_1" in study.approve()[1] and not study.copy.exists()
    with pytest.raises(PolicyError, match="no longer has the table that it locked"):
        study.train()


def test_a_study_has_only_its_jobs(study):
    study.begin({"study.jobs": 1})
    with pytest.raises(PolicyError, match=r"has served the 1 job .* Raise study\.jobs"):
        study.train({"study.jobs": 1})
    assert study.begin({"study.jobs": 2})["study"]["jobs"] == 2


def test_a_list_of_guesses_gets_no_match_and_no_count(study, tmp_path):
    table = pl.read_csv(path := study.sites.folder / "server" / "server.csv")
    guesses = pl.concat([table] * 50).with_columns(id=pl.format("G{}", pl.int_range(pl.len())))
    pl.concat([table, guesses]).write_csv(path)
    with pytest.raises(PolicyError, match=r"too few .* check that `id`") as refusal:
        study.begin({"network.transcripts": tmp_path / "heard"})
    from_helper = str(refusal.value).partition("As for the IDs here")[0]
    assert not re.search(r"\d", from_helper) and not received(tmp_path / "heard", "server", "helper", "Matches")


def test_with_a_wrong_id_each_end_is_told_what_its_own_ids_look_like(study):
    table = pl.read_csv(path := study.sites.folder / "lab" / "lab.csv")
    table.with_columns(id=pl.int_range(pl.len()) + 10**6).write_csv(path)
    before = len((lab := study.sites.processes["lab"]).log)
    with pytest.raises(PolicyError, match=r"check that `id`.* As for the IDs here") as refusal:
        study.begin()
    lab.await_line("As for the IDs here", after=before)
    assert "check that `id`" in lab.log[before:]
    assert str(refusal.value).partition("As for the IDs here")[2] not in lab.log[before:]


def test_what_the_policy_refuses_is_not_put_up_for_approval(study):
    with pytest.raises(PolicyError, match=r"^lab: refuses an open job"):
        study.train({"job.model": "splitnn", "job.protection": "open"})
    assert not study.events("proposed") and study.events("offer")[0]["decision"] == "refused"


def test_an_open_job_without_a_helper_needs_approval_too(study):
    study.sites.edit("lab", {"clients.lab.policy.allow_open": True})
    job = {
        "job.model": "trees",
        "job.protection": "open",
        "clients.lab.privacy.bin_epsilon": 2,
        "helper.enabled": False,
    }
    study.propose(job)
    shown = " ".join(study.approve()[1].split())
    assert "Open jobs" in shown and "(with bin_epsilon = 2)" in shown and "Who is in the cohort" in shown
    assert study.train(job)["protection"] == "open"
    study.propose(job | {"clients.lab.privacy.bin_epsilon": 8})
    study.propose(job, scoring=True)
    assert study.approve()[0] == 4 and study.approve("--force")[0] == 0
    assert (study.predict(job)["status"] == "ok").sum() == ROWS


@pytest.mark.slow
def test_each_model_is_approved_for_scoring_and_its_ids_are_counted(study):
    study.begin()
    study.propose(scoring=True)
    assert f"{LIST} IDs tried a day" in study.approve("--force")[1]
    assert (study.predict()["status"] == "ok").sum() == ROWS
    with pytest.raises(PolicyError, match=f"more than the {LIST} a day"):
        study.predict()
    assert [entry.get("ids_tried") for entry in study.events("offer")] == [None, LIST, None]

    study.command("audit", study.out)
    page = (study.out / "audit.html").read_text()
    for words in (
        f"{LIST} IDs tried",
        f"{ROWS} rows scored",
        study.events("approved")[1]["digest"][:16],
        f"{LIST} rows brought, any of which could have been used",
    ):
        assert words in page
    assert set(pl.read_csv(study.out / "audit-scored.csv")["id"]) == {f"P{row}" for row in range(ROWS)}

    # The lab has six columns, so the third model's output at the latest reaches half of them.
    for last in False, True:
        study.train()
        study.propose(scoring=True)
        status, shown = study.approve(*["--force"] * (not last))
    assert status == 4 and "beside the 6 columns" in shown and "--force" in shown
    assert study.approve("--force")[0] == 0 and study.events("approved")[-1]["forced"]


@pytest.mark.slow
def test_a_waiting_job_starts_on_approval_and_stops_on_withdrawal(study, tmp_path):
    sites, endless = study.sites, {"job.model": "splitnn", "splitnn.epochs": 10_000, "job.checkpoint_seconds": 0}
    server = sites.start_server(tmp_path / "impatient", endless, "--wait", 8)
    assert server.wait() == 4 and f"colonnade approve DIR {study.name}" in server.log
    server = sites.start_server(tmp_path / "job", endless)
    server.await_line("has to approve")
    sites.processes["lab"].kill()
    study.approve()
    sites.start("lab")
    wait_until(lambda: "train" in CheckpointStore(tmp_path / "job").latest(), lambda: server.log)
    assert study.copy.exists()
    study.approve("--withdraw")
    assert not study.copy.exists()
    assert server.wait() == 4 and "lab: has withdrawn" in server.log
    with pytest.raises(PolicyError, match="lab has withdrawn"):
        study.train()
    assert "ended" in study.row() and "ended" in study.row(sites.folder / "server")


@pytest.mark.slow
def test_online_ids_count_with_batches_through_a_kill_and_withdrawal_ends_the_session(study):
    sites = study.sites
    sites.edit("server", {"study.scores_a_day": LIST + 10})
    study.begin()
    study.propose(scoring=True)
    study.approve("--force")
    study.predict()
    online, held = Online(sites, study.model), [row for row in applicants(sites) if row["id"].startswith("P")]
    guesses = [held[number] | {"id": f"G{number}"} for number in range(6)]
    assert {row["status"] for row in online.score(guesses)} == {"unmatched"}
    sites.processes["lab"].kill()
    online.await_health("down")
    sites.start("lab")
    online.await_health("ok")
    assert sorted(row["status"] for row in online.score(held[:6])) == ["limited"] * 2 + ["ok"] * 4
    assert {row["status"] for row in online.score([*held[:3], *guesses])} == {"limited"}

    study.approve("--withdraw")
    online.await_health("down")
    assert "withdrawn" in online.post(held[:1]).text
    online.stop()
    sessions = {entry["job"] for entry in study.events("offer")}
    served = [entry for entry in sites.ledger("lab") if entry["event"] == "served" and entry["job"] in sessions]
    assert [sum(entry[key] for entry in served) for key in ("ids_tried", "scored_rows")] == [10, 4]


def test_a_model_of_an_earlier_release_needs_approval_too(trial, tmp_path):
    saved = Path(__file__).parents[1] / "compatibility" / "format1"
    shutil.copytree(saved, tmp_path / "saved")
    config, model = tmp_path / "saved" / "linear.toml", tmp_path / "saved" / "linear"
    asked = trial.predict(
        config, model=model, out=tmp_path / "asked.csv", settings={"clients.lab.policy.approve": "ask"}
    )
    assert asked.equals(trial.predict(config, model=model))


def test_a_ledger_of_an_earlier_release_opens(command, tmp_path):
    (tmp_path / "ledger.jsonl").write_text(
        '{"format": 1, "time": "2025-01-02T03:04:05+00:00", "job": "ab", "event": "offer", "asked_by": "server", '
        '"decision": "accepted", "kind": "train", "model": "trees", "purpose": "<b>Old</b>"}\n'
        '{"format": 1, "time": "2025-01-02T03:05:05+00:00", "job": "ab", "event": "end", "status": "finished", '
        '"rows": 70}\n{"format": 1, "ti'
    )
    assert command("studies", tmp_path) == (0, "No study has been proposed here.\n")
    assert command("audit", tmp_path)[0] == 0
    page = (tmp_path / "audit.html").read_text()
    assert "&lt;b&gt;Old" in page and "70 rows" in page and "2025-01-02 03:04" in page


def test_check_says_what_would_be_proposed_and_writes_nothing(sites, command):
    before = set(sites.provision(ask=True).folder.rglob("*"))
    said = command("check", sites.file("server"))[1]
    for words in 'as the study "ill"', f"{LIST} IDs, with 6 columns", "20 jobs until", "Nothing runs at a site that":
        assert words in said
    assert set(sites.folder.rglob("*")) == before
