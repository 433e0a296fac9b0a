"""Checks of a party's tables, read as a job would read them."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from colonnade.checks.findings import Finding
from colonnade.checks.linkage import describe_fields
from colonnade.checks.study import proposed
from colonnade_common.config.links import SERVER
from colonnade_common.config.table import Location, TableSettings
from colonnade_common.data.custom import columns_to_encode, encoded
from colonnade_common.data.event_reading import every_row, read_events, wanted_cells
from colonnade_common.data.events import Events, describe_rows, filters_of, narrowed
from colonnade_common.data.periods import MAX_PERIOD_ROWS, Periods
from colonnade_common.data.row_marks import try_out
from colonnade_common.data.signals import SignalProfile, read_signals
from colonnade_common.data.tables import Profile, Table, check_drift, describe_ids, read_table
from colonnade_common.data.tables.cells import count, quote, quote_some
from colonnade_common.data.tables.formats import source_at
from colonnade_common.data.tables.header import Header
from colonnade_common.errors import ColonnadeError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.study import today
from colonnade_server.labels.dates import check_dated
from colonnade_server.labels.table import LabelledTable
from colonnade_server.stages.prepare import cells_of

_MOST_NAMES, _ROWS_TO_ENCODE = 200, 64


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
        self._profiles: dict[str, Profile] = {}  # of the columns that are made from events
        self._signal_profile: SignalProfile | None = None

    def training(self, location: Location) -> Iterator[Finding]:
        site, name = self._site, location.name
        if site is None:
            if self._config.server.label_names:
                labelled = LabelledTable(self._config)
                self._profile = labelled.profile()
                yield from _describe(name, labelled.table, labelled.notes)
                yield Finding("ok", labelled.targets.describe(), proposed(self._config, labelled))
                cells, asked = cells_of(labelled.table, labelled.rows), self._config.analysis.asked(SERVER)
                try_out(cells, asked, self.settings.reference, rare_rows=Policy().rare_rows)
            return
        if site.when:
            table = yield from self._events(location, site)
        else:
            if site.custom_encoder:
                self._text = columns_to_encode(site.custom_encoder, location, site, section=self._section)
            table = read_table(location, site, section=self._section, text=self._text)
            yield from _describe(name, table, table.notes)
        if self._signal:
            self._signal_profile = yield from self._signals(table)
        elif own := site.custom_encoder:
            self._profile, first = Profile.fit(table), table.ids.is_not_null().arg_true()[:_ROWS_TO_ENCODE]
            few = replace(table, ids=table.ids.gather(first), features=pl.DataFrame(), text=table.text[first])
            width = encoded(few, own)[0].features.width
            yield Finding("ok", f"The encoder {own.call} makes {count(width, 'column')} of {quote_some(self._text)}.")
        elif table.features.width:
            self._profile = self._profile if site.when else Profile.fit(table)
        else:
            yield Finding("fault", f"{name} has no column to train on. Check exclude under [{self._section}].")
        if (rows := table.ids.count()) < site.policy.min_rows:
            yield Finding(
                "fault",
                f"{name} has {count(rows, 'row')} with an ID, so min_rows = {site.policy.min_rows} under "
                f"[{self._section}.policy] refuses all training.",
            )

    def _events(self, location: Location, site: ClientSettings) -> Generator[Finding, None, Table]:
        """Return a row for each person."""
        events = Events(read_events(location, site, site, section=self._section), site)
        self._profile, self._profiles, table = events.profile(), events.profiles(), events.on(today(), everyone=True)
        dates = events.table.features[site.when or ""].drop_nulls().dt.date().sort()
        yield Finding("ok", f"{location.name} has {count(len(dates), 'event')}, from {dates[0]} to {dates[-1]}.")
        yield from _describe("One row for each ID, it", table, table.notes)
        for column, share in events.shares().items():
            yield Finding("note", f"{quote(column)} is made of {share:.1%} of the events.")
        server = self._config.server
        if server.label_names and not (server.as_of or site.before):
            yield Finding("fault", f"Events need as_of under [server], or `before` under [{self._section}].")
        years = self._config.study.years
        if server.as_of and server.data and not years:
            with suppress(ColonnadeError):  # the server's own check reports that
                years = LabelledTable(self._config).years
        if years and not self._config.study.show_cohort:
            Periods.of_years(site.every, years).check_room(
                len(table), "Set a coarser `every`, or narrower study.years."
            )
        if years or site.before:
            yield Finding("ok", f"{describe_rows(site, years)}.")
        else:
            most = count(MAX_PERIOD_ROWS // len(table), site.every)
            yield Finding("note", f"The server must set as_of. Its study's years may have up to {most}.")
        return table

    def scoring(self, location: Location) -> Iterator[Finding]:
        settings: TableSettings = self.settings
        section, readings = self._section, self._profile.readings
        header = Header(source_at(location, settings.format, section))
        taken = {name: self._site.columns[name].of or "" for name in self._profiles} if self._site else {}
        needed = dict.fromkeys([*self._profile.columns, *taken.values()])
        columns, recipe = {name: readings[name].type for name in needed if header.matches(name)}, None
        text, dates = self._text, [self._config.server.as_of] if self._config.server.as_of and not self._site else []
        if self._site and self._site.when:
            settings, text = every_row(settings), filters_of(self._site)
            recipe = narrowed(self._site, [name for name, own in taken.items() if own in columns])
            columns[self._site.when] = "date"
        wanted = partial(wanted_cells, recipe) if recipe else None
        table = read_table(
            location,
            settings,
            section=section,
            text=text,
            columns=columns,
            readings=readings,
            dates=dates,
            wanted=wanted,
        )
        yield from (Finding("note", note) for name in dates for note in check_dated(table, name))
        yield Finding("ok", f"{location.name} has {count(len(table), 'row')} to score.")
        if absent := [name for name in needed if name not in columns]:
            yield Finding(
                "warning", f"{location.name} lacks {quote_some(absent)}. A model that uses one cannot score it."
            )
        yield from (Finding("note", note) for note in table.notes)
        if recipe and recipe.columns:
            drift = Events(table, recipe).drift(self._profiles, section=section, accept=settings.accept_drift)
        else:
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
