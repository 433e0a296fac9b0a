"""Matching people by fields such as names, where the parties share no ID. docs/linkage.md has the method."""
