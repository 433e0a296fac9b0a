"""Checks of a party's tables, read as a job would read them."""

from collections.abc import Generator, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from colonnade.checks.findings import Finding
from colonnade.checks.linkage import describe_fields
from colonnade.checks.study import proposed
from colonnade_common.config.links import SERVER
from colonnade_common.config.table import Location
from colonnade_common.data.signals import SignalProfile, read_signals
from colonnade_common.data.tables import Profile, Table, check_drift, describe_ids, read_table
from colonnade_common.data.tables.cells import count, quote_some
from colonnade_common.data.tables.formats import open_source
from colonnade_common.data.tables.header import Header
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.schema import Federation
from colonnade_server.labels.table import LabelledTable

_MOST_NAMES = 200


def check_tables(config: Federation, party: str) -> Iterator[Finding]:
    check = _TableCheck(config, party)
    if not check.settings.id_names:
        return
    for location, findings in (check.settings.data, check.training), (check.settings.predict_data, check.scoring):
        try:
            yield from findings(location) if location else ()
        except ColonnadeError as error:
            yield Finding("fault", str(error))


class _TableCheck:
    """The table to score is held against the training table, as a model of that table would hold it."""

    def __init__(self, config: Federation, party: str) -> None:
        self._config, self._site = config, config.clients.get(party)
        self.settings = self._site or config.server
        self._section = f"clients.{party}" if self._site else SERVER
        self._signal = self._site.signal if self._site else None
        self._text = [self._signal.column] if self._signal else []
        self._profile = Profile.from_state(None)
        self._signal_profile: SignalProfile | None = None

    def training(self, location: Location) -> Iterator[Finding]:
        site, name = self._site, location.name
        if site is None:
            if self._config.server.label_names:
                labelled = LabelledTable(self._config)
                self._profile = Profile.fit(labelled.table)
                yield from _describe(name, labelled.table, labelled.notes)
                yield Finding("ok", labelled.targets.describe(), proposed(self._config, labelled))
            return
        table = read_table(location, site, section=self._section, text=self._text)
        yield from _describe(name, table, table.notes)
        if self._signal:
            self._signal_profile = yield from self._signals(table)
        elif table.features.width:
            self._profile = Profile.fit(table)
        else:
            yield Finding("fault", f"{name} has no column to train on. Check exclude under [{self._section}].")
        if (rows := table.ids.count()) < site.policy.min_rows:
            yield Finding(
                "fault",
                f"{name} has {count(rows, 'row')} with an ID, so min_rows = {site.policy.min_rows} under "
                f"[{self._section}.policy] refuses all training.",
            )

    def scoring(self, location: Location) -> Iterator[Finding]:
        settings, section, readings = self.settings, self._section, self._profile.readings
        header = Header(open_source(location, settings.format, section))
        columns = {name: readings[name].type for name in self._profile.columns if header.matches(name)}
        table = read_table(location, settings, section=section, text=self._text, columns=columns, readings=readings)
        yield Finding("ok", f"{location.name} has {count(len(table), 'row')} to score.")
        if absent := [name for name in self._profile.columns if name not in columns]:
            yield Finding(
                "warning", f"{location.name} lacks {quote_some(absent)}. A model that uses one cannot score it."
            )
        yield from (Finding("note", note) for note in table.notes)
        drift = check_drift(table, self._profile, section=section, accept=settings.accept_drift)
        yield from (Finding("warning", note) for note in drift.notes)
        if drift.stability:
            yield Finding("note", drift.describe(_MOST_NAMES))
        if self._signal:
            yield from self._signals(table)

    def _signals(self, table: Table) -> Generator[Finding, None, SignalProfile]:
        assert self._signal is not None
        references = table.text[self._signal.column].filter(table.ids.is_not_null()).to_list()
        trained, accept = self._signal_profile, self.settings.accept_drift
        with TemporaryDirectory() as scratch:
            signals = read_signals(
                self._signal, references, scratch=Path(scratch), trained=trained, accept_drift=accept
            )
        (records, leads, samples), profile = signals.shape, signals.profile
        named = ", ".join(f"{lead} in {unit}" for lead, unit in zip(profile.leads, profile.units, strict=False))
        details = f", at {profile.hertz:g} Hz: {named}" if profile.hertz else ""
        yield Finding(
            "ok", f"{count(records, 'signal')} of {count(leads, 'lead')} and {count(samples, 'sample')}{details}."
        )
        return profile


def _describe(name: str, table: Table, notes: list[str]) -> Iterator[Finding]:
    yield Finding("ok", f"{name} has {count(len(table), 'row')} and {count(table.features.width, 'usable column')}.")
    alike: dict[str, list[str]] = {}
    for column, reading in table.describe_columns().items():
        alike.setdefault(reading, []).append(column)
    for reading, columns in alike.items():
        yield Finding("note", f"{reading[0].upper()}{reading[1:]}: {quote_some(columns, _MOST_NAMES)}.")
    if table.link.width:
        yield from describe_fields(table)
    else:
        yield Finding("note", f"The IDs must be written alike at every party. Here {describe_ids(table.ids)}.")
    yield from (Finding("note", note) for note in notes)
