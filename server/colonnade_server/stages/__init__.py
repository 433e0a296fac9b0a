"""The steps from which the server's jobs are composed."""
