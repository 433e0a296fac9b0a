"""Whether two parties make their IDs alike: as many parts, in the same order, under the same `id_match`.

The parts' names are compared as IDs are without a helper, blinded by both sides. So the server learns which of its
names a client also has, and where. Nobody learns another name, or can try guesses on what was sent.
"""

import numpy as np
import polars as pl

from colonnade_common.alignment.blinding import POINT_BYTES, Blinder
from colonnade_common.arrays import Array
from colonnade_common.config.table import TableSettings
from colonnade_common.errors import ConfigError, PeerError

_MODES = ("exact", "loose")
_MOST_PARTS = 100


class KeyCheck:
    """The server's side. It sends `question` to each client, and verifies the client's `answer_key_check`."""

    def __init__(self, settings: TableSettings) -> None:
        self._settings, self._blinder = settings, Blinder()
        self.question = _blinded_names(settings, self._blinder)

    def verify(self, answer: bytes, *, client: str) -> None:
        """Raise a ConfigError, whose text names no column, if that client's IDs would join wrongly or not at all."""
        ours = len(self.question) // POINT_BYTES
        if not answer or answer[0] >= len(_MODES) or len(answer) <= 1 + len(self.question):
            raise PeerError(f"{client} sent a malformed description of its ID.")
        returned, theirs = np.split(_points(answer[1:], client), [ours])
        returned_names, their_names = (
            list(map(bytes, points)) for points in (returned, _blind_again(self._blinder, theirs, client))
        )
        moved = [
            (at, their_names.index(name))
            for at, name in enumerate(returned_names)
            if name in their_names and len(theirs) == ours and their_names[at] != name
        ]
        if (mode := _MODES[answer[0]]) != _mode(self._settings):
            problem = f'{client} has id_match = "{mode}", and the server "{self._settings.id_match}". Set it alike.'
        elif len(theirs) != ours:
            problem = (
                f"`id` names {len(theirs)} of the columns at {client}, and {ours} at the server. Use the same key."
            )
        elif moved:
            problem = (
                f"the parts of `id` are in another order at {client}: its part {moved[0][1] + 1} is the server's part "
                f"{moved[0][0] + 1}. Rows would join to other people. List the parts in one order at every party."
            )
        else:
            return
        raise ConfigError(problem, public=f"found that {problem}")


def answer_key_check(settings: TableSettings, question: bytes) -> bytes:
    """A client's side."""
    blinder = Blinder()
    returned = _blind_again(blinder, _points(question, "the server"), "the server")
    return bytes([_MODES.index(_mode(settings))]) + returned.tobytes() + _blinded_names(settings, blinder)


def _mode(settings: TableSettings) -> str:
    """Under `link`, each party's IDs are its own affair."""
    return "exact" if settings.link else settings.id_match


def _blinded_names(settings: TableSettings, blinder: Blinder) -> bytes:
    """A lone part has no order, so its name plays no part."""
    names = settings.id_names if len(settings.id_names) > 1 and not settings.link else [""]
    points, places = blinder.blind(pl.Series(["".join(filter(str.isalnum, name.casefold())) for name in names]))
    return points[np.argsort(places)].tobytes()


def _points(data: bytes, sender: str) -> Array:
    if len(data) % POINT_BYTES or not 0 < len(data) <= 2 * _MOST_PARTS * POINT_BYTES:
        raise PeerError(f"{sender} sent a malformed description of its ID.")
    return np.frombuffer(data, np.uint8).reshape(-1, POINT_BYTES)


def _blind_again(blinder: Blinder, points: Array, sender: str) -> Array:
    try:
        return blinder.blind_again(points)
    except ValueError:
        raise PeerError(f"{sender} sent a malformed description of its ID.") from None
