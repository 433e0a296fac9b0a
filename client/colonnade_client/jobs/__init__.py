"""Serving the server's jobs, one after another."""
