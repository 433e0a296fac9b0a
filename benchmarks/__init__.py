"""Benchmarks. Each is `python -m benchmarks.NAME` and prints Markdown tables."""
