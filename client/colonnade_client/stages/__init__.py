"""The steps from which a client's jobs are composed."""
