"""The server's side of the open split network. It gets embeddings, and sends back their gradients unless frozen."""

from colonnade_server.open.network.scoring import score
from colonnade_server.open.network.training import train

__all__ = ["score", "train"]
