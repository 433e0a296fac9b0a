"""The schema of federation.toml: what a job asks, beside one party's own paths, keys, addresses and policy."""
