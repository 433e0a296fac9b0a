"""Party files that share fields such as names, and no ID."""

from collections.abc import Mapping

import polars as pl

from colonnade_common.data.tables import Table


def link_cells(table: Table, link: Mapping[str, str]) -> dict[str, pl.Series]:
    """Return the columns as written, but the birth date in ISO form, which needs no format settings."""
    cells = {name: table.text[name] for name in link.values()}
    if name := link.get("birth_date"):
        cells[name] = table.link["birth_date"].str.replace(r"^(\d{4})(\d\d)", "$1-$2-")
    return cells
