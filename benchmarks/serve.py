"""`colonnade serve` with 100 trees of depth 5 and a client of a million rows.

It measures latency, alone and while a job trains, and then throughput and memory.
"""

import argparse
import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.federations import print_heading, print_row, read_pair
from colonnade import Connection, Server, connect
from colonnade.trial.provision import provision_folders
from colonnade_common.federation.loading import validate
from colonnade_common.web.people import People

CLIENT_ROWS, TRAINING_ROWS, CALLERS, ALONE = 1_000_000, 5_000, 32, 500
TURNS, TURN_SECONDS = 3, 5.0


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return f"127.0.0.1:{holder.getsockname()[1]}"


def provision(data: Path, folder: Path) -> None:
    """The million people are default_credit's, drawn with replacement."""
    drawn = np.random.default_rng(0).integers(30_000, size=CLIENT_ROWS)
    guest, host = (
        table[drawn].with_columns(id=pl.int_range(CLIENT_ROWS)) for table in read_pair(data, "default_credit")
    )
    for name, table in {"guest": guest, "host": host}.items():
        table.head(TRAINING_ROWS).write_parquet(folder / f"{name}-train.parquet")
        table.write_parquet(folder / f"{name}.parquet")
    own = {
        name: {"data": f"{name}-train.parquet", "predict_data": f"{name}.parquet", "id": "id"}
        for name in ("guest", "host")
    }
    document = {
        "job": {"model": "trees", "seed": 0, "baseline": False},
        "server": {**own["guest"], "label": "y", "address": free_address()},
        "helper": {"address": free_address()},
        "clients": {"host": own["host"]},
    }
    provision_folders(validate(document, folder=folder, source="the benchmark"), folder)


class Caller:
    def __init__(self, address: str, token: str) -> None:
        self._http, self._headers = http.client.HTTPConnection(address), {"Authorization": f"Bearer {token}"}

    def close(self) -> None:
        self._http.close()

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        self._http.request("POST" if body else "GET", path, body, self._headers)
        return self._http.getresponse().read()

    def seconds(self, body: bytes) -> float:
        start, answer = time.perf_counter(), self.ask("/score", body)
        assert b'"status":"ok"' in answer, answer
        return time.perf_counter() - start

    def rounds(self) -> float:
        return float(re.findall(rb"^colonnade_rounds (.*)", self.ask("/metrics"), re.MULTILINE)[0])


def beside_a_job(analyst: Connection, call: Callable[[], list[float]]) -> None:
    """One caller asks without a pause. Turns with and without a job alternate, so that both meet the same machine."""
    times: dict[str, list[float]] = {"No job": [], "A job that trains trees": []}
    rounds = {"asked": 0, "left alone": 0}

    def ask(seconds: list[float]) -> None:
        end = time.perf_counter() + TURN_SECONDS
        while time.perf_counter() < end:
            seconds += call()

    def done(job: str) -> int:
        record = analyst.job(job)
        assert record["status"] in ("queued", "running"), record
        return record["progress"]["done"] if record["progress"] else 0

    for _ in range(TURNS):
        ask(times["No job"])
        job = analyst.submit("train", {"trees.rounds": 2000})
        while not (first := done(job)):
            time.sleep(0.1)
        time.sleep(TURN_SECONDS)
        rounds["left alone"] += (second := done(job)) - first
        ask(times["A job that trains trees"])
        rounds["asked"] += done(job) - second
        analyst.cancel(job)
        time.sleep(2)
    print_heading("Beside one caller", "Requests", "Median ms", "90% ms", "99% ms")
    for name, seconds in times.items():
        print_row([name, f"{len(seconds):,}", *(f"{ms:.1f}" for ms in 1000 * np.percentile(seconds, [50, 90, 99]))])
    print(f"\nThe job made {rounds['asked']} trees while the caller asked, and {rounds['left alone']} without one.\n")


def measure(folder: Path, stack: ExitStack, requests: int) -> None:
    def start(*words: object) -> psutil.Process:
        process = stack.enter_context(
            psutil.Popen([sys.executable, "-m", "colonnade", *map(str, words)], stderr=subprocess.DEVNULL)
        )
        stack.callback(process.terminate)
        return process

    files = {party: folder / party / "federation.toml" for party in ("server", "host", "helper")}
    parties = {
        "client": start("client", files["host"], "--out", folder / "host" / "out"),
        "helper": start("helper", files["helper"]),
    }
    if not (folder / "model").exists():
        Server(files["server"]).run(out=folder / "model")
    address, token = free_address(), folder / "token"
    token.write_text("benchmark")
    runs = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
    options = "--model", folder / "model", "--runs", runs, "--listen", address, "--token-file", token
    parties["server"] = start("serve", files["server"], *options)
    people = pl.read_parquet(folder / "guest.parquet").drop("y").sample(ALONE + 10_000 + requests)
    bodies: Iterator[bytes] = iter([json.dumps({"rows": [row]}).encode() for row in people.iter_rows(named=True)])
    while True:
        with suppress(ConnectionError), closing(Caller(address, "")) as caller:
            if b'"ok"' in caller.ask("/healthz"):
                break
        time.sleep(0.2)

    def call(count: int) -> list[float]:
        with closing(Caller(address, "benchmark")) as caller:
            return [caller.seconds(next(bodies)) for _ in range(count)]

    with closing(Caller(address, "benchmark")) as caller:
        median, slow = 1000 * np.percentile([caller.seconds(next(bodies)) for _ in range(ALONE)], [50, 99])
        rounds = caller.rounds() / ALONE
    print(f"One caller: a median of {median:.1f} ms, 99% within {slow:.1f} ms, in {rounds:.0f} rounds.\n")
    with connect(f"http://{address}", token=People(runs).add("analyst", "analyst")) as analyst:
        beside_a_job(analyst, lambda: call(10))
    if not requests:
        return
    print_heading(
        f"Requests from {CALLERS} callers",
        "Rows a second",
        "Median ms",
        *(f"{name.capitalize()} MB" for name in parties),
    )
    with ThreadPoolExecutor(CALLERS) as callers:
        for fifth in range(1, 6):
            begin = time.perf_counter()
            times = np.concatenate(list(callers.map(call, [requests // 5 // CALLERS] * CALLERS)))
            rate, sizes = (
                len(times) / (time.perf_counter() - begin),
                [party.memory_info().rss / 1e6 for party in parties.values()],
            )
            print_row(
                [f"{fifth * len(times):,}", *(f"{figure:.0f}" for figure in (rate, 1000 * np.median(times), *sizes))]
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with pairs/default_credit_hetero_*.csv.gz")
    parser.add_argument("--requests", type=int, default=100_000, help="for throughput; 0 leaves that out")
    parser.add_argument("--sites", type=Path, help="keep the sites and their model in this folder, and reuse them")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = (options.sites or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        if not (folder / "server").exists():
            folder.mkdir(exist_ok=True)
            provision(options.data, folder)
        measure(folder, stack, options.requests)


if __name__ == "__main__":
    main()
