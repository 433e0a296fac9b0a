"""The private copy of its table that a site makes when it approves a study. The study's jobs read nothing else."""

import hashlib
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

import polars as pl

from colonnade_client.site.tables import read_own
from colonnade_common.config.base import Settings
from colonnade_common.config.events import EventSettings
from colonnade_common.config.table import TableSettings
from colonnade_common.data.events import Events
from colonnade_common.data.tables import Table
from colonnade_common.data.tables.copies import load_table, save_table, table_digest
from colonnade_common.errors import ColonnadeError, DataError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.jobs.register import TRAINING, Filed, Register
from colonnade_common.storage.files import stamp

FOLDER = "locked"
_ANY_NAME, _HOUR = "[0-9a-f]" * 32, 3600
_NOT_THE_READING = {"data", "predict_data", "accept_drift"}


def reading_digest(site: ClientSettings, judged: str = "") -> str:
    """It changes with the settings that decide what is read from the table, such as `exclude` or a `judged` model."""
    keys = {*TableSettings.model_fields, *EventSettings.model_fields, "signal", "custom_encoder"} - _NOT_THE_READING
    return hashlib.sha256((site.model_dump_json(include=keys, exclude_defaults=True) + judged).encode()).hexdigest()


class Lock(Settings):
    """What the ledger says of a copy."""

    name: str  # random, so the server may know it
    secret: str
    rows: int
    columns: list[str]
    cells: str  # digests
    signals: str
    file: tuple[int, ...] | None  # its stamp
    place: str = ""  # its folder's name, once a person has been removed from it

    @classmethod
    def of(cls, table: Table, site: ClientSettings, file: tuple[int, ...] | None, earlier: Self | None) -> Self:
        """The same table keeps its name, so that the server takes it for the same."""
        cells, signals = table_digest(table), _signals_digest(table, site)
        same = earlier if earlier and (earlier.cells, earlier.signals) == (cells, signals) else None
        events = Events(table, site) if site.when else None
        columns = events.summaries if events else table.features.columns
        if site.custom_encoder:
            columns += [
                f"{name} (by {site.custom_encoder.call})"
                for name, read in table.readings.items()
                if read.type == "text"
            ]
        return cls(
            name=same.name if same else secrets.token_hex(16),
            secret=same.secret if same else secrets.token_hex(16),
            rows=len(events.people) if events else table.ids.count(),
            columns=[f"the signals in {site.signal.column}"] if site.signal else columns,
            cells=cells,
            signals=signals,
            file=file,
        )

    def narrowed(self, table: Table, site: ClientSettings) -> Self:
        """Return the lock of `table`, which is this one's less a person. It keeps its name, so the study goes on."""
        narrowed = self.of(table, site, self.file, None)
        return narrowed.model_copy(update={"name": self.name, "secret": self.secret, "place": narrowed.name})

    def folder(self, register: Register) -> Path:
        return register.ledger.path.with_name(FOLDER) / (self.place or self.name)

    def keep(self, table: Table, register: Register) -> None:
        save_table(table, self.folder(register))

    def read(
        self, register: Register, site: ClientSettings, name: str, judged: Path | None = None
    ) -> tuple[Table, bool]:
        """Return the copy, and whether the site's own table has changed since."""
        folder, table = self.folder(register), None
        with suppress(OSError, ValueError, KeyError, pl.exceptions.PolarsError):
            table = load_table(folder)
        if table is None or table_digest(table) != self.cells:
            raise DataError(
                f"the locked copy in {folder} is missing or damaged. Restore it, or withdraw the study and approve it "
                "again.",
                public="has lost the table that it locked for this study.",
            )
        if _signals_digest(table, site) != self.signals:
            message = (
                "signal files have changed since it approved this study. Restore them, or choose another study.name."
            )
            raise DataError(f"this site's {message}", public=f"found that its {message}")
        if not self._has_changed(site, name, judged):
            return table, False
        data = site.predict_data if judged else site.data
        note = f"{data} has changed since this study was approved. The job used the copy that was locked then."
        return replace(table, notes=[*table.notes, note]), True

    def _has_changed(self, site: ClientSettings, name: str, judged: Path | None) -> bool:
        if self.file and self.file == stamp_of(site, judged):
            return False
        with suppress(ColonnadeError, OSError):
            return table_digest(read_own(site, name, judged)) != self.cells
        return True


def stamp_of(site: ClientSettings, judged: Path | None) -> tuple[int, ...] | None:
    data = site.predict_data if judged else site.data
    return stamp(data) if isinstance(data, Path) else None


def delete_ended(register: Register) -> None:
    """Delete every copy that no study in force reads. One that the ledger does not know may be on its way there."""
    records = register.studies().values()
    known = {_place(filed) for record in records for filed in record.approvals if "lock" in filed.entry}
    kept = {_place(filed) for record in records if (filed := record.in_force(TRAINING))}
    for folder in register.ledger.path.with_name(FOLDER).glob(_ANY_NAME):
        with suppress(FileNotFoundError):  # the client and `approve` may both be at it
            if folder.name not in kept and (folder.name in known or time.time() > folder.stat().st_mtime + _HOUR):
                shutil.rmtree(folder)


def _place(approval: Filed) -> str:
    return str(approval.entry["lock"].get("place") or approval.entry["lock"]["name"])


def _signals_digest(table: Table, site: ClientSettings) -> str:
    digest = hashlib.sha256()
    for path in _signal_files(table, site):
        with suppress(OSError), path.open("rb") as file:  # a job says what it cannot read
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _signal_files(table: Table, site: ClientSettings) -> Iterator[Path]:
    if site.signal and site.signal.array:
        yield site.signal.array
    elif site.signal and site.signal.folder:
        for reference in table.text[site.signal.column].drop_nulls().str.strip_chars().unique().sort():
            yield from _record_files(site.signal.folder / reference.removesuffix(".hea").removesuffix(".dat"))


def _record_files(record: Path, *, segments: bool = True) -> Iterator[Path]:
    """After its first line, a WFDB header names a file or a segment at the start of each."""
    yield (header := Path(f"{record}.hea"))
    with suppress(OSError):
        lines = [line.split() for line in header.read_text(errors="replace").splitlines()]
        for name in dict.fromkeys([words[0] for words in lines if words and not words[0].startswith("#")][1:]):
            yield record.parent / name
            yield from _record_files(record.parent / name, segments=False) if segments else ()
