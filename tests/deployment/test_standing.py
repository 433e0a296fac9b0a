"""One standing federation with default policies, as its people use it. The tests go on from each other."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import httpx
import polars as pl
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import colonnade
from colonnade_server.standing.asking import askable
from deployment.online import applicants
from deployment.sites import Sites, wait_until
from deployment.standing import Standing, log_in

pytestmark = pytest.mark.slow

JOB = {"job.model": "linear", "linear.tolerance": 0.01, "linear.l2": 0, "clients.bank": None}
ENDLESS = {"job.model": "trees", "trees.rounds": 50_000}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    with Sites(tmp_path_factory.mktemp("standing")) as own:
        own.provision(JOB, ask=True).edit("server", {"server.exclude": ["surname"], "study.jobs": 1000})
        table = pl.read_csv(path := own.folder / "server" / "server.csv").with_row_index()
        wards = pl.when(pl.col("index") < 2).then(pl.lit("SECRET-ward"))
        table.with_columns(
            ward=wards.when(pl.col("index") == 2).then(pl.lit("EAST")).when(pl.col("server_0") > 0)
            .then(pl.lit("east")).otherwise(pl.lit("west")),
            surname=pl.format("SECRET-{}", pl.col("index") % 3),
        ).drop("index").write_csv(path)  # fmt: skip
        own.metrics = {party: own.reserve_address() for party in ("lab", "helper")}
        for party, address in own.metrics.items():
            own.start(party, "--metrics", address)
        yield own


@pytest.fixture(scope="module")
def standing(sites):
    running = Standing(sites)
    yield running
    running.process.popen.terminate()
    assert running.process.wait() == 0 and "Traceback" not in running.logs()


@pytest.fixture
def decide(sites, command):
    return lambda *options: command("approve", sites.folder / "lab" / "out", "ill", *options)


def metrics(sites, party):
    text = httpx.get(f"http://{sites.metrics[party]}/metrics", trust_env=False).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


@pytest.fixture
def first(sites, standing, decide):
    """The study's first job, finished."""
    if not hasattr(standing, "first"):
        job = standing.ada.submit()
        assert standing.await_status(job, "waiting")["waiting_for"] == ["lab"]
        assert standing.ada.sites().select("name", "online", "to_approve").rows() == [("lab", True, ["ill"])]
        assert metrics(sites, "lab")["colonnade_proposals_pending",] == 1
        status, said = decide("--yes")
        assert status == 0 and re.search(r"Submitted by\s+ada, as the server says", said)
        standing.first = standing.ada.result(job)
    return standing.first


def test_a_job_waits_for_its_site_and_both_ledgers_name_its_analyst(sites, standing, first):
    job = first.summary["job"]
    server = map(json.loads, (sites.folder / "server" / "ledger.jsonl").read_text().splitlines())
    for ledger in sites.ledger("lab"), server:
        named = [(entry["event"], entry["job"], entry["person"]) for entry in ledger if "person" in entry]
        assert named[:2] == [("proposed", job, "ada"), ("offer", job, "ada")]
    assert standing.ada.jobs().row(-1, named=True).items() >= {"id": job, "by": "ada", "status": "finished"}.items()
    [auc] = first.metrics.filter(rows="test", metric="auc").rows(named=True)
    assert 0.7 < auc["low"] < auc["value"] == first.summary["test"]["auc"] < auc["high"]
    assert "server_0" in first.effects["column"] and "&lt;h1&gt;" in first._repr_html_()
    with_lab = [flow for flow in first.summary["wire"]["links"] if (flow["from"], flow["to"]) == ("lab", "server")]
    assert sum(flow["socket_bytes"] - flow["payload_bytes"] for flow in with_lab) > 0


def test_an_analyst_gets_no_id_row_or_rare_cell(standing, first):
    table_one = standing.ada.describe()
    assert table_one.table_one.filter(statistic="rows")["overall"].to_list() == [600]
    own = (standing.runs / first.summary["job"] / "summary.json").read_text()
    assert "SECRET-ward" in own and "EAST" in own
    with pytest.raises(colonnade.DataError, match="no rows"):
        _ = first.predictions
    with pytest.raises(colonnade.ConfigError, match="may use only these columns") as refusal:
        standing.ada.run({"server.label": "surname"})
    seen = [str(refusal.value), standing.ask("ben", "GET", "/jobs").text]
    seen += [path.read_text() for run in (first, table_one) for path in (run.report, run.folder / "summary.json")]
    assert [re.findall(r"SECRET|EAST|\bP\d+\b|server-\d|server\.csv", text) for text in seen] == [[]] * 6
    assert "ward=west" in seen[2] and "may quote cells" in seen[2]


def test_a_declined_revision_fails_with_its_reason_and_holds_up_no_other_job(sites, standing, first, decide):
    revisions = [standing.ada.submit("train", {"job.purpose": purpose}) for purpose in ("Marketing", "Pricing")]
    assert standing.ada.run().summary["test"] == first.summary["test"]
    assert [standing.ada.job(job)["status"] for job in revisions] == ["waiting"] * 2
    standing.ada.cancel(revisions[1])
    # Each job proposed once, and the older one again.
    purposes = [entry["terms"]["purpose"] for entry in sites.ledger("lab") if entry["event"] == "proposed"]
    assert purposes == ["", "Marketing", "Pricing", "Marketing"]
    assert decide("--decline", "No consent\nfor that.")[0] == 0
    with pytest.raises(colonnade.PolicyError, match=r"lab has declined .* Its reason: No consent for that\."):
        standing.ada.result(revisions[0])
    assert metrics(sites, "lab")["colonnade_proposals_pending",] == 0


def test_the_operators_commands_take_their_turn_and_can_be_cancelled(sites, standing, first, decide, command):
    endless = standing.ada.submit("train", ENDLESS)
    standing.await_status(endless, "waiting")
    decide("--yes")
    wait_until(lambda: (standing.ada.job(endless)["progress"] or {}).get("total") == 50_000, standing.logs, pause=0.1)
    server = colonnade.Server(sites.file("server"))

    def newest():
        return wait_until(
            lambda: (job := standing.ada.jobs().row(0, named=True))["by"] is None and job["detail"] and job
        )

    with ThreadPoolExecutor(1) as thread:
        doomed = thread.submit(server.run, out=sites.folder / "doomed")
        assert (queued := newest())["detail"] == "1 job is ahead of it."
        assert standing.ask("ada", "POST", f"/jobs/{queued['id']}/cancel").status_code == 403
        assert standing.ask("olga", "POST", f"/jobs/{queued['id']}/cancel").status_code == 200
        with pytest.raises(colonnade.ColonnadeError, match="olga cancelled"):
            doomed.result()
        own = thread.submit(server.run, out=sites.folder / "own")
        (token := sites.folder / "token").write_text(standing.tokens["ada"])
        assert command("jobs", standing.url, endless[:8], "--cancel", "--token-file", token)[0] == 0
        assert own.result().summary["test"] == first.summary["test"]
    job = own.result().summary["job"]
    assert (
        standing.await_status(job, "finished") and standing.ask("ada", "GET", f"/jobs/{job}/summary").status_code == 409
    )
    status, said = command("jobs", standing.url, "--token-file", token)
    assert status == 0 and "lab is online" in said and re.search(f"{endless[:8]} +trees +ada .* cancelled", said)
    options = "--token-file", token, "--set", "trees.depth=2", "--out", sites.folder / "fetched"
    status, said = command("submit", standing.url, *options)
    assert status == 0 and "trees.depth has no effect" in said and "Test rows" in said
    assert colonnade.load_run(sites.folder / "fetched").report.is_file()


def test_the_clients_and_the_helpers_metrics_count_their_jobs(sites, standing, first):
    wait_until(lambda: not metrics(sites, "lab")["colonnade_jobs_running",])
    lab, helper = metrics(sites, "lab"), metrics(sites, "helper")
    ends = [entry for entry in sites.ledger("lab") if entry["event"] == "end"]
    finished = sum(count for key, count in lab.items() if key[0] == "colonnade_jobs_total" and "finished" in key)
    assert finished == sum(entry["status"] == "finished" for entry in ends)
    assert finished == helper["colonnade_sessions_total", "finished"] and helper["colonnade_dealt_bytes_total",] > 0
    assert lab["colonnade_payload_bytes_total", "sent"] == sum(entry["bytes_sent"] for entry in ends)
    assert lab["colonnade_server_connected",] == 1
    expiry = sites.keys("lab").certificate.not_valid_after_utc.timestamp()
    assert lab["colonnade_certificate_expiry_timestamp_seconds",] == expiry


@pytest.fixture
def scoring(sites, standing, first, decide):
    """The same server, started again with the first job's model."""
    if "file" not in standing.tokens:
        standing.process.popen.terminate()
        assert standing.process.wait() == 0
        standing._arguments = "--model", standing.runs / first.summary["job"], "--deadline", 60
        with ThreadPoolExecutor(1) as thread:
            starting = thread.submit(standing.start)
            wait_until(lambda: sites.ledger("lab")[-1].get("terms", {}).get("model_job"), standing.logs)
            decide("--yes")
            starting.result()
        standing.tokens |= {"file": (sites.folder / "server" / "serve.token").read_text().strip(), "nobody": "x"}
    return standing


def test_each_role_is_refused_all_that_it_may_not_do(sites, scoring, first, command):
    readers, scorers = {"ada", "ben", "olga"}, {"sam", "file"}
    admitted = {
        "POST /score": scorers,
        "GET /metrics": scorers,
        "POST /jobs": {"ada", "ben"},
        "GET /jobs": readers,
        "GET /jobs/{id}": readers,
        "GET /jobs/{id}/summary": readers,
        "GET /jobs/{id}/report": readers,
        "POST /jobs/{id}/cancel": {"ada", "olga"},
        "GET /sites": readers,
    }
    paths = scoring.http.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path in paths for method in paths[path]} == {*admitted, "GET /healthz"}
    for operation, names in admitted.items():
        method, path = operation.format(id=first.summary["job"]).split()
        body = {"json": {"rows": applicants(sites)[:1]}} if method == "POST" else {}
        codes = {name: scoring.ask(name, method, path, **body).status_code for name in scoring.tokens}
        success = {"POST /jobs": 422, "POST /jobs/{id}/cancel": 409}.get(operation, 200)
        assert codes == dict.fromkeys(scoring.tokens, 403) | dict.fromkeys(names, success) | {"nobody": 401}, operation
        assert scoring.http.request(method, path).status_code == 401

    for name, token in scoring.tokens.items():
        with httpx.Client(base_url=scoring.url, trust_env=False) as browser:
            browser.post("/console/login", data={"token": token})
            for page in "", f"/jobs/{first.summary['job']}", f"/jobs/{first.summary['job']}/report":
                assert browser.get(f"/console{page}").status_code == (200 if name in readers else 401)
            assert browser.get("/jobs").status_code == 401  # a cookie opens only pages
    with httpx.Client(base_url=scoring.url, trust_env=False) as browser:
        form = {"secret": log_in(browser, scoring.tokens["ben"])}
        assert "Scoring online" in browser.get("/console").text
        assert browser.post(f"/console/jobs/{first.summary['job']}/cancel", data=form).status_code == 403
        assert command("users", scoring.runs, "--revoke", "ben")[0] == 0
        assert browser.get("/console").status_code == scoring.ask("ben", "GET", "/jobs").status_code == 401
    assert not any(
        token in (scoring.runs / "users.json").read_text() for token in scoring.tokens.values() if token != "x"
    )


def test_a_person_is_forgotten_at_a_running_site_and_its_study_goes_on(sites, scoring, first, command):
    row = next(row for row in applicants(sites) if row["id"] == "P417")
    assert scoring.ask("sam", "POST", "/score", json={"rows": [row]}).json()["rows"][0]["status"] == "ok"
    out = sites.folder / "lab" / "out"

    def holders():
        return {path.name for path in out.rglob("*") if path.is_file() and b"P417" in path.read_bytes()}

    assert command("audit", out)[0] == 0 and {"online.sqlite-wal", "audit-scored.csv"} <= holders()
    status, said = command("forget", out, "P417")
    assert status == 0 and re.search(f"{first.summary['job'][:8]} .* ill: the site held the person", said)
    assert holders() == set()
    assert scoring.ada.describe().summary["rows"]["aligned"] == 599


def test_no_request_that_the_schema_suggests_gives_a_server_error(sites, scoring, first):
    # With its site away, no job that is accepted starts.
    sites.processes["lab"].kill()
    wait_until(lambda: not scoring.ada.sites()["online"][0], pause=0.1)
    document = scoring.http.get("/openapi.json").json()
    del document["paths"]["/healthz"]  # it now says 503, as it should
    shutil.rmtree(scoring.runs / (gone := scoring.ada.jobs().filter(status="finished")["id"][0]))
    ids = [first.summary["job"], gone, scoring.ada.submit(), scoring.ada.jobs().filter(status="failed")["id"][0]]
    assert wait_until(lambda: scoring.ada.job(ids[2])["detail"]) == "lab is offline."
    keys, codes = askable(sites.config("server")), set()
    cells = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
    values = st.recursive(
        cells,
        lambda own: st.lists(own) | st.dictionaries(st.sampled_from(["step", "kind"]) | st.text(), own),
        max_leaves=4,
    )
    for operation in (found.ok() for found in schemathesis.openapi.from_dict(document).get_all_operations()):
        cases = st.one_of(
            operation.as_strategy(generation_mode=mode)
            for mode in list(schemathesis.GenerationMode)[: 1 + operation.path.startswith("/jobs")]
        )
        if "{id}" in operation.path:
            cases |= st.sampled_from([operation.Case(path_parameters={"id": job}) for job in ids])
        if is_submission := operation.label == "POST /jobs":
            asked = st.dictionaries(st.sampled_from(keys), values, min_size=1, max_size=2)
            cases |= asked.map(
                lambda own, made=operation.Case: made(body={"settings": own}, media_type="application/json")
            )

        @settings(
            max_examples=400 if is_submission else 40,
            deadline=None,
            derandomize=True,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def ask(case):
            answer = case.call(base_url=scoring.url, headers={"Authorization": f"Bearer {scoring.tokens['ada']}"})
            case.validate_response(
                answer, checks=[not_a_server_error, status_code_conformance, response_schema_conformance]
            )
            codes.add(answer.status_code)
            if answer.status_code == 201:
                scoring.ada.cancel(answer.json()["id"])

        ask()
    assert {200, 201, 403, 404, 409, 410, 422} <= codes
    for body in (
        b"",
        b"\xff",
        b'{"settings": {"job.purpose": "\\ud800"}}',
        b'{"settings": {"linear.l2": NaN}}',
        b"[" * 9999,
    ):
        assert scoring.ask("ada", "POST", "/jobs", content=body).status_code == 422
    assert scoring.ask("ada", "POST", "/jobs", content=b" " * 70_000).status_code == 413
