"""A client's side of the open split network. It sends embeddings, never its columns as they are."""

# ruff: noqa: E402
from colonnade_common.extras import require_extra

require_extra("torch", "an open split network")

from colonnade_client.open.network.embedding import score
from colonnade_client.open.network.training import train

__all__ = ["score", "train"]
