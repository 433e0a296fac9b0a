"""The server or one client of a split network on Flower. Runs in .peers/flower.

A round carries the last batch's gradient down and the next batch's embedding up, so a step is one round trip.
"""

import json
import logging
import os
import socket
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from flwr.client import NumPyClient, start_client
from flwr.common import FitIns, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import History, Server, ServerConfig, SimpleClientManager, start_server
from flwr.server.strategy import FedAvg
from torch import nn

JOB = json.loads(sys.argv[1])
BATCHES, CUT, WARM_UP = 100, 16, 50

torch.set_num_threads(1)
torch.manual_seed(0)
FEATURES = torch.randn(2, BATCHES, JOB["batch_size"], JOB["columns"])
LABELS = (FEATURES.sum(dim=(0, 3)) > 0).float()


def socket_bytes() -> int:
    """Return the bytes that this process's TCP sockets have carried, from Linux's `tcp_info`."""
    total = 0
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError), socket.fromfd(int(descriptor), socket.AF_INET, socket.SOCK_STREAM) as connection:
            total += sum(struct.unpack_from("QQ", connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 120))
    return total


class Encoder(NumPyClient):
    def __init__(self, batches: torch.Tensor) -> None:
        self.network = nn.Sequential(nn.Linear(JOB["columns"], 32), nn.ReLU(), nn.Linear(32, CUT), nn.ReLU())
        self.optimiser = torch.optim.Adam(self.network.parameters(), fused=True)
        self.batches, self.step, self.embedding = batches, 0, torch.empty(0)

    def fit(self, parameters: list[Any], config: dict[str, Any]) -> tuple[list[Any], int, dict[str, Any]]:
        if parameters:
            self.optimiser.zero_grad()
            self.embedding.backward(torch.from_numpy(parameters[0]))
            self.optimiser.step()
        self.embedding = self.network(self.batches[self.step % BATCHES])
        self.step += 1
        return [self.embedding.detach().numpy()], len(self.embedding), {}


class Head(FedAvg):
    def __init__(self) -> None:
        super().__init__(fraction_evaluate=0, initial_parameters=ndarrays_to_parameters([]))
        self.network = nn.Sequential(nn.Linear(2 * CUT, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 1))
        self.optimiser = torch.optim.Adam(self.network.parameters(), fused=True)
        self.clients: list[Any] = []
        self.gradients: list[list[Any]] = [[], []]
        self.losses: list[float] = []
        self.marks: list[tuple[float, int]] = []

    def configure_fit(self, server_round: int, parameters: Any, client_manager: Any) -> list[tuple[Any, FitIns]]:
        self.clients = self.clients or client_manager.sample(2)
        orders = [FitIns(ndarrays_to_parameters(gradient), {}) for gradient in self.gradients]
        return list(zip(self.clients, orders, strict=True))

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> tuple[None, dict[str, Any]]:
        replies = dict(results)
        embeddings = [
            torch.from_numpy(parameters_to_ndarrays(replies[client].parameters)[0]) for client in self.clients
        ]
        joined = torch.cat(embeddings, dim=1).requires_grad_()
        labels = LABELS[(server_round - 1) % BATCHES]
        loss = nn.functional.binary_cross_entropy_with_logits(self.network(joined)[:, 0], labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.gradients = [[part.contiguous().numpy()] for part in joined.grad.split(CUT, dim=1)]
        self.losses.append(loss.item())
        if server_round in (WARM_UP, WARM_UP + JOB["steps"]):
            self.marks.append((time.perf_counter(), socket_bytes()))
        return None, {}


class BareLoop(Server):
    """Flower's own loop starts new threads in every round. This one keeps them."""

    def fit(self, num_rounds: int, timeout: float | None) -> tuple[History, float]:
        with ThreadPoolExecutor(2) as pool:
            for step in range(1, num_rounds + 1):
                orders = self.strategy.configure_fit(step, None, self.client_manager())
                replies = [(client, pool.submit(client.fit, order, timeout, step)) for client, order in orders]
                self.strategy.aggregate_fit(step, [(client, reply.result()) for client, reply in replies], [])
        return History(), 0.0


def serve() -> dict[str, float]:
    head = Head()
    server = (BareLoop if JOB["loop"] == "custom" else Server)(client_manager=SimpleClientManager(), strategy=head)
    start_server(server_address=JOB["address"], server=server, config=ServerConfig(WARM_UP + JOB["steps"]))
    (start, bytes_before), (end, bytes_after) = head.marks
    return {
        "seconds": end - start,
        "socket_bytes": bytes_after - bytes_before,
        "tensor_bytes": JOB["steps"] * 4 * JOB["batch_size"] * CUT * 4,  # two clients, up and down, float32
        "first_loss": head.losses[0],
        "last_loss": head.losses[-1],
    }


def join() -> None:
    host, port = JOB["address"].split(":")
    for _ in range(600):
        with suppress(ConnectionRefusedError), socket.create_connection((host, int(port))):
            break
        time.sleep(0.1)
    start_client(server_address=JOB["address"], client=Encoder(FEATURES[JOB["client"]]).to_client(), insecure=True)


logging.getLogger("flwr").setLevel(logging.ERROR)
Path("result.json").write_text(json.dumps(serve() if JOB["client"] is None else join()))
