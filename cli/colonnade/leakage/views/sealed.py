"""A sealed job: the engine's record of what it opened to each party, and the masked bytes that crossed.

Nothing here knows a model. An opened array with an axis as long as the training rows is taken to be about those rows,
and one as long as a client's columns about those columns.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass

import numpy as np
from scipy.stats import chisquare

from colonnade.leakage.attacks.bins import bin_leak, learnt_bins
from colonnade.leakage.attacks.labels import GradientLeak, favoured_columns, gradient_attacks
from colonnade.leakage.truth import ClientTruth, Truth
from colonnade.leakage.views import Received, View
from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.link.transcript import ENGINE
from colonnade_common.models.spec import SCORES
from colonnade_common.programs.select import spec as selection
from colonnade_common.wire.shares_pb2 import Masked, Opened

_MOST_ARRAYS, _MOST_COLUMNS = 50, 256
_LEAST_TESTED_BYTES = 4096
_BY_CHANCE = 1e-12


def views(truth: Truth, received: Received) -> Iterator[View]:
    rows = len(truth.labels)
    at_server = _about_rows(_opened(received, SERVER), truth)
    for client in truth.clients:
        opened = _opened(received, client.name)
        up, down = _Bytes.of(received, SERVER, client.name, rows), _Bytes.of(received, client.name, SERVER, rows)
        evidence = [array[client.rows] for array in (*_about_rows(opened, truth), *down.readable)]
        leaks = [gradient_attacks([array], truth.classes[client.rows]) for array in evidence[:_MOST_ARRAYS]]
        forms = [array[client.rows] for array in (*at_server, *up.readable)]
        forms = [np.hstack(forms)[:, :_MOST_COLUMNS]] if forms else []
        bin_figures = None
        if bins := getattr(truth.config.spec.load().load_inputs(client.part["inputs"]), "bins", None):
            exact = bins.assign(np.asarray(client.features))
            bin_figures = bin_leak([learnt_bins(form, exact) for form in forms], exact)
        yield View(
            _encoded(client, opened),
            forms,
            GradientLeak(*np.max([astuple(leak) for leak in (GradientLeak(), *leaks)], axis=0).tolist()),
            bin_figures,
            masked={"bytes": up.tested + down.tested, "not_uniform": up.failed + down.failed},
        )


def _opened(received: Received, party: str) -> list[tuple[str, Floats]]:
    try:
        messages = [message for message in received(receiver=party, sender=ENGINE) if isinstance(message, Opened)]
    except FileNotFoundError:  # nothing was opened to it
        return []
    return [(message.what, np.frombuffer(message.values).reshape(message.shape)) for message in messages]


def _about_rows(opened: list[tuple[str, Floats]], truth: Truth) -> list[Floats]:
    rows, found = len(truth.labels), []
    # These are about other rows, or about columns, even when their number is the same.
    others = {SCORES.what, *(o.what for o in (*truth.config.spec.opens, *selection.OPENS) if o.to == "owner")}
    for what, array in opened:
        axes = [axis for axis, size in enumerate(array.shape) if size in (rows, rows + truth.validation_rows)]
        if axes and what not in others:
            found.append(np.moveaxis(array, axes[0], 0)[:rows].reshape(rows, -1)[:, :_MOST_COLUMNS])
    return found


def _encoded(client: ClientTruth, opened: list[tuple[str, Floats]]) -> Floats:
    """Return what a client can make of its rows from the figures about its own columns."""
    used = np.asarray(client.features, np.float64)
    used = np.where(np.isnan(used), np.nanmean(used, axis=0) if np.isnan(used).any() else 0, used)
    of_selection = {opening.what for opening in selection.OPENS}
    figures = [array for what, array in opened if len(array) == used.shape[1] and what not in of_selection]
    evidence = [favoured_columns(np.nan_to_num(used), figures)]
    if (kept := client.kept) is not None:
        evidence.append(favoured_columns(client.own[-2], [np.isin(np.arange(client.own[-2].shape[1]), kept) * 1.0]))
    return np.hstack(evidence)


@dataclass(frozen=True)
class _Bytes:
    """Uniform bytes tell nothing. Any others are read as rows of words, and attacked."""

    tested: int
    failed: int
    readable: list[Floats]

    @classmethod
    def of(cls, received: Received, receiver: str, sender: str, rows: int) -> "_Bytes":
        tested, failed, readable = 0, 0, list[Floats]()
        for message in received(receiver=receiver, sender=sender):
            if not isinstance(message, Masked) or len(data := message.data) < _LEAST_TESTED_BYTES:
                continue
            tested += len(data)
            if chisquare(np.bincount(np.frombuffer(data, np.uint8), minlength=256)).pvalue < _BY_CHANCE:
                failed += len(data)
                for size in (
                    size for size in (4, 8) if len(data) % (size * rows) == 0 and len(readable) < _MOST_ARRAYS
                ):
                    readable.append(np.frombuffer(data, f"<i{size}").reshape(rows, -1).astype(np.float64))
        return cls(tested, failed, readable)
