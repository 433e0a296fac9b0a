"""Figures about a party's own columns, opened to that party alone."""

import math

import numpy as np

from colonnade_common.arrays import Floats, Mask
from colonnade_common.config.network import SERVER
from colonnade_common.models.program import Context
from colonnade_common.shares.disclosure import Opening

_BLOCK_CELLS = 1 << 18


def rare_columns(matrix: Floats, rare_rows: int) -> Mask:
    """Mark the columns in which fewer than `rare_rows` rows differ from the commonest value, constant ones too."""
    if not rare_rows or not matrix.size:
        return np.zeros(matrix.shape[1], np.bool_)
    # Such a column's commonest value fills more than half of any 2 × rare_rows rows, so it is their median.
    # In a shorter table, every row has to be tried.
    head = np.sort(matrix[: 2 * rare_rows], axis=0)
    guesses = head[rare_rows : rare_rows + 1] if len(head) == 2 * rare_rows else head
    parts = np.array_split(matrix, matrix.size // _BLOCK_CELLS + 1)
    differing = [sum((part != guess).sum(axis=0) for part in parts) for guess in guesses]
    rare: Mask = np.min(differing, axis=0) < rare_rows
    return rare


async def label_unit(context: Context, party: str, what: Opening) -> float:
    """Tell `party` the power of two in which a quantity is measured, so that it can read its own figures."""
    if context.plan.task != "regression":
        return 1
    exponent = context.engine.input(SERVER, lambda: math.log2(context.server_labels.unit), (1,), bits=0, bound=1024)
    opened = await context.engine.open(exponent, to=party, what=what)
    return 1 if opened is None else 2.0 ** float(opened[0])
