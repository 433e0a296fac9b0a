"""`colonnade serve` beside running sites, and a caller."""

import httpx
import polars as pl

from deployment.sites import COLONNADE, PATIENCE_SECONDS, wait_until


class Online:
    def __init__(self, sites, model, *arguments, scheme="http", verify=True):
        self.address = sites.reserve_address()
        # A busy test machine must not look like a partner that has gone.
        options = ["--model", model, "--listen", self.address, "--deadline", 60, *arguments]
        self.process = sites.spawn([*COLONNADE, "serve", sites.file("server"), *options], "serve")
        self.process.await_line("Scoring at")
        self.token = (sites.folder / "server" / "serve.token").read_text().strip()
        self.http = sites.enter_context(
            httpx.Client(
                base_url=f"{scheme}://{self.address}",
                headers={"Authorization": f"Bearer {self.token}"},
                timeout=PATIENCE_SECONDS,
                transport=httpx.HTTPTransport(verify=verify),
                trust_env=False,
            )
        )
        self.await_health("ok")

    def await_health(self, status):
        wait_until(lambda: self.http.get("/healthz").json()["status"] == status, lambda: self.process.log)

    def post(self, rows):
        return self.http.post("/score", json={"rows": rows})

    def score(self, rows):
        answer = self.post(rows)
        assert answer.status_code == 200, (answer.text, self.process.log)
        return answer.json()["rows"]

    def stop(self):
        self.process.popen.terminate()
        assert self.process.wait() == 0


def applicants(sites):
    return pl.read_csv(sites.folder / "server" / "server.csv").drop("ill").to_dicts()
