"""Randomised response on the labels, before any protocol sees them.

A fresh draw in each job would let a client average the noise away. So a row's draw is a keyed hash of its ID and its
label, under a key from the operating system that the server keeps. An ID's rows with one label are numbered, so
that each has a draw of its own, and no order of the table gives that ID a new one.
"""

import hmac
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from colonnade_common.arrays import Floats, Indices
from colonnade_common.data.partition import Partition
from colonnade_common.errors import ConfigError
from colonnade_common.federation.schema import Federation
from colonnade_common.privacy.keys import stored_key
from colonnade_common.privacy.randomness import uniform_from
from colonnade_common.privacy.response import debias, respond
from colonnade_common.tasks.task import Task

KEY_FILE = "label-noise.key"


def noise_key(home: Path) -> bytes:
    return stored_key(home / KEY_FILE)


def protect(
    config: Federation,
    *,
    task: Task,
    classes: Sequence[str],
    ids: Partition[pl.Series],
    rows: Partition[Indices],
    labels: Partition[Floats],
    home: Path,
) -> Partition[Floats]:
    """Return the labels to train on. Under `label_epsilon` they are unbiased but noisy, and lie outside 0 … 1.

    Cross-entropy is linear in the label, so its expectation is the loss on the true labels. Validation labels are
    noisy too, because clients see when training stops. Test labels affect no message. `rows` are the table's.
    """
    epsilon = config.privacy.label_epsilon
    if epsilon is None:
        return labels
    key, columns = noise_key(home), config.server.label_names

    def noisy(ids: pl.Series, rows: Indices, labels: Floats) -> Floats:
        if task.exclusive:
            responses = _responses(key, columns[0], ids, rows, labels.argmax(axis=1), classes, epsilon)
            return debias(np.eye(len(classes))[responses], len(classes), epsilon=epsilon).astype(labels.dtype)
        # The columns of a multilabel row share its ε.
        each, names = epsilon / len(columns), classes if task.has_threshold else ("0", "1")
        bits = [
            _responses(key, column, ids, rows, values.astype(np.int64), names, each)
            for column, values in zip(columns, labels.T, strict=True)
        ]
        return debias(np.stack(bits, axis=1).astype(np.float64), 2, epsilon=each).astype(labels.dtype)

    train = noisy(ids.train, rows.train, labels.train)
    shares = train.mean(axis=0)
    if ((shares <= 0) | (shares >= 1)).any():
        # The loss would have no minimum.
        raise ConfigError(
            f"label_epsilon = {epsilon:g} drowns a class in noise: {len(train):,} training rows hold too few of it. "
            "Raise label_epsilon under [privacy], or use more rows."
        )
    return Partition(train, noisy(ids.validation, rows.validation, labels.validation), labels.test)


def _responses(
    key: bytes, column: str, ids: pl.Series, rows: Indices, values: Indices, classes: Sequence[str], epsilon: float
) -> Indices:
    # Classes go by name, so that swapping `positive` repeats the same answers. Another ε or a corrected label gets
    # an independent draw: two answers from one draw could give the label away.
    order = np.argsort(classes)
    question = hmac.digest(key, json.dumps([column, epsilon, sorted(classes)]).encode(), "sha256")
    ranks = np.argsort(order)[values]
    frame = pl.DataFrame({"id": ids, "rank": ranks, "row": rows})
    numbers = frame.select(pl.col("row").rank("ordinal").over("id", "rank")).to_series()
    digests = (
        hmac.digest(question, (f"{rank}/{name}" if number == 1 else f"{rank}.{number}/{name}").encode(), "sha256")[:8]
        for rank, number, name in zip(ranks.tolist(), numbers, ids, strict=True)
    )
    return order[respond(ranks, len(classes), uniform_from(b"".join(digests)), epsilon=epsilon)]
