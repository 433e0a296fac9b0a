"""SS-XGB on ABY3, as three processes. The first call starts the others, and leaves the cost of one tree."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

PARTIES = "guest", "host", "third"
PATIENT = {"connect_retry_times": 120, "connect_retry_interval_ms": 1000, "recv_timeout_ms": 600_000}
PATIENT["http_timeout_ms"] = PATIENT["recv_timeout_ms"]


def loopback_bytes() -> int:
    [line] = (line for line in Path("/proc/net/dev").read_text().splitlines() if "lo:" in line)
    return int(line.partition(":")[2].split()[0])


def play(me: str, job: dict) -> None:
    import secretflow as sf
    from secretflow.data import FedNdarray, PartitionWay
    from secretflow.ml.boost.ss_xgb_v import Xgb

    # The namespace is private, so fixed ports are free.
    roster = {party: {"address": f"127.0.0.1:{21000 + place}"} for place, party in enumerate(PARTIES)}
    sf.init(
        ray_mode=False,
        cluster_config={"parties": roster, "self_party": me},
        cross_silo_comm_backend="brpc_link",
        cross_silo_comm_options=dict(PATIENT),
    )
    nodes = [{"party": party, "address": f"127.0.0.1:{21100 + place}"} for place, party in enumerate(PARTIES)]
    runtime = {"protocol": "ABY3", "field": "FM64", "max_concurrency": 1}
    device = sf.SPU({"nodes": nodes, "runtime_config": runtime}, link_desc=PATIENT)
    tables, marks = np.load(job["tables"]), []

    def held(**arrays: str) -> FedNdarray:
        parts = {sf.PYU(party): sf.PYU(party)(np.asarray)(tables[name]) for party, name in arrays.items()}
        return FedNdarray(parts, PartitionWay.VERTICAL)

    class Marked(Xgb):
        def _tree_setup(self) -> None:
            marks.append([time.process_time(), time.perf_counter(), loopback_bytes()])
            super()._tree_setup()

    settings = {"num_boost_round": 3, "max_depth": 5, "sketch_eps": 1 / 32, "objective": "logistic"}
    Marked(device).train(settings, held(guest="guest", host="host"), held(guest="labels"))
    sf.shutdown()
    # The second tree, so that neither setting up nor the first compilation counts.
    Path(f"{me}.json").write_text(json.dumps(np.subtract(marks[2], marks[1]).tolist()))


if len(sys.argv) > 2:
    play(sys.argv[2], json.loads(sys.argv[1]))
else:
    processes = [subprocess.Popen([sys.executable, *sys.argv, party]) for party in PARTIES]
    if any([process.wait() for process in processes]):  # noqa: C419
        sys.exit(1)
    cpu, seconds, sent = np.transpose([json.loads(Path(f"{party}.json").read_text()) for party in PARTIES])
    Path("result.json").write_text(json.dumps({"cpu": cpu.sum(), "seconds": seconds[0], "bytes": sent[0]}))
