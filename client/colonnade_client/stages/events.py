"""How this client made its columns from events: kept with its part of the model, and done again in scoring."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from colonnade_common.config.events import EventSettings
from colonnade_common.data.event_reading import every_row, wanted_cells
from colonnade_common.data.events import Events, filters_of, narrowed
from colonnade_common.data.scoring import compare_with_training, log_drift, read_to_score
from colonnade_common.data.tables import Profile, Table
from colonnade_common.data.tables.cells import quote_some
from colonnade_common.errors import DataError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

_EXPECTED = 30  # events. Where so many are due and none comes, their name has changed.


def events_state(events: Events, *, by_period: bool) -> State:
    recipe = events.recipe.model_dump_json(include=set(EventSettings.model_fields) - {"before"})
    profiles = [[name, own.state()] for name, own in events.profiles().items()]
    return {"recipe": recipe, "by_period": by_period, "shares": list(events.shares().items()), "profiles": profiles}


def _recipe(site: ClientSettings, part: State, needed: Mapping[str, str]) -> EventSettings:
    """`needed` are the model's columns. Of the site's present settings for events, only `before` acts."""
    recipe = narrowed(EventSettings.model_validate_json(part["events"]["recipe"]), needed)
    return recipe.model_copy(update={"before": site.before})


def read_events_to_score(
    site: ClientSettings, part: State, needed: Mapping[str, str], *, section: str, also: Sequence[str] = ()
) -> Table:
    """The columns of `also` are read too, where a person's columns are simply their latest row."""
    recipe, readings = _recipe(site, part, needed), Profile.from_state(part["profile"]).readings
    names = [recipe.when, *([summary.of for summary in recipe.columns.values()] or needed)]
    columns = {name: readings[name].type for name in names if name}
    return read_to_score(
        every_row(site),
        part,
        columns,
        section=section,
        text=filters_of(recipe),
        also=() if recipe.columns else also,
        wanted=partial(wanted_cells, recipe),
    )


def events_to_score(
    table: Table, site: ClientSettings, part: State, needed: Mapping[str, str], *, section: str
) -> tuple[Events, dict[str, Any]]:
    """Also return their entries in the summary, or refuse events that have plainly changed."""
    recipe = _recipe(site, part, needed)
    summary = compare_with_training(table, part, section=section, accept=site.accept_drift)
    events, usual, notes = Events(table, recipe), dict(part["events"]["shares"]), []
    if gone := [name for name, share in events.shares().items() if not share and usual[name] * len(table) >= _EXPECTED]:
        change = f"no event goes into {quote_some(gone)} any more, as if what `where` asks for had been renamed."
        if not site.accept_drift:
            raise DataError(
                f"{change} Correct the table or train again. To score it as it is, set accept_drift = true under "
                f"[{section}].",
                public="found that its table is no longer what the model was trained on; its own log has the cause.",
            )
        notes.append(f"Scoring goes on, as accept_drift is set, though {change}")
    if site.before:
        notes.append(f"No event from {site.before} on counts. To use them, remove `before` under [{section}].")
    for note in notes:
        log.warning("%s", note)
    profiles = {name: Profile.from_state(own) for name, own in part["events"].get("profiles", [])}
    log_drift(drift := events.drift(profiles, section=section, accept=site.accept_drift))
    stability, notes = summary["stability"] | drift.stability, [*summary["notes"], *notes, *drift.notes]
    shifted = summary["shifted"] or drift.shifted or bool(gone)
    return events, {**summary, "stability": stability, "shifted": shifted, "notes": notes}
