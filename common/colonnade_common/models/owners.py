"""Figures about a party's own columns, opened to that party alone."""

import math

import numpy as np

from colonnade_common.arrays import Floats, Mask, blocks
from colonnade_common.config.links import SERVER
from colonnade_common.models.context import Fitting
from colonnade_common.models.spec import ROWS_PER_COLUMN, UNIT
from colonnade_common.shares.disclosure import RARE_ROWS

_BLOCK_CELLS = 1 << 18
_MOST_LEVERAGE = 0.9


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


def marks_few(present: Floats) -> bool:
    """Whether some of a column's cells that are not missing differ from the rest, but too few."""
    return bool(len(present) and np.ptp(present) and rare_columns(present[:, None], RARE_ROWS)[0])


def revealing_columns(train: Floats, mean: Floats, factor: Floats) -> Mask:
    """Mark the columns whose statistics would be about a few rows. `mean` and `factor` standardise `train`.

    Those are the rare columns, and as many more as it takes until no mix of the rest singles out a row,
    as two columns do that differ in one row. On a wide table some mix always does, and another rule applies.
    """
    revealing = rare_columns(train, RARE_ROWS) & (factor > 0)
    # A missing cell, or a row that an optional client lacks, has become exactly 0.
    for index in np.flatnonzero(~train.all(axis=0) & (factor > 0)):
        revealing[index] |= marks_few(train[:, index][train[:, index] != 0])
    if train.shape[1] > len(train) // ROWS_PER_COLUMN:
        return revealing
    parts = list(blocks(len(train), _BLOCK_CELLS // max(train.shape[1], 1)))

    def standard(rows: slice) -> Floats:
        values: Floats = (train[rows] - mean) * (factor * ~revealing)
        return values

    while True:
        inverse = np.linalg.pinv(sum((part := standard(rows)).T @ part for rows in parts), rtol=1e-12, hermitian=True)
        leverages = np.concatenate([((part := standard(rows)) @ inverse * part).sum(axis=1) for rows in parts])
        if leverages[row := int(leverages.argmax())] <= _MOST_LEVERAGE:
            return revealing
        # Leaving out a column lowers a row's leverage by this much.
        pull, spread = np.square(standard(slice(row, row + 1))[0] @ inverse), inverse.diagonal()
        revealing[np.divide(pull, spread, out=np.zeros_like(pull), where=(factor > 0) & ~revealing).argmax()] = True


async def label_unit(context: Fitting, party: str) -> float:
    """Tell `party` the power of two in which a quantity is measured, so that it can read its own figures."""
    if not context.plan.task.quadratic:
        return 1
    if party == SERVER:
        return context.labels.coding.unit if context.labels else 1
    exponent = context.engine.input(
        SERVER, lambda: math.log2(context.server_labels.coding.unit), (1,), bits=0, bound=1024
    )
    opened = await context.engine.open(exponent, to=party, what=UNIT)
    return 1 if opened is None else 2.0 ** float(opened[0])
