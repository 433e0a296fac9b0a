"""Sizes at which a table is treated differently, or refused. docs/data.md lists them."""

MAX_COLUMNS = 50_000
MAX_OUTPUTS = 100_000  # after categories have become indicator columns
MAX_INFERRED_CATEGORIES = 100
MAX_CATEGORIES = 1_000

# Ill-conditioned small problems need float64; large tables need the memory more.
MAX_FLOAT64_CELLS = 5_000_000

# How many cells are worked on at once. It bounds the memory needed beyond the table itself.
BLOCK_CELLS = 1_000_000
