"""A table as it was read: a copy of it on disk, and a digest of its cells."""

import hashlib
import io
import json
from dataclasses import fields
from pathlib import Path
from typing import Any

import polars as pl

from colonnade_common.data.tables.reader import Table
from colonnade_common.data.tables.reading import Reading
from colonnade_common.storage.files import write_atomically, write_json

_OUTLINE = "table.json"
_FRAMES = [field.name for field in fields(Table) if field.type is pl.DataFrame]


def table_digest(table: Table) -> str:
    """It covers the rows that have an ID, in any order, since a database need not keep one."""
    digest = hashlib.sha256()
    rows = table.ids.arg_sort(nulls_last=True)[: table.ids.count()]
    for column in (table.ids, *table.features, *table.text, *table.label_numbers):
        cells = column.gather(rows)
        digest.update(json.dumps([column.name, len(cells)]).encode() + cells.is_null().to_numpy().tobytes())
        if column.dtype.is_numeric():
            digest.update(cells.fill_null(0).to_numpy().tobytes())
        else:
            # No separator would do, since a cell can hold it.
            texts = cells.cast(pl.String).fill_null("")
            digest.update(texts.str.len_bytes().to_numpy().tobytes() + texts.str.join().item().encode())
    return digest.hexdigest()


def save_table(table: Table, folder: Path) -> None:
    for name, frame in {"ids": table.ids.to_frame(), **{name: getattr(table, name) for name in _FRAMES}}.items():
        frame.write_ipc(content := io.BytesIO(), compression="lz4")
        write_atomically(folder / f"{name}.arrow", content.getvalue())
    readings = {name: reading.state() for name, reading in table.readings.items()}
    write_json(folder / _OUTLINE, {"readings": readings, "notes": table.notes})


def load_table(folder: Path) -> Table:
    frames: dict[str, Any] = {name: pl.read_ipc((folder / f"{name}.arrow").read_bytes()) for name in ("ids", *_FRAMES)}
    outline = json.loads((folder / _OUTLINE).read_bytes())
    readings = {name: Reading.from_state(state) for name, state in outline["readings"].items()}
    return Table(ids=frames.pop("ids").to_series(), readings=readings, notes=outline["notes"], **frames)
