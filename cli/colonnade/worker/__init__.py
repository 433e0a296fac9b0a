"""The processes that a trial launches."""
