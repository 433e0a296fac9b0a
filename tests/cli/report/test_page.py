import base64
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from sklearn import metrics

from colonnade import load_run
from colonnade.report import write_report
from colonnade_common.models import SPECS
from support import open_job


class Page(HTMLParser):
    def __init__(self, run):
        super().__init__()
        self.source = (run.folder / "server" / "report.html").read_text(encoding="utf-8")
        self.tags, self.attributes, self.rows, self.text = [], set(), [], ""
        self._in_cell = False
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self._in_cell = True

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell and data.strip():
            self.rows[-1].append(data.strip())

    def numbers(self, title):
        row = next(row for row in self.rows if row and row[0] == title and re.fullmatch(r"[−\d.,]+", row[-1]))
        return [float(cell.replace("−", "-")) for cell in row[1:] if not cell.startswith("95%")]


CASES = [("binary", "splitnn"), ("multiclass", "trees"), ("multilabel", "splitnn"), ("regression", "linear")]


@pytest.fixture(scope="module")
def runs(trial, federation, tmp_path_factory):
    return {
        task: trial.run(federation(task), out=tmp_path_factory.mktemp(task) / "run", settings={"job.model": model})
        for task, model in CASES
    }


@pytest.fixture(params=[task for task, _ in CASES])
def run(request, runs):
    return runs[request.param]


def test_the_page_says_what_each_partner_added(run):
    page, summary = Page(run), run.summary
    metric = "r2" if summary["task"] == "regression" else "auc"
    whole = summary["test"][metric]
    expected = {"Server alone": summary["baseline"], **{f"With {n} blank": m for n, m in summary["without"].items()}}
    assert len(expected) == 3
    for title, scores in expected.items():
        value, change = page.numbers(title)[:2]
        assert value == pytest.approx(scores[metric], abs=5.1e-4)
        assert change == pytest.approx(scores[metric] - whole, abs=1.6e-3)  # a paired difference is rounded by itself
    assert "The model relies most on strong." in page.text


def test_each_interval_encloses_the_summarys_metric(run):
    tiles = re.findall(r"Test \S+\s+(\S+)\s+95%: (\S+) to (\S+)", Page(run).text.replace("−", "-"))
    assert len(tiles) >= 2
    assert all(pytest.approx(float(value), abs=1e-3) in run.summary["test"].values() for value, _, _ in tiles)
    assert all(float(low) < float(value) < float(high) for value, low, high in tiles)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_confusion_matrix_counts_the_predictions(runs, task):
    run = runs[task]
    classes, table = run.summary["classes"], run.predictions
    expected = metrics.confusion_matrix(table["label"], table["prediction"], labels=classes)
    assert [Page(run).numbers(name) for name in classes] == expected.tolist()


def test_each_of_several_labels_has_its_own_counts(runs):
    run = runs["multilabel"]
    for name in run.summary["classes"]:
        actual, predicted = (run.predictions[f"{kind}_{name}"].cast(int) for kind in ("label", "prediction"))
        (_, false_alarms), (missed, found) = metrics.confusion_matrix(actual, predicted)
        assert Page(run).numbers(name) == [found, missed, false_alarms]


def test_users_text_stays_text_and_the_page_loads_nothing(run):
    page = Page(run)
    assert all(text in page.text for text in ["<script>alert(2)</script>", *run.summary["classes"]])
    assert page.tags.count("svg") == (4 if run.summary["task"] == "binary" else 2)
    assert not {"script", "link", "img", "iframe"} & set(page.tags)
    # Its only links save its own drawings.
    links = re.findall(r'href="([^"#]+)"', page.source)
    assert "src" not in page.attributes and links
    for prefix, drawing in (link.split(",") for link in links):
        tags = {part.tag.partition("}")[2] for part in ElementTree.fromstring(base64.b64decode(drawing)).iter()}
        assert prefix == "data:image/svg+xml;base64" and not tags & {"script", "a", "image", "foreignObject"}
    assert "url(" not in page.source


def test_the_page_counts_columns_and_holds_no_clients_column_name_id_seed_or_path(run):
    page = Page(run)
    assert all(
        [party, *[count] * 3] in page.rows for party, count in {"server": "1", "strong": "3", "idle": "2"}.items()
    )
    assert not re.search(r"secret_(?!server)|patient\d|918273645|\.csv|\.parquet", page.source)


@pytest.mark.slow
def test_what_a_party_learns_follows_the_job(runs, trial, federation, tmp_path):
    settings = {**open_job("idle", "strong"), "job.baseline": False, "splitnn.epochs": 1}
    trained = Page(trial.run(federation("binary"), out=tmp_path / "open", settings=settings)).text
    assert "Open split network" in trained
    assert "nearly all of the labels" in trained and "nearly all of a client's columns" in trained
    settings |= {"helper.enabled": False, "splitnn.frozen": True}
    settings |= {f"clients.{name}.prepare": [{"step": "pca", "components": 1}] for name in ("idle", "strong")}
    frozen = Page(trial.run(federation("binary"), out=tmp_path / "run", settings=settings)).text
    assert "gradient" not in frozen and "The helper" not in frozen and "Server alone" not in frozen
    assert "A code for every row" in frozen


def test_both_pages_say_whether_a_client_was_told_the_cohort(runs, trial, federation, tmp_path):
    settings = {"job.model": "linear", "job.baseline": False, "study.show_cohort": True}
    shown = trial.run(federation("binary"), out=tmp_path / "run", settings=settings)
    for run, is_told in (runs["binary"], False), (shown, True):
        server, site = Page(run).text, (run.folder / "strong" / "report.html").read_text(encoding="utf-8")
        assert ("Which of its people are in the cohort" in server) == is_told
        assert ("but not which of its people are in the cohort" in server) != is_told
        assert "Which of them are test rows" not in server
        assert ("could have been used" in site) == ("but not who is in it" in site) != is_told


def test_a_sealed_jobs_page_words_and_counts_what_its_spec_opened(run):
    page, spec = Page(run), SPECS[run.summary["model"]]
    assert f"Sealed {spec.title.lower()}" in page.text and "nearly all" not in page.text
    found = {entry["what"] for entry in run.summary["opened"]}
    assert found >= {"scores", "loss", "metrics", "curves"}
    for opening in spec.opens:
        assert (opening.words.lower() in page.text.lower()) == (opening.what in found)
    for entry in run.summary["opened"]:
        assert [entry["what"], entry["to"], f"{entry['values']:,}", f"{entry['bits']:,}"] in page.rows


def test_a_run_of_the_first_release_still_gets_a_page(tmp_path):
    run = load_run(shutil.copytree(Path(__file__).parent / "first-release", tmp_path / "run"))
    write_report(run.folder / "server")
    page = Page(run)
    assert page.numbers("Federation")[0] == pytest.approx(run.summary["test"]["auc"], abs=5e-4)
    assert "Open linear model" in page.text and "from a release that sealed none" in page.text


@pytest.mark.slow
def test_each_owner_alone_is_shown_where_its_bins_are_cut(trial, federation, tmp_path):
    config = federation("binary")
    for party in config["server"], config["clients"]["strong"]:
        party["prepare"] = [{"step": "bin", "bins": 2}]
    config["clients"]["strong"]["policy"] = {"publish": True}
    run = trial.run(
        config, out=tmp_path, settings={"job.model": "linear", "job.test_fraction": 0, "job.baseline": False}
    )
    pages = {party: (run.folder / party / "report.html").read_text(encoding="utf-8") for party in run.parties}
    for party, own in ("server", config["server"]), ("strong", config["clients"]["strong"]):
        column = own["data"][f"secret_{party}_0"]
        edge = run.parties[party]["bins"][column.name]["above"]
        assert (column > edge).mean() == pytest.approx(0.5, abs=0.05)
        assert [name for name, page in pages.items() if f"{abs(edge):.8g}" in page] == [party]
