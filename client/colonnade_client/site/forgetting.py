"""Removing one person from what a site keeps."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from colonnade_client.site import allowance
from colonnade_client.site.lock import FOLDER, Lock
from colonnade_common.config.table import TableSettings
from colonnade_common.data.custom import without_people
from colonnade_common.data.tables import Table, write_csv
from colonnade_common.data.tables.copies import load_table
from colonnade_common.data.tables.reader import read_records
from colonnade_common.data.tables.writer import read_written
from colonnade_common.errors import ConfigError, DataError, quote_some
from colonnade_common.federation.loading import load_config
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.jobs.register import TRAINING, Register
from colonnade_common.models.parts import find_parts, is_retired, load_part, manifest_of, save_part
from colonnade_common.storage import folders


@dataclass(frozen=True)
class Model:
    job: str
    study: str
    day: str
    is_certain: bool  # otherwise no copy is left of the table that it was trained on
    is_retired: bool


@dataclass
class Forgotten:
    studies: list[str] = field(default_factory=list)  # whose locked copy held the person
    online_scores: int = 0
    lists: list[Path] = field(default_factory=list)  # of who was scored, and of the rows in an encoder's fingerprint
    models: list[Model] = field(default_factory=list)


def forget(register: Register, parts: Sequence[str], *, by: str) -> Forgotten:
    """`parts` are the cells of the ID's columns. The ledger says that someone was removed, but not who."""
    folder, found = register.ledger.path.parent, Forgotten()
    settings = list(_settings(register))
    if not settings and any((folder / FOLDER).glob("*")):
        raise ConfigError("the client's federation.toml cannot be read. Put it back, and run this again.")
    if settings and not any(len(own.id_names) == len(parts) for own in settings):
        raise ConfigError(f"an ID here is made of {quote_some(settings[-1].id_names)}. Give one value for each.")
    copies = dict(_copies(folder))
    ids = {key for own in settings for key in _keys(parts, own, [*copies.values()])}
    ids = ids or {*parts[:1]}
    holds = {place: bool(table.ids.is_in(ids).any()) for place, table in copies.items()}
    found.models = list(_models(register, holds))
    for record in list(register.studies().values()):
        if (approval := record.in_force(TRAINING)) and "lock" in approval.entry:
            lock = Lock(**approval.entry["lock"])
            if holds.get(place := lock.folder(register)):
                table = _without(copies[place], ids, parts)
                lock = lock.narrowed(table, settings[-1])
                lock.keep(table, register)
                register.ledger.append("forgotten", study=record.name, by=by, lock=lock.model_dump(mode="json"))
                found.studies.append(record.name)
    for place in (place for place, held in holds.items() if held):
        with suppress(FileNotFoundError):  # the client deletes those of ended studies too
            shutil.rmtree(place)
    if (folder / allowance.FILE).exists():
        with closing(allowance.Allowance(register.ledger, job="", model_job="")) as counts:
            found.online_scores = counts.forget(ids)
    for path in [*sorted(folder.glob(f"jobs/*/{folders.SCORED}")), *folder.glob(folders.AUDIT_SCORED)]:
        scored = read_written(path)
        if len(others := scored.filter(~pl.col("id").is_in(ids))) < len(scored):
            write_csv(others, path)
            found.lists.append(path)
    found.lists += _out_of_fingerprints(folder, ids)
    return found


def _out_of_fingerprints(folder: Path, ids: set[str]) -> Iterator[Path]:
    """A model on the site's own encoder keeps the cells of a few people."""
    for place, manifest in find_parts(folder / "jobs"):
        with suppress(DataError):  # a damaged part
            part = load_part(place, party=manifest["party"], even_retired=True)
            if (own := part.state.get("custom_encoder")) and ids.intersection(own["ids"]):
                save_part(place, replace(part, state=part.state | {"custom_encoder": without_people(own, ids)}))
                yield manifest_of(place).parent


def _settings(register: Register) -> Iterator[ClientSettings]:
    """Yield each way in which the site has read its IDs: in its finished jobs, and last in its file."""
    sources = [(path, None) for path in register.ledger.path.parent.glob(f"jobs/*/{folders.CONFIG}")]
    proposals = [entry for entry in register.ledger.entries("proposed") if entry.get("file")]
    sources += dict.fromkeys((Path(entry["file"]), entry["party"]) for entry in proposals)
    for path, party in sources:
        with suppress(ConfigError):
            yield from (own for name, own in load_config(path).clients.items() if party in (None, name))


def _copies(folder: Path) -> Iterator[tuple[Path, Table]]:
    for place in (folder / FOLDER).glob("*"):
        try:
            yield place, load_table(place)
        except (OSError, ValueError, KeyError, pl.exceptions.PolarsError):
            raise ConfigError(f"the locked copy in {place} is damaged. Delete it, and run this again.") from None


def _keys(parts: Sequence[str], settings: TableSettings, copies: Sequence[Table]) -> Iterator[str]:
    """Yield the ID as jobs compare it, such as without its case under `id_match = "loose"`."""
    if len(parts) == len(settings.id_names):
        row, plain = dict(zip(settings.id_names, parts, strict=True)), settings.model_copy(update={"link": {}})
        for readings in [copy.readings for copy in copies] or [{}]:
            known = {name: readings[name] for name in row if name in readings}
            yield from read_records([row], plain, section="", columns={}, readings=known).ids.drop_nulls()


def _without(table: Table, ids: set[str], parts: Sequence[str]) -> Table:
    kept = ~table.ids.is_in(ids).fill_null(False)

    def others(column: pl.Series) -> pl.Series:
        # A filtered column of text still points into buffers that hold the other cells.
        rows = column.filter(kept)
        return pl.Series(rows.name, rows.to_list(), rows.dtype) if rows.dtype in (pl.String, pl.Categorical) else rows

    names = "id_columns", "features", "text", "label_numbers"
    frames: dict[str, pl.DataFrame] = {name: pl.DataFrame([*map(others, getattr(table, name))]) for name in names}
    notes = [note for note in table.notes if not any(quote_some([part]) in note for part in parts)]
    return replace(table, ids=others(table.ids), notes=notes, **frames)  # type: ignore[arg-type]


def _models(register: Register, holds: dict[Path, bool]) -> Iterator[Model]:
    """Leave out only those whose very table is still here, and lacks the person."""
    locks: dict[str, Lock] = {}  # by study, as the ledger goes
    trained = {}
    for entry in register.ledger.read()[0]:
        if entry["event"] in ("approved", "forgotten") and "lock" in entry:
            locks[entry["study"]] = Lock(**entry["lock"])
        elif entry["event"] == "withdrawn":
            locks.pop(entry["study"], None)
        elif entry["event"] == "offer" and entry["decision"] == "accepted" and not entry.get("model_job"):
            trained[entry["job"]] = entry, locks.get(entry.get("study", ""))
    # Whoever is in a copy was in each that it was narrowed from.
    holding = {lock.name for lock in locks.values() if holds.get(lock.folder(register))}
    for job, (entry, lock) in trained.items():
        place = register.ledger.path.parent / "jobs" / job
        held = lock and (lock.name in holding or holds.get(lock.folder(register)))
        if held is not False and manifest_of(place).exists():
            yield Model(job, entry.get("study", ""), entry["time"][:10], bool(held), is_retired(place))
