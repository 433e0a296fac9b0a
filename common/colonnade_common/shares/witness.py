"""The values that are opened to a party, in its transcript."""

import json
from pathlib import Path

from colonnade_common.arrays import Array
from colonnade_common.link.transcript import ENGINE, record, transcript_path
from colonnade_common.shares.disclosure import Opening, Witness
from colonnade_common.wire.shares_pb2 import Opened


def witness(folder: Path | None, party: str) -> Witness | None:
    """Return what records the values that are opened to `party`, as messages from `ENGINE`."""
    if folder is None:
        return None

    def note(opening: Opening, values: Array) -> None:
        grid = json.dumps({"kind": type(opening.grid).__name__, **vars(opening.grid)})
        message = Opened(what=opening.what, shape=values.shape, values=values.astype("<f8").tobytes(), grid=grid)
        record(
            transcript_path(folder, receiver=party, sender=ENGINE), Opened.DESCRIPTOR.name, message.SerializeToString()
        )

    return note
