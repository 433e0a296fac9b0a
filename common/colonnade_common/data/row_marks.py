"""Noting which of a party's rows meet the condition, which lack a cell, and in which groups they lie."""

import ast
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from colonnade_common.config.analysis import MAX_GROUPS, Asked
from colonnade_common.config.expressions import name_of, parse
from colonnade_common.data.contrast import RowMarks
from colonnade_common.data.design import Design
from colonnade_common.data.expressions import Cells, as_text, column_of

OTHER = "(other)"


def marks_of(cells: Cells, asked: Asked, design: Design | None = None) -> RowMarks:
    clauses = [cells.meeting(clause) for clause in asked.clauses]
    if design is None:
        blanks = {column.name: column.is_null().to_numpy() for column in cells.features if column.has_nulls()}
        return RowMarks(cells.rows, clauses, blanks)
    return RowMarks(cells.rows, clauses, *design.blanks(cells), *design.cells(cells), design.keys())


def try_out(cells: Cells, asked: Asked, references: Mapping[str, str], *, rare_rows: int) -> None:
    """Refuse, ahead of a job, what cannot be made of these columns."""
    Design.fit(asked.model_copy(update={"terms": asked.terms or []}), cells, references, indicators=False)
    for clause in asked.clauses:
        cells.meeting(clause)
    marks_to_describe(replace(cells, least=rare_rows), Asked(by=asked.by))


def marks_to_describe(cells: Cells, asked: Asked, most: int = MAX_GROUPS) -> tuple[RowMarks, list[str]]:
    """If the party's column gives the groups, those are its one set of cells. Also return their names.

    A date gives its month.
    The last group has the rows without a value, and those of the levels that few have, which are named nowhere.
    """
    marks = RowMarks(cells.rows, [cells.meeting(clause) for clause in asked.clauses])
    if not asked.by:
        return marks, []
    value, name = cells.value(node := parse(asked.by)), column_of(name_of(node) or "", cells.party)
    if name in cells.features.columns and cells.features[name].dtype.is_temporal():
        value = cells.features[name].dt.strftime("%Y-%m")
    words = as_text(value)
    sizes = cells.sizes(words)
    names = sorted((name for name, size in sizes if size >= cells.least), key=None if words is value else float)
    if not names or (len(names) if words is value else len(sizes)) > most:
        cells.refuse(
            f"{asked.by} has no common value, or more than {most} values. Divide by a category, or by a "
            f'comparison such as "{asked.by} > 50".'
        )
    levels = np.column_stack([words.eq_missing(name).to_numpy() for name in names])
    if isinstance(node, ast.Compare | ast.BoolOp):
        names = [{"0": "no", "1": "yes"}[name] for name in names]
    return replace(marks, cells=[np.column_stack([levels, ~levels.any(axis=1)])]), [*names, OTHER]
