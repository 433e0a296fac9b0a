"""The schema of federation.toml. Nothing here imports a numerical library."""
