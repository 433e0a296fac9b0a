"""A client's console on loopback, over a ledger that the test writes."""

import asyncio
import ssl
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import pytest

from colonnade.console import pages
from colonnade.console.site import showing_console
from colonnade_common.certificates import Authority
from colonnade_common.errors import ConfigError
from colonnade_common.federation.loading import write_document
from colonnade_common.jobs.register import Register
from colonnade_common.jobs.study import today
from colonnade_common.jobs.terms import Terms
from colonnade_common.storage.ledger import Ledger
from colonnade_common.web.endpoint import Endpoint
from colonnade_common.web.people import People
from deployment.sites import Sites
from deployment.standing import fields, log_in

STUDY, HOSTILE = "/console/studies/ill", '"><script>alert(1)</script>'
SHOWN = {role: {"kinds": [HOSTILE]} for role in ("server", "client", "helper")}
TERMS = Terms(
    asked_by=HOSTILE, purpose=HOSTILE, parties=[HOSTILE], outcome=HOSTILE, task=HOSTILE, until=today(), shown=SHOWN
)


@contextmanager
def console(folder, *keys):
    with Sites(folder) as sites:
        address, up, done = sites.reserve_address(), threading.Event(), threading.Event()

        async def serve():
            async with showing_console("lab", folder, Endpoint(address, *keys)):
                await asyncio.sleep(0)
                up.set()
                await asyncio.to_thread(done.wait)

        (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
        try:
            assert up.wait(60)
            yield address
        finally:
            done.set()
            thread.join()


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "lab.csv").write_text("id,x\na,1.5\nb,2.5\n")
    write_document(file := tmp_path / "federation.toml", {"clients": {"lab": {"data": "lab.csv", "id": "id"}}})
    register, people = Register(Ledger(tmp_path / "ledger.jsonl")), People(tmp_path)

    def propose(details=None, **changes):
        terms = TERMS.model_copy(update=changes)
        register.file("proposed", "ill", terms, party="lab", file=str(file), person="ada", **(details or {}))

    def events():
        return [entry["event"] for entry in register.ledger.read()[0] if entry["event"] != "proposed"]

    propose()
    with ExitStack() as stack:
        url = f"http://{stack.enter_context(console(tmp_path))}"
        browser = stack.enter_context(httpx.Client(base_url=url, trust_env=False))
        token = people.add("olga", "officer")
        yield SimpleNamespace(
            browser=browser, token=token, people=people, register=register, propose=propose, events=events, url=url
        )


def test_only_an_officer_who_is_logged_in_sees_or_decides_anything(lab, monkeypatch):
    def is_shut():
        reads = [lab.browser.get(path) for path in ("/console", STUDY, "/console/audit")]
        writes = [lab.browser.post(f"{STUDY}/{what}", data=form) for what in ("approve", "decline", "withdraw")]
        return all(page.status_code == 401 and "alert(1)" not in page.text for page in reads + writes)

    log_in(lab.browser, lab.token)
    form = fields(lab.browser.get(STUDY)) | {"reason": "No."}
    cookies = httpx.Cookies(lab.browser.cookies)
    lab.browser.post("/console/logout", data=form)
    lab.browser.cookies = cookies
    assert is_shut()
    for token in "", "é", lab.people.add("ada", "analyst"), lab.people.add("sam", "scorer"):
        assert lab.browser.post("/console/login", data={"token": token}).status_code == 401 and is_shut()
    with monkeypatch.context() as patch:
        patch.setattr(pages, "LOGIN_SECONDS", 0)
        assert lab.browser.post("/console/login", data={"token": lab.token}).status_code == 303 and is_shut()
    form["secret"] = log_in(lab.browser, lab.token)
    lab.people.revoke("olga")
    lab.people.add("olga", "officer")
    assert is_shut() and lab.events() == []


def test_a_forged_request_does_nothing(lab):
    foreign = [{"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
    for headers in foreign:
        assert lab.browser.post("/console/login", data={"token": lab.token}, headers=headers).status_code == 403
    away = lab.browser.post("/console/login", data={"token": lab.token, "back": "//127.0.0.1:1/console/"})
    assert away.headers["Location"] == "/console" and "HttpOnly" in away.headers["Set-Cookie"]
    form = fields(page := lab.browser.get(STUDY)) | {"reason": "No."}
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    for path in (f"{STUDY}/{what}" for what in ("approve", "decline", "withdraw")):
        forged = [lab.browser.post(path, data=form | {"secret": secret}) for secret in ("", "é", form["secret"][1:])]
        forged += [lab.browser.post(path, data=form, headers=headers) for headers in foreign]
        assert {answer.status_code for answer in forged} == {403}
        assert lab.browser.get(path, params=form).status_code == 405
    assert lab.events() == []
    assert lab.browser.post(f"{STUDY}/approve", data=form, headers={"Origin": lab.url}).status_code == 303


def test_only_the_text_that_was_shown_is_approved(lab, tmp_path):
    log_in(lab.browser, lab.token)
    changes = [
        lambda: lab.propose(purpose="Marketing"),
        lambda: lab.propose(purpose="Marketing", table="12345678a"),
        lambda: lab.propose(purpose="Marketing", table="12345678b"),  # the text has only eight digits
        lambda: (tmp_path / "lab.csv").write_text("id,x,hiv\na,1.5,0\nb,2.5,1\n"),
    ]
    for change in changes:
        form = fields(lab.browser.get(STUDY)) | {"reason": "No."}
        change()
        assert {lab.browser.post(f"{STUDY}/{what}", data=form).status_code for what in ("approve", "decline")} == {409}
    assert lab.events() == []
    form = fields(lab.browser.get(STUDY))
    assert [lab.browser.post(f"{STUDY}/approve", data=form).status_code for _ in range(2)] == [303, 409]
    entry = lab.register.study("ill").in_force("").entry
    assert (entry["by"], entry["digest"], entry["text"]["Purpose"]) == ("olga", form["digest"], ["Marketing"])


def test_a_site_declines_changes_its_mind_and_withdraws_and_all_text_stays_text(lab):
    def decide(what, **more):
        status = lab.browser.post(f"{STUDY}/{what}", data=fields(lab.browser.get(STUDY)) | more).status_code
        seen.extend(lab.browser.get(path).text for path in ("/console", STUDY, "/console/audit"))
        return status, lab.register.study("ill").state

    seen = []
    log_in(lab.browser, lab.token)
    assert decide("decline", reason=" ") == (422, "pending")
    assert decide("decline", reason=HOSTILE) == (303, "declined")
    assert decide("approve") == (303, "approved")
    lab.propose(purpose=f"More {HOSTILE}")
    page = lab.browser.get(STUDY).text
    assert page.count("<ins>") == page.count("<del>") == 1 and "<ins><bdi>More &#34;&gt;&lt;script" in page
    assert decide("decline", reason="No.") == (303, "approved")
    lab.propose({"outputs": 3, "columns": 4}, model_job="a" * 32, model=HOSTILE)
    assert decide("approve") == (422, "pending") and decide("approve", force="on") == (303, "approved")
    assert decide("withdraw") == (303, "ended")
    assert lab.events() == ["declined", "approved", "declined", "approved", "withdrawn"]
    assert not any("<script>" in page for page in seen) and sum("&lt;script&gt;" in page for page in seen) > 12


def test_beyond_loopback_it_needs_tls_and_then_its_cookie_is_secure(tmp_path):
    with pytest.raises(ConfigError, match="--plain-console"):
        Endpoint("0.0.0.0:8401", waiver="--plain-console").bind()
    issued = Authority.create(days=1).issue("lab.example.org", days=1)
    (tmp_path / "chain").write_bytes(issued.chain)
    (tmp_path / "key").write_bytes(issued.key)
    (trusted := ssl.create_default_context(cadata=issued.authority.decode())).check_hostname = False
    with console(tmp_path, tmp_path / "chain", tmp_path / "key") as address:
        form = {"token": People(tmp_path).add("olga", "officer")}
        answer = httpx.post(f"https://{address}/console/login", data=form, verify=trusted, trust_env=False)
    assert "Secure" in answer.headers["Set-Cookie"]
