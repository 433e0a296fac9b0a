"""A survival outcome: which status is the event, and whether the rows that lack a part of it can be left out."""

import re

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices, Mask
from colonnade_common.data.tables.cells import count, quote, quote_some, remedy
from colonnade_common.errors import ConfigError, DataError
from colonnade_server.labels.classes import MAX_CLASS_CODES, LabelSettings, answer, find_class

# Under such a name, 1 is the event in some tables (gbsg2's `cens`), and in others the lack of it (CDISC's `CNSR`).
_EITHER_WAY = re.compile(r"cnsr|(?<!li)cens(?!us|e)|zens[iu]|alive|surviv(ed|es|or)|free(?![a-z])", re.IGNORECASE)
_UNEVEN_SHARES, _CHANCE = 0.05, 0.01


def find_event(name: str, statuses: list[str], positive: str | None, settings: LabelSettings) -> str:
    """Return the status that is the event. All others are censored."""
    found = f"the label {quote(name)} has {quote_some(statuses)}"
    if len(statuses) > MAX_CLASS_CODES:
        raise DataError(
            f"{found}: {len(statuses):,} values, where a status has at most {MAX_CLASS_CODES}. "
            "The label says how each row ended, and the time says when. Check that the two are not swapped."
        )
    if positive is not None:
        if (index := find_class(statuses, positive)) is None:
            option = "`positive` under [server]" if settings.section else "--positive"
            raise ConfigError(f"no row has the event {quote(positive)}: {found}. Check {option}.")
        return statuses[index]
    sides = list(map(answer, statuses))
    if sides == ["0"] and not _EITHER_WAY.search(name):
        raise DataError(f"no row has an event, so there is nothing to learn: {found} alone.")
    if _EITHER_WAY.search(name):
        why = "Under such a name, some tables mark the events and others the censored rows"
    elif sorted(sides) in (["0", "1"], ["1"]):
        return statuses[sides.index("1")]
    else:
        why = "Every value but the event counts as censored"
    setting = remedy(settings.section, "positive", '"VALUE"', "--positive VALUE")
    raise ConfigError(f"{found}. {why}. To say which value of {quote(name)} is the event, {setting}.")


def with_times(statuses: pl.Series, event: str, times: pl.Series) -> tuple[Mask, list[str]]:
    """Return the rows that have a status and a time, and notes. Refuse blanks that stand for censoring."""
    labelled, timed = statuses.is_not_null().to_numpy(), times.is_not_null().to_numpy()
    events, notes = (statuses == event).fill_null(False).to_numpy(), []
    kinds = events, labelled & ~events
    sizes, blanks = (np.array([(kind & rows).sum() for kind in kinds]) for rows in (labelled, ~timed))
    if not (labelled & timed).any():
        raise DataError(f"the time column {quote(times.name)} is blank in every labelled row. Name another column.")
    if not sizes[1]:
        if unsaid := int((timed & ~labelled).sum()):
            raise DataError(
                f"the label {quote(statuses.name)} is {quote(event)} or blank, and {count(unsaid, 'row')} with a time "
                "would be left out for that blank. If it means censored, write a value such as 0 there. "
                "If the status is unknown, remove those rows."
            )
        notes.append(f"Nobody is censored: every row of {quote(statuses.name)} has the event.")
    if len(others := statuses.filter(kinds[1]).unique().sort()) > 1:
        notes.append(f"Took {quote_some(others.to_list(), MAX_CLASS_CODES)} in {quote(statuses.name)} as censored.")
    if blanks.any():
        shares = f"{blanks[1]:,} of the {sizes[1]:,} censored rows and {blanks[0]:,} of the {sizes[0]:,} with the event"
        if sizes.all() and abs(np.diff(blanks / sizes)[0]) > _UNEVEN_SHARES and _is_beyond_chance(blanks, sizes):
            raise DataError(
                f"the time column {quote(times.name)} is blank in {shares}. Leaving those out would bias every "
                "hazard ratio. Fill in each one: a censored row's time is that of its last follow-up. "
                "To fit without them all the same, remove them from the table."
            )
        notes.append(f"Left out {count(int(blanks.sum()), 'row')} without a time in {quote(times.name)}: {shares}.")
    return labelled & timed, notes


def with_strata(cells: pl.Series, labelled: Mask) -> tuple[Mask, list[str], Indices, list[str]]:
    """Return the rows that have a stratum, the strata's names, each row's number, and notes."""
    present = cells.is_not_null().to_numpy()
    if not (labelled & present).any():
        raise DataError(f"the strata column {quote(cells.name)} is blank in every labelled row. Name another column.")
    names = cells.filter(labelled).drop_nulls().unique().sort().to_list()
    numbers = cells.cast(pl.Enum(names), strict=False).to_physical().fill_null(0).to_numpy().astype(np.intp)
    blanks = int((labelled & ~present).sum())
    notes = [f"Left out {count(blanks, 'row')} without a stratum in {quote(cells.name)}."] * bool(blanks)
    return labelled & present, names, numbers, notes


def check_entries(cells: pl.Series, entries: Floats, times: Floats, labelled: Mask) -> None:
    if (late := labelled & (entries >= times)).any():
        raise DataError(
            f"the entry column {quote(cells.name)} is not before the time in {count(int(late.sum()), 'row')}, first "
            f"with {quote(cells[int(late.argmax())])}. Both must be on one scale, such as age. "
            "Correct or remove those rows."
        )


def _is_beyond_chance(blanks: Indices, sizes: Indices) -> bool:
    from scipy.stats import fisher_exact

    return bool(fisher_exact([blanks, sizes - blanks]).pvalue < _CHANCE)
