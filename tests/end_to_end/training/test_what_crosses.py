"""What each party receives, and how many bytes that takes."""

import itertools
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress

import numpy as np
import polars as pl
import pytest
from sklearn.preprocessing import StandardScaler

from colonnade import load_run
from colonnade_common.federation.loading import override, read_document, write_document
from colonnade_common.link.transcript import ENGINE
from colonnade_common.wire.shares_pb2 import Masked
from support import COLONNADE, QUICK, federation, open_job, synthetic_tables


def secret_tables():
    """Each party has IDs that the others lack, and names and categories that occur nowhere else."""
    tables = {}
    for start, (party, table) in enumerate(synthetic_tables().items()):
        table = table.with_columns(
            id=pl.when(pl.int_range(300) % 10 == start).then(pl.lit(f"only-{party}-")).otherwise(pl.lit("shared-"))
            + pl.col("id"),
            kind=pl.Series(f"category-{party}-{row % 3}" for row in range(300)),
        )
        tables[party] = table.rename(
            {name: f"column-{party}-{name}" for name in table.columns if name not in ("id", "y")}
        )
    tables["server"] = tables["server"].with_columns(y=pl.col("y").replace_strict({0: "label-healthy", 1: "label-ill"}))
    return tables


def windows(data, dtype):
    """Every number that `data` holds at any offset."""
    size = np.dtype(dtype).itemsize
    return np.concatenate([np.frombuffer(data[at : at + (len(data) - at) // size * size], dtype) for at in range(size)])


def among(cells, ordered):
    return np.searchsorted(ordered, cells, "left") < np.searchsorted(ordered, cells, "right")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {**QUICK["linear"], "select": {}},
        QUICK["trees"],
        open_job("lab", "bank"),
        {**open_job("lab", "bank"), "helper.enabled": False},
    ],
    ids=["splitnn", "linear", "trees", "open", "no helper"],
)
def test_no_party_receives_a_cell_a_column_name_or_an_id(trial, tmp_path, settings):
    tables = secret_tables()
    settings = {"server.positive": "label-ill", **settings}
    run = trial.run(federation(tables, tmp_path), out=tmp_path / "run", settings=settings, record=True, report=False)
    transcripts = sorted((run.folder / ".transcripts").iterdir())
    assert sum(ENGINE not in path.name for path in transcripts) == (10 if run.summary["helper"] else 4)
    held_out = run.predictions["id"].to_list()
    for transcript in transcripts:
        received = transcript.read_bytes()
        doubles, singles = (np.sort(windows(received, dtype)) for dtype in (np.float64, np.float32))
        for word in (b"only-", b"shared-", b"column-", b"category-", b"label-"):
            assert word not in received, transcript.name
        for table in tables.values():
            raw = table.select(pl.col(pl.Float64))
            train = raw.filter(
                table["id"].str.starts_with("shared") & ~table["id"].is_in(held_out) & (pl.int_range(300) % 10 > 2)
            )
            for cells in (raw.to_numpy(), StandardScaler().fit(train.to_numpy()).transform(raw.to_numpy())):
                assert not among(cells, doubles).any(), transcript.name
                # Some of a million four-byte windows match by chance. A column that had been sent would match whole.
                assert among(cells.astype(np.float32), singles).mean(axis=0).max() < 0.1
                assert repr(cells[0, 0].item()).encode() not in received


def test_the_helper_sees_new_tags_in_every_job(trial, tmp_path):
    config, seen = federation(synthetic_tables(), tmp_path), []
    for job in range(2):
        run = trial.run(config, out=tmp_path / str(job), record=True, report=False)
        tags = run.received("helper", "lab")[-1].tags
        seen.append(np.frombuffer(tags.data, np.uint64).reshape(-1, 2)[:, 0])
    assert not np.isin(*seen).any()


def test_one_seed_gives_one_model_under_new_masks_and_the_helper_hears_only_plans_and_decisions(train):
    runs = [train(synthetic_tables(), QUICK["linear"], record=True) for _ in range(2)]
    assert runs[0].predictions.equals(runs[1].predictions)
    first, second = (
        np.frombuffer(b"".join(m.data for m in run.received("server", "lab") if isinstance(m, Masked)), np.uint8)
        for run in runs
    )
    assert (first == second).mean() == pytest.approx(1 / 256, rel=0.25)
    heard = {party: {type(m).__name__ for m in runs[0].received("helper", party)} for party in runs[0].parties}
    assert heard.pop("server") == {"StartSession", "Tags", "Program", "Places", "Decision", "CloseSession"}
    assert heard == {"lab": {"Limits", "Tags"}, "bank": {"Limits", "Tags"}}


class CountingRelay:
    """Passes TCP connections on to a port, and counts their bytes."""

    def __init__(self, target):
        self.listener, self.target, self.chunks = socket.create_server(("127.0.0.1", 0)), target, []
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    far = socket.create_connection(("127.0.0.1", self.target))
                except ConnectionRefusedError:
                    near.close()
                    continue
                for ends in itertools.permutations((near, far)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with suppress(OSError):
            while chunk := source.recv(1 << 16):
                self.chunks.append(len(chunk))
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_WR)


@pytest.mark.slow
def test_reported_socket_bytes_agree_with_a_relay_between_the_parties(tmp_path):
    config, sites = federation(synthetic_tables(rows=3000), tmp_path), tmp_path / "sites"
    with ExitStack() as stack:
        holders = {party: stack.enter_context(socket.socket()) for party in ("server", "helper")}
        for holder in holders.values():
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
        relays = {party: CountingRelay(holder.getsockname()[1]) for party, holder in holders.items()}
        places = {f"{party}.address": relay.address for party, relay in relays.items()}
        places |= {f"{party}.listen": f"127.0.0.1:{relay.target}" for party, relay in relays.items()}
        write_document(config, override(read_document(config), {**places, "network.redial_seconds": 0.2}))
        subprocess.run([*COLONNADE, "provision", config, "--out", sites], check=True)
        for party, role in {
            "helper": ["helper"],
            "lab": ["client", "--out=out"],
            "bank": ["client", "--out=out"],
        }.items():
            process = stack.enter_context(subprocess.Popen([*COLONNADE, *role, "federation.toml"], cwd=sites / party))
            stack.callback(process.kill)
        subprocess.run(
            [*COLONNADE, "server", "federation.toml", "--out=out"], cwd=sites / "server", check=True, timeout=200
        )
    wire = load_run(sites / "server" / "out").summary["wire"]
    for party, relay in relays.items():
        relay.listener.close()
        flows = [flow for flow in wire["links"] if ("helper" in (flow["from"], flow["to"])) == (party == "helper")]
        assert sum(flow["socket_bytes"] for flow in flows) == pytest.approx(sum(relay.chunks), rel=0.02)
    assert wire["payload_bytes"] < wire["socket_bytes"] == sum(flow["socket_bytes"] for flow in wire["links"])
