"""The HTTP interface of `colonnade serve`, on one federation that stays up."""

import stat
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import polars as pl
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import colonnade
from deployment.online import Online, applicants
from deployment.sites import Sites, received

MOST = 10**6


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    folder = tmp_path_factory.mktemp("online")
    policies = {f"clients.{name}.policy.max_scores_per_id": MOST for name in ("lab", "bank")}
    with Sites(folder) as own:
        own.provision({"job.model": "trees", "clients.lab.policy.reasons": {"lab_0": "Glucose"}, **policies})
        own.edit("server", {"clients.bank.optional": True})
        bank = folder / "bank" / "bank.csv"
        bank.write_text("".join(bank.read_text().splitlines(keepends=True)[:400]))
        server = pl.read_csv(path := folder / "server" / "server.csv")
        server.with_columns(
            ward=pl.when(pl.col("server_0") > 0).then(pl.lit("east")).otherwise(pl.lit("west"))
        ).write_csv(path)
        for party in "lab", "helper":
            own.edit(party, {"network.transcripts": str(folder / "transcripts"), "network.transcript_megabytes": 0.001})
        own.start_services().train(folder / "model")
        yield own


@pytest.fixture(scope="module")
def online(sites):
    running = Online(sites, sites.folder / "model", "--reasons", 2)
    yield running
    running.stop()


@pytest.fixture(scope="module")
def batch(sites, online):
    """A batch job, from Python, through the port that `serve` holds."""
    return colonnade.Server(sites.file("server")).predict(model=sites.folder / "model", reasons=2).to_dicts()


def test_online_rows_are_the_batchs_exactly_alone_together_and_from_many_callers(sites, online, batch):
    rows = applicants(sites)
    assert {row["status"] for row in batch} == {"ok", "partial", "unmatched"}
    assert "Glucose" in {row["reason_1"] for row in batch}
    assert online.score(rows) == batch
    assert online.score([rows[3], rows[3]]) == [batch[3], batch[3]]
    as_text = {name: str(cell) for name, cell in rows[5].items()}
    with ThreadPoolExecutor(16) as callers:
        asked = [[row] for row in rows[:60]] + [[as_text], rows[60:65]]
        assert [row for answer in callers.map(online.score, asked) for row in answer] == [
            *batch[:60],
            batch[5],
            *batch[60:65],
        ]


def test_an_odd_cell_reads_alike_beside_other_callers_rows_and_fails_none_of_them(sites, online):
    rows = [applicants(sites)[0] | {"server_0": cell} for cell in (-999, -500, None, 1e308, 2e307, 3e307) * 3]
    alone = [online.score([row]) for row in rows]
    with ThreadPoolExecutor(len(rows)) as callers:
        assert list(callers.map(online.score, [[row] for row in rows])) == alone
    assert alone[0] == [alone[2][0] | {"scored_as_blank": ["server_0"]}]


def test_a_category_that_the_model_has_never_seen_is_marked_in_its_own_row(sites, online):
    row = next(row for row in applicants(sites) if row["id"].startswith("P"))
    asked = [[row | {"ward": ward}] for ward in ("north", None, "", "EAST", "east")]
    with ThreadPoolExecutor(len(asked)) as callers:
        [unseen], [blank], [empty], [respelt], [known] = callers.map(online.score, asked)
    assert unseen == blank | {"scored_as_blank": ["ward"]} and blank == empty and respelt == known
    assert "scored_as_blank" not in blank | known
    assert 'colonnade_scored_as_blank_total{column="ward"} 1.0' in online.http.get("/metrics").text


def test_the_order_of_a_batch_tells_nothing_of_its_tags(sites, online):
    online.score(applicants(sites)[:50])
    tags = np.frombuffer(received(sites.folder / "transcripts", "helper", "server", "Lookup")[-1].tags.data, np.uint64)
    assert 10 < (tags[2::2] > tags[:-2:2]).sum() < 40


def test_a_client_hears_nothing_of_an_id_that_it_does_not_hold(sites, online):
    def notes():
        return [ask.note for ask in received(sites.folder / "transcripts", "lab", "server", "Ask") if ask.note]

    before, row = len(notes()), applicants(sites)[0]
    assert online.score([row | {"id": "stranger"}])[0]["status"] == "unmatched"
    assert list(map(len, notes()[before:])) == [16]  # the cipher's tag on no rows


@pytest.mark.parametrize("header", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer é".encode()}])
def test_the_token_is_required(sites, online, header):
    with httpx.Client(base_url=online.http.base_url, headers=header, trust_env=False) as stranger:
        assert stranger.post("/score", json={"rows": applicants(sites)[:1]}).status_code == 401
        assert stranger.get("/metrics").status_code == 401
        assert "server_0" not in stranger.get("/openapi.json").text
    assert stat.S_IMODE((sites.folder / "server" / "serve.token").stat().st_mode) == 0o600


def test_a_bad_request_is_named_and_spoils_no_other(sites, online, batch):
    rows = applicants(sites)
    faults = {
        'lacks "server_1" in row 1': [{name: cell for name, cell in rows[0].items() if name != "server_1"}],
        '"high" at row 1 in the column "server_2"': [rows[0] | {"server_2": "high"}],
        "rounded": [rows[0] | {"id": 1e20}],
        "at rows.0.server_0": [rows[0] | {"server_0": [1]}],
        "at most 1000": rows[:1] * 1001,
        'The column "server_0"': [row | {"server_0": 1000 + row["server_0"]} for row in rows[:8]],
    }
    with ThreadPoolExecutor(8) as callers:
        good, *answers = callers.map(online.post, [rows[:1], *faults.values()])
    assert good.json()["rows"] == batch[:1]
    for words, answer in zip(faults, answers, strict=True):
        assert answer.status_code == 422 and words in answer.json()["detail"]
    for body in b"", b"\xff", b'{"rows": [{"id": NaN}]}', b'{"rows": [{"id": "\\ud800"}]}', b"[" * 100_000:
        assert online.http.post("/score", content=body).status_code == 422
    assert online.http.post("/score", content=b" " * (4 * 2**20 + 1)).status_code == 413


def test_the_metrics_count_rows_by_status(sites, online, batch):
    def counted():
        families = text_string_to_metric_families(online.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == "colonnade_rows_total"]
        return {sample.labels["status"]: sample.value for sample in samples}

    before = counted()
    statuses = [row["status"] for row in online.score(applicants(sites)[:50])]
    assert {status: count - before.get(status, 0) for status, count in counted().items() if status in statuses} == {
        status: statuses.count(status) for status in statuses
    }


@pytest.mark.slow
def test_no_request_that_the_schema_suggests_gives_a_server_error(sites, online):
    document, row = online.http.get("/openapi.json").json(), applicants(sites)[0]
    # Rows without the model's columns would all be refused at once.
    items = document["paths"]["/score"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    items = items["properties"]["rows"]["items"]
    items |= {"properties": dict.fromkeys(row, items["additionalProperties"]), "required": list(row)}
    schema, codes = schemathesis.openapi.from_dict(document), []
    for mode in schemathesis.GenerationMode:
        for operation in (found.ok() for found in schema.get_all_operations()):
            if operation.path != "/score" and mode.value == "negative":
                continue

            @settings(max_examples=100, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
            @given(operation.as_strategy(generation_mode=mode))
            def ask(case):
                answer = case.call(
                    base_url=str(online.http.base_url), headers={"Authorization": f"Bearer {online.token}"}
                )
                case.validate_response(
                    answer, checks=[not_a_server_error, status_code_conformance, response_schema_conformance]
                )
                codes.append(answer.status_code)

            ask()
    assert {200, 422} <= set(codes) and "Traceback" not in online.process.log
