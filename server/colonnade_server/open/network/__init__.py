"""The server's side of the open split network. It gets embeddings, and sends back their gradients unless frozen."""

# ruff: noqa: E402
from colonnade_common.extras import require_extra

require_extra("torch", "an open split network")

from colonnade_server.open.network.scoring import score
from colonnade_server.open.network.training import train

__all__ = ["score", "train"]
