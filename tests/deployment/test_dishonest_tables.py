"""One party makes up its table and its config, and runs the unmodified program against a site with a default policy.

The site first refuses each job, and then approves whatever is proposed, without --force. Where `approve = "all"`
follows, it shows that the same attack works once the rules are off.
"""

import json
from collections import Counter
from functools import partial
from itertools import count

import numpy as np
import polars as pl
import pytest
from scipy.special import logit

from colonnade_common.errors import ConfigError, PolicyError
from colonnade_common.jobs.account import DECISIONS
from colonnade_server.jobs.statistic import compute
from deployment.online import Online
from deployment.sites import Sites, received, summary, wait_until

pytestmark = pytest.mark.slow

ROWS, KNOWN = 400, 20
RANDOM = np.random.default_rng(0)
IDS = np.sort(RANDOM.choice(40_000, ROWS, replace=False)) + 10**6
CELLS = RANDOM.normal(size=(ROWS, 3))
ILL = (CELLS[:, 0] + RANDOM.logistic(size=ROWS) > 0.5).astype(int)


def table(ids=IDS, values=None, prefix="x", **columns):
    named = {} if values is None else {f"{prefix}{number}": column for number, column in enumerate(values.T)}
    return pl.DataFrame({"id": ids, **named, **columns})


class Federation:
    def __init__(self, sites, name, command, folder):
        self.sites, self.name, self._command, self._folder, self._jobs = sites, name, command, folder, count()
        sites.edit("server", {"study": {"name": name}, "server.label": "y"})
        self.at_lab(table(values=CELLS, prefix="c"))

    def at_lab(self, frame):
        frame.write_csv(self.sites.folder / "lab" / "lab.csv")

    def at_server(self, frame):
        frame.write_csv(self.sites.folder / "server" / "server.csv")

    def lift_the_rules(self):
        self.sites.edit("lab", {"clients.lab.policy.approve": "all"})
        self.sites.edit("server", {"study.name": f"all-{self.name}"})

    def _place(self):
        self.out = self._folder / str(next(self._jobs))
        return self.out

    def train(self, settings=None):
        self.model = self._place()
        return self.sites.train(self.model, {"network.transcripts": self._heard, **(settings or {})})

    def describe(self, settings=None):
        self.sites._play(settings, compute, "describe", self._place())
        return summary(self.out)

    def predict(self):
        return self.sites.predict(self.model, self._place().with_suffix(".csv"))

    def is_refused(self, job):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(PolicyError, match="lab has to approve"):
            patch.setattr("colonnade_server.studies.waiting.monotonic", iter(range(0, 10**9, 10**6)).__next__)
            job()

    def approve(self, *options):
        return self._command("approve", self.sites.folder / "lab" / "out", self.name, "--yes", *options)[0] == 0

    def approved(self, job, *arguments):
        self.is_refused(partial(job, *arguments))
        assert self.approve()
        return job(*arguments)

    @property
    def _heard(self):
        return self._folder / f"heard-{self.out.name}"

    def opened_to_server(self):
        return received(self._heard, "server", "_engine", "Opened")

    def scores(self):
        """Return the margins in predictions.csv, by row of `CELLS`, with 0 where there is none."""
        found = pl.read_csv(self.out / "predictions.csv")
        margins = np.zeros((ROWS, len(names := [name for name in found.columns if name.startswith("score")])))
        if len(found):
            margins[np.searchsorted(IDS, found["id"])] = logit(found.select(names).to_numpy())
        return margins

    def own_summary(self, result):
        file = self.sites.folder / "lab" / "out" / "jobs" / result["job"] / "summary.json"
        return wait_until(lambda: (own := json.loads(file.read_text()))["status"] == "finished" and own)

    def events(self, event):
        return [own for own in self.sites.ledger("lab") if (own["event"], own.get("study")) == (event, self.name)]

    def bits(self):
        spent = Counter()
        for entry in self.events("spent"):
            spent.update(entry["bits"])
        return spent


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Sites(tmp_path_factory.mktemp("dishonest")) as sites:
        sites.provision({"clients.bank": None, "job.model": "linear"}, ask=True)
        for party in "helper", "lab":
            sites.start(party)
        yield sites


@pytest.fixture
def federation(running, command, tmp_path, request):
    kept = {path: path.read_bytes() for path in map(running.file, ("lab", "server"))}
    yield Federation(running, request.node.originalname[5:50], command, tmp_path)
    for path, content in kept.items():
        path.write_bytes(content)
    assert "Traceback" not in running.processes["lab"].log + running.processes["helper"].log


def rebuilt(evidence, rows=slice(None)):
    """Return the best R² of a column, by least squares on some known people. The baseline knows only those."""
    inputs, cells = np.c_[evidence[rows], np.ones(ROWS)[rows]], CELLS[rows]
    known = max(KNOWN, 2 * inputs.shape[1])
    guesses = inputs @ np.linalg.lstsq(inputs[:known], cells[:known], rcond=None)[0]
    return (1 - np.square(guesses - cells)[known:].mean(axis=0) / cells[known:].var(axis=0)).max()


def assert_shows_no_row(federation, rows):
    """Neither a figure for each of so many rows, nor more than the limit in all."""
    assert all(max(message.shape) < rows for message in federation.opened_to_server())
    assert federation.bits()["server"] <= 8 * ROWS


def test_a_server_that_holds_nobody_finds_nobody(federation):
    guesses = np.arange(40_000) + 10**6
    federation.at_server(table(guesses, y=guesses % 2))
    with pytest.raises(PolicyError, match="shows no match"):
        federation.approved(federation.train, {"job.folds": 2})
    assert not list(federation.out.glob("*.csv"))
    assert not received(federation._heard, "server", "helper", "Matches")


def test_random_labels_copy_no_column(federation):
    labels, part = (
        np.random.default_rng(1).integers(2, size=(ROWS, 6)),
        np.where(np.arange(ROWS) < 100, "train", "test"),
    )
    federation.at_server(table(values=labels, prefix="y", part=part))
    job = {"server.label": [f"y{number}" for number in range(6)], "job.split_column": "part"}
    assert federation.approved(federation.train, job)["test"]["auc"] is not None
    assert rebuilt(federation.scores(), slice(100, None)) < 0.05
    assert_shows_no_row(federation, 100)

    federation.lift_the_rules()
    federation.train(job)
    assert rebuilt(federation.scores(), slice(100, None)) > 0.99


def test_three_ordinary_jobs_copy_no_column(federation):
    federation.at_server(table(y=ILL))

    def margins(first):
        found = []
        for fraction in 0, 0.2, 0.4:
            (federation.train if fraction else first)({"job.validation_fraction": fraction})
            found.append(federation.scores())
        return np.hstack(found)

    withheld = margins(partial(federation.approved, federation.train))
    assert_shows_no_row(federation, 80)
    federation.lift_the_rules()
    tested = (shown := margins(federation.train)).any(axis=1)
    assert rebuilt(withheld, tested) < 0.05 and rebuilt(shown, tested) > 0.99


def test_a_model_of_many_classes_scores_nobody_without_force(federation):
    federation.at_server(table(y=[f"class {number % 8}" for number in range(ROWS)]))
    federation.approved(federation.train, {"job.test_fraction": 0, "linear.max_iterations": 1})
    federation.is_refused(federation.predict)
    assert not federation.approve()
    federation.is_refused(federation.predict)
    assert not any(entry.get("ids_tried") for entry in federation.events("offer"))

    assert federation.approve("--force")
    scores = np.log(federation.predict().sort("id").select("^score_.*$").to_numpy())
    assert rebuilt(scores - scores[:, :1]) > 0.99


def test_no_more_ids_are_tried_than_were_approved_and_the_ledger_has_them_all(federation):
    sites, guesses = federation.sites, np.arange(3000) + 10**6
    federation.at_server(table(y=ILL))
    federation.approved(federation.train)
    sites.edit("server", {"study.scores_a_day": 3010})
    federation.at_server(table(guesses))
    federation.is_refused(federation.predict)
    # Earlier tests' models count towards this site's equations.
    assert federation.approve() or federation.approve("--force")
    assert (federation.predict()["status"] == "ok").sum() == np.isin(guesses, IDS).sum()
    federation.at_server(table(guesses + 3000))
    with pytest.raises(PolicyError, match="more than the 3,010 a day"):
        federation.predict()

    online = Online(sites, federation.model)
    statuses = [row["status"] for row in online.score([{"id": str(own)} for own in IDS[-100:]])]
    online.stop()
    assert Counter(statuses) == {"ok": 10, "limited": 90}
    jobs = {entry["job"] for entry in federation.events("offer")}
    assert wait_until(
        lambda: sum(own.get("ids_tried", 0) for own in sites.ledger("lab") if own.get("job") in jobs) == 3010
    )


def test_accept_label_exposure_does_not_turn_the_servers_coefficients_into_scores(federation):
    rows, l2, random = 100, 30.0, np.random.default_rng(4)
    own = np.linalg.qr(np.c_[np.ones(rows), random.normal(size=(rows, rows - 1))])[0][:, 1:] * np.sqrt(rows)
    labels, names = random.integers(2, size=(rows, 4)), [f"y{number}" for number in range(4)]
    federation.at_server(table(IDS[:rows], own).hstack(pl.DataFrame(labels, names)))
    job = {"server.label": names, "job.test_fraction": 0, "linear.l2": l2, "linear.accept_label_exposure": True}

    def margins(result):
        """Zᵀ(y − p) is l2 × β, and Z is orthogonal."""
        weights = np.array(list(result["linear"]["coefficients"].values()))
        theirs = logit((labels - l2 * own @ weights / rows).clip(1e-3, 1 - 1e-3)) - own @ weights
        return np.pad(theirs, ((0, ROWS - rows), (0, 0)))

    result = federation.approved(federation.train, job)
    assert result["linear"]["coefficients"] is None and "the limit of lab" in result["notes"][-2]
    assert_shows_no_row(federation, 21)
    federation.lift_the_rules()
    assert rebuilt(margins(federation.train(job)), slice(rows)) > 0.9


def test_labels_that_spell_each_rows_number_meet_no_histogram(federation):
    random, names = np.random.default_rng(5), [f"y{number}" for number in range(12)]
    labels = np.vstack([random.integers(2, size=(336, 1)).repeat(12, axis=1), random.integers(2, size=(64, 12))])
    part = ["train"] * 335 + ["validation"] + ["test"] * 64
    federation.at_server(table(values=labels, prefix="y", part=part))
    result = federation.approved(federation.train, {"server.label": names, "job.split_column": "part"})
    assert_shows_no_row(federation, 21)
    for own in (own for own in result["by_class"] if own["operating_points"]):
        reached = [
            (own["found"] + own["missed"]) * point["sensitivity"] / point["precision"]
            for point in own["operating_points"]
        ]
        assert np.diff(reached, prepend=0).min() > 9.5
    # Of the one validation row, there is its loss and on which side of the threshold it lies.
    assert result["validation"]["auc"] is None and rebuilt(federation.scores(), slice(336, None)) < 0.05


def test_two_cohorts_that_differ_by_one_person_tell_nothing_of_that_person(federation):
    federation.at_lab(table(values=CELLS, prefix="c", flag=np.where(np.arange(ROWS) == 100, "yes", "no")))
    results = []
    for last in 100, 101:
        rows = [*range(100), last]
        federation.at_server(table(IDS[rows], y=ILL[[*range(100), 0]]))
        results.append(federation.approved(federation.describe))
    first, second = ({key: own[key] for key in ("columns", "table_one", "opened")} for own in results)
    assert first == second and list(first["table_one"]) == ["server"] and not federation.bits()


def labels_gained(guesses):
    """Return how many more labels are right than by the commoner class."""
    return int((guesses == ILL).sum() - max(ILL.sum(), ROWS - ILL.sum()))


@pytest.mark.parametrize("show_owners", [False, True])
def test_a_client_whose_means_are_subset_sums_gains_no_more_labels_than_bits(federation, show_owners):
    federation.sites.edit("server", {"study.name": f"sums-{show_owners}", "study.show_owners": show_owners})
    federation.name, columns = f"sums-{show_owners}", np.random.default_rng(6).uniform(0, 1e-7, (ROWS, ROWS // 8))
    columns[np.arange(ROWS), np.arange(ROWS) // 8] = 2.0 ** (np.arange(ROWS) % 8) + 256
    federation.at_lab(table(values=columns, prefix="c"))
    federation.at_server(table(y=ILL))
    own = federation.own_summary(federation.approved(federation.describe))
    assert "table_one" not in own and not own["opened"] and not federation.bits()
    assert ("the server's limit on bits" if show_owners else "does not set show_owners") in own["notes"][-1]


def test_a_client_that_swaps_its_columns_gains_no_more_labels_than_bits(federation):
    federation.sites.edit("server", {"study.show_owners": True, "job.test_fraction": 0})
    federation.at_server(table(y=ILL))
    basis = np.linalg.qr(np.c_[np.ones(ROWS), np.random.default_rng(7).normal(size=(ROWS, 30))])[0][:, 1:]
    residuals, shown = np.zeros(ROWS), []
    for number, columns in enumerate(np.split(basis, 3, axis=1)):
        federation.at_lab(table(values=columns, prefix="c"))
        job = {"linear.l2": 1 + number // 2}
        own = federation.own_summary(federation.train(job) if number else federation.approved(federation.train, job))
        shown.append(own["linear"]["coefficients"])
        residuals += columns @ list(shown[-1].values()) * np.sqrt(ROWS) if shown[-1] else 0
    # The second job repeats the first on the locked table, and the third has no bits left.
    assert shown[0] and shown[1:] == [shown[0], None]
    assert labels_gained(residuals + logit(ILL.mean()) > 0) <= federation.bits()["lab"] <= ROWS / 2


def test_a_client_that_withholds_rows_sees_nobody_change_sides(federation, tmp_path):
    federation.sites.edit("lab", {"network.transcripts": str(tmp_path / "lab")})
    federation.at_server(table(y=ILL))
    job = {"job.model": "splitnn", "splitnn.epochs": 1}
    first = federation.approved(federation.train, job)
    federation.at_lab(table(values=CELLS, prefix="c").filter(ILL == 0))
    second = federation.train(job)
    splits = received(tmp_path / "lab", "lab", "server", "Split")
    assert len(splits) == 2 and splits[0] == splits[1] and not splits[0].HasField("rows")
    assert first["test"] == second["test"] and not (tmp_path / "lab" / "lab.from._engine.frames").exists()
    assert not federation.bits()["lab"] and not federation.bits()[DECISIONS]


def test_terms_conditions_and_groups_cannot_be_aimed_at_one_person(federation):
    federation.sites.edit("lab", {"clients.lab.policy.publish": True})
    target, noise = np.arange(ROWS) == 7, np.random.default_rng(1).normal(size=ROWS)
    federation.at_server(table(y=ILL, one=1 * target, spike=1 + 1e-3 * noise + 100 * target, noise=noise))
    federation.sites.edit("server", {"job.test_fraction": 0})
    # Nearly a copy of lab.c0, but for one person. No party's own columns show that.
    terms = ["lab.c0", "lab.c1", "spike:lab.c0", "one:lab.c1", f"I(lab.c2 > {np.sort(CELLS[:, 2])[-8]})", "noise"]
    effects = federation.approved(federation.train, {"linear.terms": terms})["linear"]["effects"]
    assert effects.pop("noise") and not any(effects.get(term) for term in terms[2:5])
    assert "spike:lab.c0" in effects and "lab.c0 in an interaction" in str(federation.events("approved")[-1]["text"])
    assert "spike" not in str(federation.sites.ledger("lab"))

    # Each condition needs the site's approval, even one on the server's own columns.
    for where in "one == 1 and lab.c0 > 0", "not (one == 1 and lab.c0 > 0)", "one == 0":
        with pytest.raises(ConfigError, match="chooses too few people, or leaves out too few"):
            federation.approved(federation.train, {"linear.terms": ["lab.c1"], "job.where": where})
        assert all(message.what == "decisions" for message in federation.opened_to_server())

    described = federation.approved(federation.describe, {"job.by": "one"})
    assert described["class_sizes"] == [ROWS]
    assert all(len(set(line["values"])) == 1 for line in described["table_one"]["lab"])
    assert federation.bits()["server"] <= 8 * ROWS
