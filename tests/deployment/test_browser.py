"""Both consoles in Chromium. Set COLONNADE_SCREENSHOTS to a folder to keep a picture of each page, wide and narrow."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys

import colonnade
from deployment.sites import CLIENTS, PATIENCE_SECONDS, wait_until
from deployment.standing import Standing

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="needs chromium and chromedriver")]

PURPOSE = "Find out who is likely to fall ill within a year"
HOSTILE = "<img src=x onerror=\"document.title='run'\"> & <b>marketing</b>"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --no-proxy-server"
)


class Browser:
    """It is worked by the keyboard alone."""

    def __init__(self, driver):
        self.driver = driver
        self._size(1100)

    def await_text(self, words):
        def text():
            with suppress(WebDriverException):  # between two pages
                return self.driver.execute_script("return document.body.innerText")

        wait_until(lambda: words in (text() or ""), text, pause=0.2)

    def type(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, words):
        for _ in range(40):
            focused = (
                "const on = document.activeElement; return on === document.body ? '' : (on.labels?.[0] ?? on).innerText"
            )
            if words in self.driver.execute_script(focused):
                return
            self.type(Keys.TAB)
        raise AssertionError(f"the keyboard does not reach {words}")

    def press(self, words, *, then):
        self.await_text(words)
        self.tab_to(words)
        self.type(Keys.ENTER)
        self.await_text(then)

    def log_in(self, url, token, *, then):
        self.driver.get(url)
        self.tab_to("Your token")
        self.look("login")
        self.type(token, Keys.ENTER)
        self.await_text(then)

    def look(self, name):
        """The page must fit a telephone, and load nothing from elsewhere."""
        script = self.driver.execute_script
        assert all(
            url.startswith("http://127.0.0.1:")
            for url in script("return performance.getEntriesByType('resource').map(own => own.name)")
        )
        for width in 360, 1100:
            self._size(width)
            assert script("return document.documentElement.scrollWidth") <= width, name
            if folder := os.environ.get("COLONNADE_SCREENSHOTS"):
                self._size(width, min(script("return document.body.scrollHeight"), 2400))
                self.driver.save_screenshot(str(Path(folder) / f"{name}-{width}.png"))

    def _size(self, width, height=800):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield Browser(driver)


def test_an_analyst_submits_an_officer_approves_on_the_sites_page_and_the_report_opens(sites, browser, command):
    sites.provision({"job.model": "trees", "job.purpose": PURPOSE, "job.baseline": True}, ask=True)
    consoles = {name: sites.reserve_address() for name in CLIENTS}
    officer = "--add", "Olga Berg", "--role", "officer"
    said = {name: command("users", sites.folder / name / "out", *officer)[1] for name in CLIENTS}
    tokens = {name: re.search(r"colonnade_\S+", own)[0] for name, own in said.items()}
    sites.start("helper")
    for name, address in consoles.items():
        sites.start(name, "--console", address)
    standing = Standing(sites)
    thread = ThreadPoolExecutor(1)
    sites.callback(thread.shutdown, wait=False)
    running = thread.submit(standing.ada.run, {"trees.rounds": 5})

    browser.log_in(standing.url, standing.tokens["ada"], then="lab and bank have to approve it")
    browser.look("server-waiting")
    for name, address in consoles.items():
        assert not running.done()
        browser.log_in(f"http://{address}", tokens[name], then="Read the proposal")
        browser.look("site")
        browser.press("Read the proposal", then="ada, as the server says")
        browser.look("proposal")
        browser.press("Approve", then="approved by Olga Berg")
    browser.look("approved")

    browser.driver.get(standing.url)  # each console keeps its own login
    browser.await_text("Finished")
    run = running.result(PATIENCE_SECONDS)
    browser.press("Report", then="Who is in the cohort?")
    browser.await_text(f"{run.summary['test']['auc']:.3f}")
    browser.look("report")

    revision = standing.ada.submit("train", {"job.purpose": HOSTILE})
    standing.await_status(revision, "waiting")
    browser.driver.get(f"http://{consoles['lab']}")
    browser.press("Read the proposal", then=f"New: {HOSTILE}")
    browser.await_text("What changed since the last approval: Purpose.")
    browser.look("revision")
    browser.tab_to("Or decline")
    browser.type(HOSTILE)
    browser.press("Decline", then="Olga Berg declined this")
    with pytest.raises(colonnade.PolicyError, match="lab has declined"):
        standing.ada.result(revision)

    endless = standing.ada.submit("train", {"trees.rounds": 600, "trees.depth": 5})
    browser.driver.get(standing.url)
    browser.await_text(f"Its reason: {HOSTILE}")
    browser.await_text(" of 600")
    browser.look("server")
    assert not browser.driver.find_elements("css selector", "img") and browser.driver.title != "run"
    browser.press(endless[:8], then="Cancel this job")
    browser.look("job")
    browser.press("Cancel this job", then="ada cancelled it")

    browser.driver.get(f"http://{consoles['lab']}/console/studies/ill")
    browser.press("Withdraw from this study", then="Withdraw now")
    browser.press("Withdraw now", then="This site withdrew")
    browser.driver.get(f"http://{consoles['lab']}")
    browser.press("Every proposal, decision and job", then="submitted by ada")
    browser.look("audit")
    assert not list((sites.folder / "lab" / "out" / "locked").iterdir())
    assert not any("Traceback" in log for log in (standing.logs(), *(own.log for own in sites.processes.values())))
