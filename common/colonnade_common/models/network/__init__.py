"""The split network."""
