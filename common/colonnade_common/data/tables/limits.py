"""Sizes at which a table is treated differently, or refused. docs/data.md lists them."""

MAX_COLUMNS = 50_000
MAX_ROW_CHARACTERS = 4_000_000
MAX_WORKBOOK_BYTES = 500_000_000  # unpacked
MAX_MATLAB_CELLS = 100_000_000
MAX_OUTPUTS = 100_000  # after categories have become indicator columns
FEW_VALUES = 20  # so few can be categories however seldom they repeat
MAX_INFERRED_CATEGORIES = 100
MAX_CATEGORIES = 1_000

# Ill-conditioned small problems need float64; large tables need the memory more.
MAX_FLOAT64_CELLS = 5_000_000

# How many cells are worked on at once. It bounds the memory needed beyond the table itself.
BLOCK_CELLS = 1_000_000
