"""The helper: it holds no data, matches opaque tags and deals randomness."""
