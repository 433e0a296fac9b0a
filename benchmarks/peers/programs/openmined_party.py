"""One party of OpenMined's private set intersection; rank 0 learns the result. Runs in .peers/openmined."""

import json
import sys
import time
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

import private_set_intersection.python as psi

PARTS = 10
FALSE_POSITIVE_RATE = 1e-9


def ask(peer: Connection, ids: list[str]) -> list[str]:
    client = psi.client.CreateWithNewKey(True)
    parts = [ids[start::PARTS] for start in range(PARTS)]
    requests = [client.CreateRequest(part) for part in parts]
    setup = psi.ServerSetup.FromString(peer.recv_bytes())
    for request in requests:
        peer.send_bytes(request.SerializeToString())
    return [
        part[index]
        for part in parts
        for index in client.GetIntersection(setup, psi.Response.FromString(peer.recv_bytes()))
    ]


def answer(peer: Connection, ids: list[str]) -> list[str]:
    server = psi.server.CreateWithNewKey(True)
    setup = server.CreateSetupMessage(FALSE_POSITIVE_RATE, len(ids), ids, psi.DataStructure.GCS)
    peer.send_bytes(setup.SerializeToString())
    for request in [peer.recv_bytes() for _ in range(PARTS)]:
        peer.send_bytes(server.ProcessRequest(psi.Request.FromString(request)).SerializeToString())
    return []


def dial(address: tuple[str, int]) -> Connection:
    for _ in range(300):
        try:
            return Client(address)
        except ConnectionRefusedError:
            time.sleep(0.1)
    raise TimeoutError("The other party never listened.")


job = json.loads(sys.argv[1])
own = Path(job["ids"]).read_text().split()[1:]
host, port = job["address"].split(":")
connection = Listener((host, int(port))).accept() if job["rank"] else dial((host, int(port)))
start = time.perf_counter()
shared = (answer if job["rank"] else ask)(connection, own)
Path("result.json").write_text(json.dumps({"seconds": time.perf_counter() - start, "shared": shared}))
