"""Dealing one table out to the parties of a trial federation."""

from colonnade.splitting.federation import Split, split_table

__all__ = ["Split", "split_table"]
