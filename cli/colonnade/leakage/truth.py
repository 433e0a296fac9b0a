"""What every party of a finished trial held. Only a trial has all of this in one place."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade.runs import Run
from colonnade_common.alignment.ids import order_by_id
from colonnade_common.alignment.matching import assign
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.links import SERVER
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.codes import Coder
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows, batches, read_signals
from colonnade_common.data.tables import Cleaner, Table, read_table
from colonnade_common.errors import DataError
from colonnade_common.federation.loading import read_document
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.schema import Federation
from colonnade_common.models.parts import load_part
from colonnade_common.open.registry import ColumnDefences
from colonnade_common.storage import folders
from colonnade_common.storage.state import State
from colonnade_common.tasks.task import Task
from colonnade_server.labels.table import LabelledTable
from colonnade_server.stages.align import Cohort
from colonnade_server.stages.division import Division

SIGNAL = "(signal)"
MAX_COLUMNS = 100  # of a wider table, an even sample is attacked, and every excluded column
_MAX_INDICATORS = 10  # of a category: its commonest values
_SIGNAL_SAMPLES = 64


@dataclass(frozen=True)
class Column:
    name: str
    excluded: bool
    values: Floats  # rows × indicators (one for a number), standardised, NaN where missing


@dataclass(frozen=True)
class ClientTruth:
    name: str
    rows: Mask  # the rows that it supplies: all, unless it is in a relay group
    validation_rows: int
    columns: list[Column]
    unscored: list[str]  # excluded columns that are free text or cannot be read
    own: list[Floats]  # what it could compute without taking part
    features: Rows  # its input to the model
    kept: Indices | None  # by selection, among the columns of `own[-2]`
    part: State
    privacy: ColumnPrivacy

    def spread(self) -> Floats:
        """Return its input, with zeros for the rows that another member of its relay group supplies."""
        whole = np.zeros((len(self.rows), self.features.shape[1]))
        whole[self.rows] = np.asarray(self.features)
        return whole


@dataclass(frozen=True)
class Truth:
    """The training rows or the test rows, in the job's order."""

    config: Federation
    task: Task
    labels: Floats
    validation_rows: int
    own: Floats  # all of the server's columns
    features: Floats  # its input to the model
    part: State
    clients: list[ClientTruth]  # those that selection left in the job
    by_id: Indices  # the rows in the order of predictions.csv

    @property
    def classes(self) -> Mask:
        """Rows × classes. Of a quantity, the class is a label above the median."""
        labels = self.task.outputs(self.labels)
        if self.task.labels_are != "numbers":
            return labels > 0.5
        above: Mask = labels > np.median(labels)
        return above if above.any() else labels == labels.max()


def read_truth(config: Federation, run: Run, *, scratch: Path) -> tuple[Truth, Truth]:
    """Return the training rows, and the test rows."""
    server = LabelledTable(config)
    tables = {name: _read(name, site, site.exclude) for name, site in config.clients.items()}
    positions = {name: _locate(server.ids, table.ids) for name, table in tables.items()}
    usable, supplied = assign(positions, config.groups())
    shared = np.flatnonzero(usable)
    shared = shared[order_by_id(server.ids, shared)]
    job = read_document(run.folder / SERVER / folders.CONFIG)["job"]
    cohort = Cohort(shared, {name: mask[shared] for name, mask in supplied.items()})
    division = Division.of(
        cohort, server.sample(shared, split_seed=job["split_seed"]), seed=job["seed"], split_seed=job["split_seed"]
    )
    if (len(shared), len(division.ids.train)) != (run.summary["rows"]["aligned"], run.summary["rows"]["train"]):
        raise DataError("a table changed while the trial ran. Run it again.")
    state, raw = load_part(run.folder / SERVER, party=SERVER).state, config.spec.raw_columns

    def client(name: str, part: str) -> ClientTruth:
        site, table, held = config.clients[name], tables[name], division.order.supplied[name]
        rows = positions[name][getattr(division.order.rows, part)[getattr(held, part)]]
        saved = load_part(run.folder / name, party=name).state
        features, prepared, columns = _inputs(site, table, rows, saved, keep_missing=raw, scratch=scratch)
        left_out = list(_left_out(name, site, table, rows))
        columns += left_out
        return ClientTruth(
            name=name,
            rows=getattr(held, part),
            validation_rows=int(held.validation.sum()),
            columns=columns,
            unscored=[column for column in site.exclude if column not in {found.name for found in left_out}],
            own=[*prepared, np.nan_to_num(np.hstack([column.values for column in columns]))],
            features=_coded(features, saved),
            kept=saved["preparation"] and saved["preparation"]["selected"],
            part=saved,
            privacy=ColumnDefences.model_validate(saved["request"]["privacy"]),
        )

    def truth(part: str) -> Truth:
        rows, preparation = getattr(division.order.rows, part), Preparation.from_state(state["preparation"])
        return Truth(
            config=config,
            task=division.task,
            labels=getattr(division.labels, part),
            validation_rows=len(division.labels.validation),
            own=_standardised(server.table, rows),
            features=np.asarray(_coded(preparation.transform(server.table.features, rows, keep_missing=raw), state)),
            part=state,
            clients=[client(name, part) for group in state["groups"] for name in group],
            by_id=np.argsort(getattr(division.order.places, part)),
        )

    return truth("train"), truth("test")


def _coded(features: Rows, part: State) -> Rows:
    return Coder.from_state(part["coder"], device="cpu").transform(features) if part["coder"] else features


def _standardised(table: Table, rows: Indices) -> Floats:
    return Preparation(Cleaner.fit(table.features, rows)).transform(table.features, rows, keep_missing=False)


def _read(name: str, site: ClientSettings, exclude: list[str]) -> Table:
    assert site.data is not None
    if site.when:
        raise DataError(f"leakage cannot attack {name}, whose table has events. Try a table with one row for each ID.")
    if site.custom_encoder:
        raise DataError(f"leakage cannot attack {name}, which has its own encoder. Give it the vectors as columns.")
    text = [site.signal.column] if site.signal else []
    return read_table(site.data, site.model_copy(update={"exclude": exclude}), section=f"clients.{name}", text=text)


def _locate(wanted: pl.Series, among: pl.Series) -> Indices:
    """Return where each ID stands in `among`, or -1."""
    places = among.to_frame("id").with_row_index()
    found = wanted.to_frame("id").join(places, on="id", how="left", maintain_order="left")
    return found["index"].cast(pl.Int64).fill_null(-1).to_numpy()


def _inputs(
    site: ClientSettings, table: Table, rows: Indices, part: State, *, keep_missing: bool, scratch: Path
) -> tuple[Rows, list[Floats], list[Column]]:
    """Return a client's input to the model, its columns before and after its own steps, and the columns to attack."""
    if site.signal:
        signals = read_signals(site.signal, table.text[site.signal.column].gather(rows).to_list(), scratch=scratch)
        chosen = _evenly(signals.shape[1] * signals.shape[2], _SIGNAL_SAMPLES)
        samples = np.vstack([batch.reshape(len(batch), -1)[:, chosen] for batch in batches(signals)])
        return signals, [], [Column(SIGNAL, False, (samples - samples.mean(axis=0)) / (samples.std(axis=0) + 1e-12))]
    fitted = Preparation.from_state(part["preparation"])
    stages = [Preparation(fitted.cleaner), *([Preparation(fitted.cleaner, fitted.steps)] if fitted.steps else [])]
    names = list(fitted.cleaner.columns)
    attacked = [table.features.get_column(names[index]) for index in _evenly(len(names), MAX_COLUMNS)]
    return (
        fitted.transform(table.features, rows, keep_missing=keep_missing),
        [stage.transform(table.features, rows, keep_missing=False) for stage in stages],
        [_column(column, rows, excluded=False) for column in attacked],
    )


def _left_out(name: str, site: ClientSettings, table: Table, rows: Indices) -> Iterator[Column]:
    """Yield the excluded columns. Beside a signal, no column of the table is sent."""
    if site.signal:
        yield from (_column(column, rows, excluded=True) for column in table.features)
    for column in site.exclude:
        try:
            wider = _read(name, site, [other for other in site.exclude if other != column])
        except DataError:  # it may be excluded for that very reason
            continue
        added = [series for series in wider.features if series.name not in table.features.schema]
        yield from (_column(series.alias(column), rows, excluded=True) for series in added[:1])


def _column(series: pl.Series, rows: Indices, *, excluded: bool) -> Column:
    cleaner = Cleaner.fit(series.to_frame(), rows)
    commonest = np.sort(np.argsort(-cleaner.mean, kind="stable")[:_MAX_INDICATORS])
    values = cleaner.transform(series.to_frame(), rows)[:, commonest] if len(commonest) else np.zeros((len(rows), 1))
    return Column(series.name, excluded, values)


def _evenly(count: int, most: int) -> Indices:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)
