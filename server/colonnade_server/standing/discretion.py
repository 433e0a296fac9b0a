"""What an analyst may see of the server's table: figures about its usual columns, and no ID, row or rare cell.

A job's own summary, notes and errors are written for the table's owner, and quote cells.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from colonnade_common.config.analysis import Asked
from colonnade_common.config.expressions import Form
from colonnade_common.config.links import SERVER
from colonnade_common.data.expressions import as_text
from colonnade_common.data.row_marks import try_out
from colonnade_common.errors import ColonnadeError, ConfigError, PeerError, PolicyError, explained, quote, quote_some
from colonnade_common.federation.policy import Policy
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.wording import amount
from colonnade_common.shares.disclosure import RARE_ROWS
from colonnade_server.errors import ToldError
from colonnade_server.labels.table import LabelledTable
from colonnade_server.stages.prepare import cells_of
from colonnade_server.studies.proposing import study_name
from colonnade_server.studies.study import DeclinedError

log = logging.getLogger(__name__)

LEAST_HELD_OUT = 10
_IN_THE_LOG = "The exact cause may quote cells, so the server's operator has it, in this job's job.log."
_MOST_NAMES = 50


def cause_for_analysts(error: ColonnadeError) -> str:
    if isinstance(error, ToldError | DeclinedError):
        return str(error)
    if isinstance(error, PeerError | PolicyError):
        return error.public
    if _quotes_only(str(error), ()):
        return str(error)
    return f"The server's table or files do not suit this job. {_IN_THE_LOG}"


class Discretion:
    """Reads the table for a job, and refuses one that would use columns which the server's own file keeps out."""

    def __init__(self, config: Federation, usual: Federation, settings: Mapping[str, object]) -> None:
        self._config = config
        self.table = base = _read(usual, f"The server cannot read its own table. {_IN_THE_LOG}")
        self._offered = [*base.table.features.columns, *base.table.label_numbers.columns]
        if settings:
            self.table = _read(config, self._unsuited(base))
            self._check(base, usual)
            self._check_expressions(usual.analysis.asked(SERVER))
        levels = {name: _levels(own, self.table) for name, own in self._categories()}
        strata = config.server.strata
        self._rare_strata = {*_levels(self.table.table.text[strata], self.table)[1]} if strata else set()
        self._rare = {f"{name}={level}" for name, (_, rare) in levels.items() for level in rare}
        self._rare_levels = {level for _, rare in levels.values() for level in rare}
        self._names = [*self._offered, *config.clients, study_name(config)]
        self._names += [f"{name}={level}" for name, (common, _) in levels.items() for level in common]

    def shared(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Return the summary for analysts."""
        if any(0 < summary["rows"].get(part, 0) < LEAST_HELD_OUT for part in ("test", "validation")):
            raise ToldError(
                f"Its results are withheld: with under {LEAST_HELD_OUT} test or validation rows, they would be about "
                "single people. Hold out more."
            )
        names, own = [*self._names, *summary["classes"]], {key: summary[key] for key in summary if key != "readings"}
        # Notes name terms and effects, as the results do.
        for result in (summary.get("linear", {}), *summary.get("published", {}).values()):
            listed = (name for key in ("coefficients", "effects", "terms") for name in result.get(key) or ())
            names += [name for name in listed if not self._is_rare(name)]
        # A note on reading may give a cell beside its column's name, without quotes.
        notes = [note for note in own.pop("notes") if _quotes_only(note, () if note in self.table.notes else names)]
        if withheld := len(summary["notes"]) - len(notes):
            notes.append(f"The server's operator has {amount(withheld, 'more note')}, which may quote cells.")
        if (shared := self._without_rare(own, names)) != own:
            notes.append(f"Categories of fewer than {RARE_ROWS} people, and notes that may name one, are left out.")
        return {**shared, "notes": notes}

    def _categories(self) -> Iterator[tuple[str, pl.Series]]:
        """Yield the columns and the factors of terms whose levels a summary names."""
        table, asked = self.table.table, self._config.analysis.asked(SERVER)
        yield from ((own.name, own) for own in table.features if isinstance(own.dtype, pl.Categorical))
        cells = replace(cells_of(table, np.arange(len(table))), least=0)
        for code in {factor.code for term in (*(asked.terms or ()), *asked.pieces) for factor in term}:
            form = Form.of(code)
            if isinstance(value := cells.value(form.inner), pl.Series) or form.category:
                yield code, as_text(value)

    def _without_rare(self, value: Any, names: Collection[str], key: str = "") -> Any:
        if key == "published":  # by the clients, under their own rules
            return value
        if key == "notes" and isinstance(value, list):  # a column may have that name too
            return [note for note in value if _quotes_only(note, names)]
        if isinstance(value, dict):
            return {
                name: self._without_rare(own, names, name) for name, own in value.items() if not self._is_rare(name)
            }
        if isinstance(value, list):
            return [self._without_rare(own, names) for own in value if not self._is_rare(own)]
        is_rare = isinstance(value, str) and (
            self._is_rare(value) or (key == "reference" and value in self._rare_levels)
        )
        return "a rare category" if is_rare else value

    def _is_rare(self, named: object) -> bool:
        """An output is named as in "ward=east", "ward=east:age", or after a step "ward=east#2".

        A line of Table 1 has its column and level, and a point of the baseline survival its stratum.
        """
        if isinstance(named, dict):
            in_line = f"{named.get('column')}={named.get('level')}" in self._rare or self._is_rare(named.get("column"))
            return in_line or (isinstance(stratum := named.get("stratum"), str) and stratum in self._rare_strata)
        if not isinstance(named, str):
            return False
        is_crossed = ":" in named and any(f":{rare}:" in f":{named}:" for rare in self._rare)
        return is_crossed or bool({named, named.rpartition("#")[0]} & self._rare)

    def _check_expressions(self, usual: Asked) -> None:
        """In the analyst's own, a rare level is refused as one that nobody has, and no message lists one."""
        asked = self._config.analysis.asked(SERVER)
        own = Asked(
            terms=[term for term in asked.terms or () if term not in (usual.terms or ())],
            pieces=[piece for piece in asked.pieces if piece not in usual.pieces],
            clauses=[clause for clause in asked.clauses if clause not in usual.clauses],
            by=asked.by if asked.by != usual.by else None,
        )
        cells = replace(cells_of(self.table.table, self.table.rows), least=RARE_ROWS)
        try:
            try_out(cells, own, {}, rare_rows=Policy().rare_rows)
        except ConfigError as error:
            raise ToldError(str(error)) from None

    def _check(self, base: LabelledTable, usual: Federation) -> None:
        table = self.table.table
        # The results name each stratum, so a column that only groups or splits the rows cannot give them.
        strata = {self._config.server.strata} - {None, usual.server.strata}
        used = {*table.features.columns, *table.label_numbers.columns, *strata}
        if not (used <= {*self._offered} and {*table.text.columns} <= {*self._offered, *base.table.text.columns}):
            raise ToldError(self._only_offered())
        targets = self.table.targets
        named = targets.classes and targets.task.labels_are != "flags" and targets.classes != base.targets.classes
        if named and _levels(self.table.labels.to_series(), self.table)[1]:
            raise ToldError(
                f"That label has a class of fewer than {RARE_ROWS} people, which its results would name. "
                "Choose another label or task."
            )

    def _only_offered(self) -> str:
        return f"An analyst's job may use only these columns of the server: {quote_some(self._offered, _MOST_NAMES)}."

    def _unsuited(self, base: LabelledTable) -> str:
        said = f"The server's table does not suit these settings. {self._only_offered()}"
        return " ".join([said, *self._describe_labels(base), _IN_THE_LOG])

    def _describe_labels(self, base: LabelledTable) -> Iterator[str]:
        for column in (*base.table.features, *base.labels):
            is_label = column.name in self._config.server.label_names and not column.dtype.is_temporal()
            if is_label and (common := _levels(column, base)[0]):
                yield (
                    f"The common values of {quote(column.name)} are {quote_some(common)}. "
                    "Check server.positive and job.task."
                )


def _read(config: Federation, failure: str) -> LabelledTable:
    try:
        return LabelledTable(config)
    except (ColonnadeError, OSError) as error:
        log.warning("%s", explained(error))
        raise ToldError(failure) from None


def _levels(column: pl.Series, labelled: LabelledTable) -> tuple[list[str], list[str]]:
    """Return the values that enough people have, and the others."""
    cells = pl.DataFrame({"level": column.cast(pl.String), "id": labelled.table.ids}).drop_nulls("level")
    people = cells.group_by("level").agg(pl.col("id").n_unique()).sort("level").rows()
    return [level for level, n in people if n >= RARE_ROWS], [level for level, n in people if n < RARE_ROWS]


def _quotes_only(text: str, names: Collection[str]) -> bool:
    """A message about a cell quotes it or its column, and one about a file has its path."""
    for name in names if '"' in text else ():
        text = text.replace(quote(name), "")
    return '"' not in text and "/" not in text
