"""Reading a table to score, as its party's part of the model knows it."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from colonnade_common.config.table import TableSettings
from colonnade_common.data.tables import Profile, Table, check_drift, read_table
from colonnade_common.progress import NOTICE
from colonnade_common.storage.state import State

log = logging.getLogger(__name__)

_LOGGED_COLUMNS = 10


def read_to_score(
    settings: TableSettings, part: State, columns: Mapping[str, str], *, section: str, text: Sequence[str] = ()
) -> tuple[Table, dict[str, Any]]:
    """Return `predict_data` and its entries in the owner's summary, or refuse one that has plainly changed."""
    assert settings.predict_data is not None
    profile = Profile.from_state(part.get("profile"))
    table = read_table(
        settings.predict_data, settings, section=section, text=text, columns=columns, readings=profile.readings
    )
    for note in table.notes:
        log.warning("%s", note)
    drift = check_drift(table, profile, section=section, accept=settings.accept_drift)
    for note in drift.notes:
        log.warning("%s", note)
    if drift.stability:
        log.log(NOTICE, "%s", drift.describe(_LOGGED_COLUMNS))
    notes = [*table.notes, *drift.notes]
    return table, {"readings": table.describe_columns(), "stability": drift.stability, "notes": notes}
