"""What an open job says at its start, at every party."""

from collections.abc import Iterable

from colonnade_common.config.links import SERVER
from colonnade_common.shares.disclosure import Opening


def open_job_warning(openings: Iterable[Opening]) -> str:
    learners = {SERVER: "The server", "client": "Each client"}
    return " ".join(
        ["This is an open job.", *(f"{learners[o.to]} gets {o.words}." for o in openings if o.to in learners)]
    )
