"""The server's side of the split network. It gets embeddings, and sends back their gradients unless frozen."""

from colonnade_server.models.splitnn.scoring import score
from colonnade_server.models.splitnn.training import train

__all__ = ["score", "train"]
