"""The mathematics of finding the IDs that all parties hold."""
