"""Scoring online: an HTTP interface over a long session with the clients."""
