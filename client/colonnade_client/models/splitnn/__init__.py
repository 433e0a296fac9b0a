"""A client's side of the split network. It sends embeddings, never its columns as they are."""

from colonnade_client.models.splitnn.embedding import score
from colonnade_client.models.splitnn.training import train

__all__ = ["score", "train"]
