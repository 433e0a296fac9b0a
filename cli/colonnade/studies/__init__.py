"""Showing a party its studies."""

from pathlib import Path

from colonnade.runs import server_folder
from colonnade_common.errors import ConfigError
from colonnade_common.jobs.register import Register
from colonnade_common.storage.ledger import LEDGER, Ledger


def register_in(folder: Path) -> Register:
    """In a trial's folder, it is the server's."""
    for place in folder, server_folder(folder):
        if (place / LEDGER).is_file():
            return Register(Ledger(place / LEDGER))
    raise ConfigError(
        f"there is no {LEDGER} in {folder}, so nothing has been proposed there yet. "
        "Name a client's --out folder, or the folder of the server's file."
    )
