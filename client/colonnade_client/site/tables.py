"""Reading this site's tables: the one to train on, and the one for a saved model."""

from pathlib import Path

from colonnade_client.stages.events import read_events_to_score
from colonnade_common.alignment.linkage.scheme import check_roles
from colonnade_common.data.custom import code_names, columns_to_encode
from colonnade_common.data.event_reading import read_events
from colonnade_common.data.preparation import Preparation
from colonnade_common.data.scoring import read_to_score
from colonnade_common.data.tables import Table, read_table
from colonnade_common.data.tables.profile import Profile
from colonnade_common.errors import ConfigError
from colonnade_common.federation.parties import ClientSettings
from colonnade_common.models.parts import load_part
from colonnade_common.storage.state import State


def read_own(site: ClientSettings, name: str, judged: Path | None = None) -> Table:
    """Return the table of a study. That is `predict_data`, if it is to judge the model in the folder `judged`."""
    if judged:
        return read_for(site, name, load_part(judged, party=name).state, with_groups=True)
    assert site.data is not None
    section = f"clients.{name}"
    if site.when:
        return read_events(site.data, site, site, section=section)
    if site.signal:
        return read_table(site.data, site, section=section, text=[site.signal.column], columns={})
    text = columns_to_encode(site.custom_encoder, site.data, site, section=section) if site.custom_encoder else []
    return read_table(site.data, site, section=section, text=text)


def needed_columns(part: State) -> dict[str, str]:
    return Preparation.from_state(part["preparation"]).needed_columns if part["preparation"] else {}


def read_for(site: ClientSettings, name: str, part: State, *, with_groups: bool = False) -> Table:
    """Read `predict_data` for a model. `with_groups` adds the other columns that figures may be divided by."""
    section, columns, custom = f"clients.{name}", needed_columns(part), part.get("custom_encoder")
    if site.predict_data is None:
        raise ConfigError(f"predict_data is not set. Add it under [{section}].")
    for key, was, is_now, kinds in (
        ("signal", not part["preparation"], site.signal, ("columns", "signals")),
        ("when", part.get("events"), site.when, ("one row for each ID", "events")),
        ("encoder", custom, site.custom_encoder, ("the table's own columns", "a custom encoder's vectors")),
    ):
        if bool(was) != bool(is_now):
            raise ConfigError(f"the model was trained on {kinds[bool(was)]}. Set `{key}` as it was then.")
    check_roles(site.link, part.get("linkage"), section=section)
    also = [*Profile.from_state(part.get("profile")).columns, *site.audit_only] * with_groups
    if site.when:
        return read_events_to_score(site, part, columns, section=section, also=also)
    codes = {*code_names(custom["vectors"].shape[1])} if custom else set()
    text = [site.signal.column] if site.signal else custom["columns"] if custom else []
    if kept_out := [
        column for column in text if column.casefold() in map(str.casefold, site.exclude + site.audit_only)
    ]:
        raise ConfigError(f"the model was trained on {kept_out[0]}, which [{section}] now keeps out. Train a new one.")
    own = {column: kind for column, kind in columns.items() if column not in codes}
    return read_to_score(site, part, own, section=section, text=text, also=also)
