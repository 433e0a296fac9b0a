"""A site's own encoder. Its vectors become columns of the table, so any step and any model can take them."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, blocks
from colonnade_common.config.encoders import MAX_WIDTH, CustomSettings
from colonnade_common.config.table import Location, TableSettings
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.formats import source_at
from colonnade_common.data.tables.header import Header
from colonnade_common.data.tables.link_fields import PREFIX
from colonnade_common.data.tables.reading import Reading
from colonnade_common.errors import ConfigError, DataError, quote
from colonnade_common.interruption import stop_if_abandoned
from colonnade_common.storage.state import State

_BATCH_ROWS, _PROBES = 1024, 8
_TOLERANCE = 1e-3  # of a vector's length. The last digits of a network's outputs depend on the batch and the machine.
_FAILED = "found a fault in its own encoder; its own log has the cause."


def columns_to_encode(settings: CustomSettings, location: Location, table: TableSettings, *, section: str) -> list[str]:
    source = source_at(location, table.format, section)
    header, kept_out = Header(source), [*table.id_names, *table.link.values(), *table.exclude, *table.audit_only]
    barred = {at for name in kept_out for at in header.matches(name)}
    if named := [name for name in settings.columns if barred.intersection(header.matches(name))]:
        raise ConfigError(f"the encoder's columns under [{section}] have {quote(named[0])}, which is no feature.")
    return settings.columns or [name for at, name in enumerate(source.names) if name and at not in barred]


def code_names(width: int) -> list[str]:
    return [f"code_{number}" for number in range(1, width + 1)]


def encoded(table: Table, settings: CustomSettings, trained: State | None = None) -> tuple[Table, State]:
    """Add the vectors of the table's text. Also return their fingerprint: a few people's cells and vectors.

    An encoder that no longer gives a `trained` fingerprint is refused.
    """
    function = _load(settings)
    cells = pl.DataFrame([column for column in table.text if not column.name.startswith(PREFIX)])
    if trained and trained["ids"]:
        probes = pl.DataFrame(dict(zip(trained["columns"], trained["cells"], strict=True)), strict=False)
        if not _are_alike(_vectors(function, probes.cast(pl.String), settings), trained["vectors"]):
            raise DataError(
                f"the encoder {settings.call} no longer gives the vectors that the model was trained on. Restore it, "
                "or train again.",
                public="found that its own encoder has changed since training.",
            )
    parts = [_vectors(function, cells[rows], settings) for rows in blocks(len(cells), _BATCH_ROWS)]
    if len(widths := {part.shape[1] for part in [*parts, *([trained["vectors"]] if trained else [])]}) != 1:
        raise DataError(f"the encoder {settings.call} returns vectors of several lengths.", public=_FAILED)
    vectors, names = np.vstack([np.empty((0, *widths)), *parts]), code_names(*widths)
    if taken := [name for name in names if name in table.readings]:
        raise ConfigError(f"the table has a column {quote(taken[0])}, as the encoder's are named. Rename it.")
    features = pl.DataFrame([*table.features, *map(_column, names, vectors.T)])
    readings = table.readings | dict.fromkeys(names, Reading("number"))
    table = replace(table, features=features, readings=readings)
    return table, trained or _fingerprint(function, table.ids, cells, vectors, settings)


def without_people(fingerprint: State, ids: Collection[str]) -> State:
    kept = [row for row, own in enumerate(fingerprint["ids"]) if own not in ids]
    return fingerprint | {
        "ids": [fingerprint["ids"][row] for row in kept],
        "cells": [[column[row] for row in kept] for column in fingerprint["cells"]],
        "vectors": fingerprint["vectors"][kept],
    }


def _fingerprint(
    function: Callable[..., object], ids: pl.Series, cells: pl.DataFrame, vectors: Floats, own: CustomSettings
) -> State:
    """Blank rows would show no change, and a row without an ID could not be forgotten."""
    rows = ids.is_not_null().arg_true().to_numpy()
    if len(telling := rows[np.nan_to_num(vectors[rows]).any(axis=1)]):
        rows = telling
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _PROBES).astype(int))[::-1]]
    if not _are_alike(_vectors(function, cells[rows], own), vectors[rows]):
        raise DataError(
            f"the encoder {own.call} gives a row another vector each time, or beside other rows. New rows could not be "
            "scored. Fit it beforehand, and take out anything random.",
            public=_FAILED,
        )
    return {
        "ids": ids.gather(rows).to_list(),
        "columns": cells.columns,
        "cells": [column.to_list() for column in cells[rows]],
        "vectors": vectors[rows],
    }


def _column(name: str, values: Sequence[float]) -> pl.Series:
    return pl.Series(name, values, nan_to_null=True)


def _load(settings: CustomSettings) -> Callable[..., object]:
    module, _, name = settings.call.partition(":")
    if (folder := str(settings.folder)) not in sys.path:
        sys.path.append(folder)
    try:
        function: Callable[..., object] = getattr(import_module(module), name)
    except Exception as error:
        raise ConfigError(
            f"the encoder {settings.call} cannot be loaded: {error!r}. Install its module, or put it in {folder}.",
            public=_FAILED,
        ) from None
    return function


def _vectors(function: Callable[..., object], cells: pl.DataFrame, settings: CustomSettings) -> Floats:
    stop_if_abandoned()
    try:
        vectors = np.array(function(cells), np.float64)
    except Exception as error:
        raise DataError(f"the encoder {settings.call} failed: {error!r}.", public=_FAILED) from None
    if (
        vectors.ndim != 2
        or len(vectors) != len(cells)
        or not 0 < vectors.shape[1] <= MAX_WIDTH
        or np.isinf(vectors).any()
    ):
        raise DataError(
            f"the encoder {settings.call} must return {len(cells):,} rows of up to {MAX_WIDTH:,} finite numbers, with "
            f"NaN for a blank. It returned an array of shape {vectors.shape}.",
            public=_FAILED,
        )
    return vectors


def _are_alike(new: Floats, old: Floats) -> bool:
    if new.shape != old.shape or (np.isnan(new) != np.isnan(old)).any():
        return False
    gaps, lengths = (np.linalg.norm(np.nan_to_num(own), axis=1) for own in (new - old, old))
    return bool((gaps <= _TOLERANCE * lengths).all())
