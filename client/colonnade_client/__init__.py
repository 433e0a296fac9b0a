"""A client: it holds columns, dials out, and serves the jobs that its policy allows."""
