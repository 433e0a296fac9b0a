"""A client's side of the open split network. It sends embeddings, never its columns as they are."""

from colonnade_client.open.network.embedding import score
from colonnade_client.open.network.training import train

__all__ = ["score", "train"]
