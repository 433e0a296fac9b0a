"""What every party of a finished trial held, on the training rows. Only a trial has all of this in one place."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from colonnade.runs import Run
from colonnade_common.alignment.ids import order_by_id
from colonnade_common.alignment.matching import assign
from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.config.federation import Federation
from colonnade_common.config.job import Task
from colonnade_common.config.loading import read_document
from colonnade_common.config.network import SERVER
from colonnade_common.config.parties import ClientSettings
from colonnade_common.config.privacy import ColumnPrivacy
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.signals import Rows, batches, open_signals
from colonnade_common.data.tables import Cleaner, Table, read_table
from colonnade_common.errors import DataError
from colonnade_common.storage import folders
from colonnade_common.storage.models import load_part
from colonnade_common.storage.state import State
from colonnade_server.labels.privacy import protect
from colonnade_server.labels.table import LabelledTable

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
    rows: Mask  # the training rows that it supplies: all, unless it is in a relay group
    validation_rows: int
    columns: list[Column]
    unscored: list[str]  # excluded columns that are free text or cannot be read
    own: list[Floats]  # what it could compute without taking part
    features: Rows  # its input to the model
    model: State
    privacy: ColumnPrivacy


@dataclass(frozen=True)
class Truth:
    config: Federation
    seed: int
    task: Task
    labels: Floats
    trained_on: Floats  # the labels after randomised response
    own: Floats  # all of the server's columns
    features: Floats  # its input to the model
    model: State
    clients: list[ClientTruth]  # those that selection left in the job

    @property
    def classes(self) -> Mask:
        """Rows × classes. In regression the class is a label above the median."""
        if self.task != "regression":
            return self.labels > 0.5
        above: Mask = self.labels > np.median(self.labels)
        return above if above.any() else self.labels == self.labels.max()


def read_truth(config: Federation, run: Run, *, scratch: Path) -> Truth:
    server = LabelledTable(config)
    tables = {name: _read(name, site, site.exclude) for name, site in config.clients.items()}
    positions = {name: _locate(server.ids, table.ids) for name, table in tables.items()}
    usable, supplied = assign(positions, config.groups())
    shared = np.flatnonzero(usable)
    seed = read_document(run.folder / SERVER / folders.CONFIG)["job"]["seed"]
    sample = server.sample(shared[order_by_id(server.ids, shared)], seed=seed)
    train, validation, _ = sample.rows
    if (len(shared), len(train)) != (run.summary["rows"]["aligned"], run.summary["rows"]["train"]):
        raise DataError("a table changed while the trial ran. Run it again.")

    state, keep_missing = load_part(run.folder / SERVER, party=SERVER).state, config.job.model == "trees"
    clients = []
    for name in (name for name in config.clients if any(name in group for group in state["groups"])):
        site, table, rows = config.clients[name], tables[name], positions[name][train[supplied[name][train]]]
        part = load_part(run.folder / name, party=name).state
        features, prepared, columns = _inputs(site, table, rows, part, keep_missing=keep_missing, scratch=scratch)
        left_out = list(_left_out(name, site, table, rows))
        columns += left_out
        found = {column.name for column in left_out}
        clients.append(
            ClientTruth(
                name=name,
                rows=supplied[name][train],
                validation_rows=int(supplied[name][validation].sum()),
                columns=columns,
                unscored=[column for column in site.exclude if column not in found],
                own=[*prepared, np.nan_to_num(np.hstack([column.values for column in columns]))],
                features=features,
                model=part["model"],
                privacy=ColumnPrivacy.model_validate(part["request"]["privacy"]),
            )
        )
    preparation = Preparation.from_state(state["preparation"])
    noisy = protect(
        config, task=sample.task, classes=sample.classes, ids=sample.ids, labels=sample.labels, home=run.folder / SERVER
    )
    return Truth(
        config=config,
        seed=seed,
        task=sample.task,
        labels=sample.labels.train,
        trained_on=noisy.train,
        own=Preparation(preparation.cleaner).transform(server.table.features, train, keep_missing=False),
        features=preparation.transform(server.table.features, train, keep_missing=keep_missing),
        model=state["model"],
        clients=clients,
    )


def _read(name: str, site: ClientSettings, exclude: list[str]) -> Table:
    assert site.data is not None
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
        signals = open_signals(site.signal, table.text[site.signal.column].gather(rows).to_list(), scratch=scratch)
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
