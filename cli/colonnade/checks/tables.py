"""Checks of a party's tables, read as a job would read them."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from colonnade.checks.findings import Finding
from colonnade_common.config.federation import Federation
from colonnade_common.config.network import SERVER
from colonnade_common.config.parties import ClientSettings
from colonnade_common.data.signals import open_signals
from colonnade_common.data.tables import Table, describe_ids, read_table
from colonnade_common.data.tables.cells import count
from colonnade_common.errors import ColonnadeError
from colonnade_server.labels.table import LabelledTable


def check_tables(config: Federation, party: str) -> Iterator[Finding]:
    settings = config.server if party == SERVER else config.clients[party]
    if not settings.id_names:
        return
    for path, check in (settings.data, _check_training), (settings.predict_data, _check_scoring):
        try:
            yield from check(config, party, path) if path else ()
        except ColonnadeError as error:
            yield Finding("fault", str(error))


def _check_training(config: Federation, party: str, path: Path) -> Iterator[Finding]:
    if party == SERVER:
        if config.server.label:
            labelled = LabelledTable(config)
            yield from _describe(path, labelled.table, labelled.notes)
        return
    site = config.clients[party]
    table = read_table(path, site, section=f"clients.{party}", text=[site.signal.column] if site.signal else [])
    yield from _describe(path, table, table.notes)
    if site.signal:
        yield from _check_signals(site, table)
    elif not table.features.width:
        yield Finding("fault", f"{path.name} has no column to train on. Check exclude under [clients.{party}].")
    if (rows := table.ids.count()) < site.policy.min_rows:
        yield Finding(
            "fault",
            f"{path.name} has {count(rows, 'row')} with an ID, so min_rows = {site.policy.min_rows} under "
            f"[clients.{party}.policy] refuses all training.",
        )


def _check_scoring(config: Federation, party: str, path: Path) -> Iterator[Finding]:
    # The model decides which columns scoring needs, so only the IDs can be checked here.
    settings, section = (config.server, SERVER) if party == SERVER else (config.clients[party], f"clients.{party}")
    table = read_table(path, settings, section=section, columns={})
    yield Finding("ok", f"{path.name} has {count(len(table), 'row')} to score.")


def _check_signals(site: ClientSettings, table: Table) -> Iterator[Finding]:
    assert site.signal is not None
    references = table.text[site.signal.column].filter(table.ids.is_not_null()).to_list()
    with TemporaryDirectory() as scratch:
        records, leads, samples = open_signals(site.signal, references, scratch=Path(scratch)).shape
    yield Finding("ok", f"{count(records, 'signal')} of {count(leads, 'lead')} and {count(samples, 'sample')}.")


def _describe(path: Path, table: Table, notes: list[str]) -> Iterator[Finding]:
    yield Finding(
        "ok", f"{path.name} has {count(len(table), 'row')} and {count(table.features.width, 'usable column')}."
    )
    yield Finding("note", f"The IDs must be written alike at every party. Here {describe_ids(table.ids)}.")
    yield from (Finding("note", note) for note in notes)
