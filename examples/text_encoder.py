"""A site's own encoder for text: `encoder = { kind = "custom", call = "text_encoder:encode", columns = ["note"] }`.

Put this file beside the site's config, and run `pip install sentence-transformers`.
"""

from functools import cache
from importlib import import_module
from typing import Any

import polars as pl


@cache
def model() -> Any:
    return import_module("sentence_transformers").SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def encode(cells: pl.DataFrame) -> Any:
    """Return 384 numbers for each row, from all of its cells as one text."""
    return model().encode([" ".join(filter(None, row)) for row in cells.iter_rows()])
