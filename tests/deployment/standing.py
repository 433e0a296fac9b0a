"""`colonnade serve --runs` beside running sites, and its people."""

import re

import httpx

import colonnade
from colonnade_common.web.people import People
from deployment.sites import COLONNADE, PATIENCE_SECONDS, wait_until

PEOPLE = {"ada": "analyst", "ben": "analyst", "sam": "scorer", "olga": "officer"}


class Standing:
    def __init__(self, sites, *arguments):
        self.sites, self.runs, self._arguments = sites, sites.folder / "server" / "runs", arguments
        self.address = sites.reserve_address()
        self.url = f"http://{self.address}"
        self.tokens = {name: People(self.runs).add(name, role) for name, role in PEOPLE.items()}
        self.http = sites.enter_context(httpx.Client(base_url=self.url, timeout=PATIENCE_SECONDS, trust_env=False))
        self.start()
        self.ada = sites.enter_context(colonnade.connect(self.url, token=self.tokens["ada"]))

    def start(self):
        options = ["--runs", self.runs, "--listen", self.address, *self._arguments]
        self.process = self.sites.spawn([*COLONNADE, "serve", self.sites.file("server"), *options], "serve")
        self.process.await_line("The console is at")

    def ask(self, name, method, path, **options):
        return self.http.request(method, path, headers={"Authorization": f"Bearer {self.tokens[name]}"}, **options)

    def logs(self):
        return self.process.log + "".join(path.read_text() for path in self.runs.glob("*/job.log"))

    def await_status(self, job, status):
        def reached():
            record = self.ada.job(job)
            assert record["status"] in (status, "queued", "waiting", "running"), (record, self.logs())
            return record["status"] == status and record

        return wait_until(reached, self.logs, pause=0.1)


def log_in(browser, token):
    """Log an httpx client in at a console, and return the secret of its forms."""
    assert browser.post("/console/login", data={"token": token}).status_code == 303
    return fields(browser.get("/console"))["secret"]


def fields(page):
    return dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)">', page.text))
