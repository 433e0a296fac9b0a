"""Flower's speed on a split network: two clients with layers 32, 16, and a head of 16, 8.

Flower gets every advantage that its API allows: one round a step, no batch indices, no TLS, no log and a fused Adam.
"""

from dataclasses import dataclass
from typing import Literal

from benchmarks.peers.environments import free_addresses, install, run_parties


@dataclass(frozen=True)
class Speed:
    steps_per_second: float
    socket_over_tensor_bytes: float


def measure_flower(
    *, loop: Literal["strategy", "custom"] = "strategy", steps: int = 1000, columns: int = 16, batch_size: int = 256
) -> Speed:
    """Time `steps` steps after a warm-up. Each client has `columns` columns.

    "strategy" is Flower's own round loop. "custom" replaces `Server.fit` by a bare loop over the same transport.
    """
    python = install("flower", "flwr==1.42.0", "torch==2.13.0")
    job = {"address": free_addresses(1)[0], "loop": loop, "steps": steps, "columns": columns, "batch_size": batch_size}
    server, *_ = run_parties(python, "flower_party.py", [job | {"client": client} for client in (None, 0, 1)])
    if not server["last_loss"] < server["first_loss"] / 2:
        raise RuntimeError(f"Flower's model did not learn: {server}")
    return Speed(steps / server["seconds"], server["socket_bytes"] / server["tensor_bytes"])


if __name__ == "__main__":
    print("| Flower's loop | Steps a second | Socket bytes over tensor bytes |\n|---|--:|--:|")
    for name in ("strategy", "custom"):
        speed = measure_flower(loop=name)
        print(f"| {name} | {speed.steps_per_second:.0f} | {speed.socket_over_tensor_bytes:.3f} |")
