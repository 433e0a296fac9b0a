"""A federation as real sites run it: a folder and a process for each party."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import count

import numpy as np
import polars as pl

from colonnade.trial.provision import provision_folders
from colonnade_common.certificates import Credentials
from colonnade_common.federation.loading import load_config, override, read_document, validate, write_document
from colonnade_common.link.transcript import replay
from colonnade_server.jobs.score import predict
from colonnade_server.jobs.train import train
from colonnade_server.service import start_service
from deployment.forked import Forked

CLIENTS = ("lab", "bank")
ROWS, UNSHARED = 600, 20
PATIENCE_SECONDS = 120  # reached only by a test that fails
COLONNADE = [sys.executable, "-m", "colonnade"]


def wait_until(condition, explain=lambda: "", *, pause=0.03):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{explain()}"
        time.sleep(pause)
    return result


def scores(folder):
    return pl.read_csv(folder / "predictions.csv").select("id", "score")


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def assert_same_scores(folder, other):
    found, expected = scores(folder), scores(other)
    assert found["id"].equals(expected["id"])
    # Arithmetic on shares is exact.
    tolerance = 0 if summary(folder)["protection"] == "sealed" else 1e-6
    np.testing.assert_allclose(found["score"], expected["score"], rtol=0, atol=tolerance)


def write_tables(folder):
    """Each party holds the same ROWS people and UNSHARED of its own, and every party's columns bear on the label."""
    random = np.random.default_rng(0)
    columns = {party: random.normal(size=(ROWS + UNSHARED, 6)) for party in ("server", *CLIENTS)}
    margin = sum(values[:, 0] - values[:, 1] for values in columns.values())
    for party, values in columns.items():
        ids = [f"P{row}" for row in range(ROWS)] + [f"{party}-{row}" for row in range(UNSHARED)]
        table = pl.DataFrame(values, schema=[f"{party}_{n}" for n in range(6)]).with_columns(id=pl.Series(ids))
        if party == "server":
            table = table.with_columns(ill=pl.Series(margin + random.logistic(size=len(ids)) > 0).cast(int))
        table.sample(fraction=1, shuffle=True, seed=len(party)).write_csv(folder / f"{party}.csv")


class Process:
    def __init__(self, command, log, cwd=None):
        self._log = log
        with log.open("wb") as file:
            environment = {**os.environ, "OMP_NUM_THREADS": "1"}
            if command[: len(COLONNADE)] == COLONNADE:
                self.popen = Forked(command[len(COLONNADE) :], log=log, cwd=cwd, environment=environment)
            else:
                self.popen = subprocess.Popen(command, stdout=file, stderr=file, cwd=cwd, env=environment)

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def await_line(self, text, *, after=0):
        """Wait until the log holds `text` beyond its first `after` characters."""

        def logged():
            running = self.popen.poll() is None
            return text in self.log[after:] or not running

        wait_until(logged, lambda: self.log)
        assert text in self.log[after:], self.log

    def wait(self):
        wait_until(lambda: self.popen.poll() is not None, lambda: self.log)
        assert "Traceback" not in self.log, self.log
        return self.popen.returncode

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Sites(ExitStack):
    """Use it in a `with` block, whose end kills every process that it started."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes, self._serial = folder, {}, count()
        self.prefixes = {}  # what to put before a party's command

    def reserve_address(self):
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        if sys.platform != "linux":  # only Linux lets a party listen on a port that is held here
            holder.close()
        return address

    def provision(self, settings=None, *, ask=False):
        write_tables(self.folder)
        tables = {
            name: {"data": f"{name}.csv", "predict_data": f"{name}.csv", "id": "id"} for name in ("server", *CLIENTS)
        }
        document = {
            "job": {"seed": 0, "baseline": False},
            "splitnn": {"epochs": 2, "batch_size": 256, "learning_rate": 0.01, "head": [8]},
            "trees": {"rounds": 3, "depth": 3, "bins": 8},
            "server": {**tables.pop("server"), "label": "ill", "address": self.reserve_address()},
            "helper": {"address": self.reserve_address()},
            "clients": tables,
            "network": {"redial_seconds": 0.05},
        }
        config = validate(override(document, settings or {}), folder=self.folder, source="the test's config")
        provision_folders(config, self.folder, ask=ask)
        return self

    def file(self, party):
        return self.folder / party / "federation.toml"

    def config(self, party, settings=None):
        return load_config(self.file(party), settings)

    def keys(self, party):
        return Credentials.load(self.config(party).tls)

    def edit(self, party, settings):
        write_document(self.file(party), override(read_document(self.file(party)), settings))

    def allow_open(self):
        for client in CLIENTS:
            self.edit(client, {f"clients.{client}.policy.allow_open": True})
        return self

    def spawn(self, command, name):
        process = Process(list(map(str, command)), self.folder / f"{name}.{next(self._serial)}.log", self.folder)
        self.callback(process.kill)
        return process

    def start(self, party, *arguments):
        role = ["client", "--out", self.folder / party / "out"] if party in CLIENTS else [party]
        command = [*self.prefixes.get(party, []), *COLONNADE, *role, self.file(party), *arguments]
        self.processes[party] = self.spawn(command, party)
        return self.processes[party]

    def start_services(self):
        for party in "helper", *CLIENTS:
            self.start(party)
        return self

    def start_server(self, out, settings=None, *arguments):
        assignments = [f"--set={key}={json.dumps(value)}" for key, value in (settings or {}).items()]
        return self.start("server", "--out", out, *assignments, *arguments)

    def train(self, out, settings=None, *, resume=False, **options):
        """Play the server in this process, which spares its start, and return its summary."""
        self._play(settings, train, out, home=self.folder / "server", resume=resume, **options)
        return summary(out)

    def predict(self, model, out, settings=None, **options):
        self._play(settings, predict, model, out, **options)
        return pl.read_csv(out)

    def _play(self, settings, job, *arguments, **options):
        async def role():
            async with start_service(self.config("server", settings), self.keys("server")) as service:
                await job(service, *arguments, **{"wait": PATIENCE_SECONDS, **options})

        asyncio.run(asyncio.wait_for(role(), 2 * PATIENCE_SECONDS))

    def ledger(self, party):
        path = self.folder / party / "out" / "ledger.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def settled_ledger(self, party):
        """Return the ledger once the client has written how its last job ended."""
        return wait_until(lambda: (entries := self.ledger(party)) and entries[-1]["event"] == "end" and entries)


def received(folder, receiver, sender, kind):
    messages = replay(folder, receiver=receiver, sender=sender)
    return [message for message in messages if message.DESCRIPTOR.name == kind]


def assert_no_mask_was_reused(transcripts, *, masked):
    """A resumed job repeats its last steps on the same values, so a mask used twice would show as a repeated word."""
    seeds = [m.seed for party in ("server", *CLIENTS) for m in received(transcripts, party, "helper", "MaskSeed")]
    assert len(set(seeds)) == len(seeds) >= 6
    streams = [("server", "helper", "Dealt"), ("lab", "server", "Masked"), *(("server", c, "Masked") for c in CLIENTS)]
    for stream in streams if masked else ():
        blocks = [block.data for block in received(transcripts, *stream)]
        words = np.frombuffer(b"".join(data[: len(data) // 8 * 8] for data in blocks), np.uint64)
        if stream[0] == "lab":  # it gets the sums, and that of a published count is the count itself
            words = words[words > ROWS]
        assert np.diff(np.sort(words)).all() and len(words) > ROWS, stream
