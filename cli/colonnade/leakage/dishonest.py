"""Jobs in which one party makes up its table, under the rules that real sites would have.

Each site approves whatever is proposed, and keeps the rest of its policy. The tables are the trial's own rows, under
new IDs. A party cannot learn more than its bits, so it spends them all on as many people as they suffice for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from colonnade.leakage.attacks.columns import reconstruction_attack
from colonnade.leakage.attacks.labels import CHANCE, class_aucs
from colonnade.leakage.truth import ClientTruth, Truth
from colonnade.runs import Run
from colonnade.trial import Trial
from colonnade_common.arrays import Floats
from colonnade_common.config.links import SERVER
from colonnade_common.errors import PolicyError
from colonnade_common.models.linear.spec import COEFFICIENTS
from colonnade_common.models.spec import STOP, WITHHELD

_ROWS_AT_SERVER, _ROWS_AT_CLIENT = 400, 2000  # the cohorts, which bound the time
_GUESSES = 100  # for each ID that the client holds
_OTHER_BITS = 50  # of a job without test rows, beside its coefficients
_MOST_CLIENT_COLUMNS = 100


def try_dishonest_tables(trial: Trial, truth: Truth, scratch: Path) -> dict[str, Any]:
    found = {}
    for client in (client for client in truth.clients if client.rows.any()):
        sites = _Sites(trial, truth, client, scratch / client.name)
        attacks = {"guessed_ids": _guessed_ids, "server_table": _server_table, "client_table": _client_table}
        found[client.name] = {name: _unless_refused(partial(attack, sites)) for name, attack in attacks.items()}
    return found


def _unless_refused(attack: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return attack()
    except PolicyError as refusal:
        return {"refused": str(refusal)}


@dataclass(frozen=True)
class _Sites:
    trial: Trial
    truth: Truth
    client: ClientTruth
    folder: Path

    @property
    def columns(self) -> Floats:
        return np.hstack([column.values for column in self.client.columns if not column.excluded])

    def run(self, name: str, own: Floats, labels: Floats, theirs: Floats, *, honest_server: bool = False) -> Run:
        """The rows of the server's table have the IDs of the client's, and then others."""
        config, site = self.truth.config, self.truth.config.clients[self.client.name]
        policy = site.policy.model_dump(exclude_unset=True, exclude={"relay_with", "reasons"})
        document = {
            "job": {"model": "linear", "seed": 0, "test_fraction": 0, "baseline": False},
            "study": {"show_owners": config.study.show_owners and honest_server},
            "privacy": {"label_epsilon": config.privacy.label_epsilon if honest_server else None},
            "server": {
                "data": _table(own).with_columns(y=labels),
                "id": "id",
                "label": "y",
                "policy": config.server.policy.model_dump(),
            },
            "clients": {
                self.client.name: {
                    "data": _table(theirs),
                    "id": "id",
                    "policy": {"approve": "ask", **policy},
                    "privacy": site.privacy.model_dump(exclude_unset=True),
                }
            },
        }
        settings = {"linear.accept_label_exposure": config.exposes_labels}
        return self.trial.run(document, out=self.folder / name, settings=settings, report=False)


def _table(values: Floats) -> pl.DataFrame:
    columns = {f"x{number}": column for number, column in enumerate(values.T)}
    return pl.DataFrame({"id": [f"row {row}" for row in range(len(values))], **columns}, nan_to_null=True)


def _aimed(rows: int, people: int, columns: int) -> Floats:
    """Return orthogonal columns that are 0 but for the first `people`. Their coefficients are about just those."""
    drawn = np.random.default_rng(0).normal(size=(people, columns))
    aimed: Floats = np.pad(np.linalg.qr(drawn - drawn.mean(axis=0))[0], ((0, rows - people), (0, 0)))
    return aimed


def _told(run: Run, party: str, columns: Floats) -> Floats | None:
    """Return what `party`'s coefficients make of its rows."""
    shown = run.parties[party]["linear"]["coefficients"] or {}
    return columns @ np.array([value or 0 for value in shown.values()]) if any(shown.values()) else None


def _bits(run: Run, party: str) -> int:
    return sum(own["bits"] for own in run.summary["opened"] if own["to"] == party and own["what"] != STOP.what)


def _guessed_ids(sites: _Sites) -> dict[str, Any]:
    held = sites.columns[:_ROWS_AT_SERVER]
    listed = len(held) * _GUESSES
    run = sites.run("guesses", np.empty((listed, 0)), np.arange(listed) % 2.0, held)
    return {"found": run.summary["rows"]["aligned"] / len(held)}


def _server_table(sites: _Sites) -> dict[str, Any]:
    """With a label of 0 for the people aimed at, the server's coefficients undo the client's part of each score."""
    theirs, policy = sites.columns[:_ROWS_AT_SERVER], sites.truth.config.clients[sites.client.name].policy
    rows, most = len(theirs), policy.max_bits_per_row if policy.approve == "ask" else np.inf
    people = int(np.clip((most * rows - _OTHER_BITS) / COEFFICIENTS.grid.bits - 1, 3, 0.75 * rows))
    own, labels = (
        _aimed(rows, people, people - 1),
        np.random.default_rng(1).normal(size=rows) * (np.arange(rows) >= people),
    )
    run = sites.run("server", own, labels, theirs)
    told = _told(run, SERVER, own)
    found = np.zeros(1) if told is None else reconstruction_attack([told[:people, None]], theirs[:people])
    return {
        "rows": rows,
        "people": people,
        "bits": _bits(run, SERVER),
        "mean_r2": float(found.mean()),
        "best_r2": float(found.max()),
    }


def _client_table(sites: _Sites) -> dict[str, Any]:
    """Twice as many people as columns, so that no row stands out enough for its figures to be withheld."""
    truth, name = sites.truth, sites.client.name
    classes = truth.classes[sites.client.rows][:_ROWS_AT_CLIENT]
    labels = classes[:, np.abs(classes.mean(axis=0) - 0.5).argmin()]
    rows, most = len(labels), np.inf if truth.config.bits_per_row is None else truth.config.bits_per_row
    columns = int(
        np.clip(most * rows / (COEFFICIENTS.grid.bits + WITHHELD.grid.bits), 1, min(_MOST_CLIENT_COLUMNS, rows // 4))
    )
    people = max(2 * columns, min(10, rows))
    theirs = _aimed(rows, people, columns)
    run = sites.run("client", np.empty((rows, 0)), labels * 1.0, theirs, honest_server=True)
    told = _told(run, name, theirs)
    auc = CHANCE if told is None else max(float(class_aucs(told[:people, None], labels[:people, None])[0]), CHANCE)
    return {"rows": rows, "people": people, "bits": _bits(run, name), "auc": auc}
