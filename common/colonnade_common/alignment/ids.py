"""A party's IDs on their way into an alignment and out of it."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from colonnade_common.arrays import Array, Indices
from colonnade_common.data.tables import describe_ids, describe_unmatched
from colonnade_common.data.tables.cells import count
from colonnade_common.errors import DataError, PolicyError
from colonnade_common.progress import NOTICE

log = logging.getLogger(__name__)

KEY_BYTES = 32
_CHUNK = 1 << 14
_CHECK_FIELDS = "At each site, `colonnade check` shows how the fields of `link` are read."


def chunks(ids: pl.Series) -> Iterator[list[bytes]]:
    """Yield the IDs that are not blank as bytes, a few at a time."""
    present = ids.drop_nulls().cast(pl.Binary)
    for start in range(0, len(present), _CHUNK):
        yield present.slice(start, _CHUNK).to_list()


def in_own_order(ids: pl.Series, stand_ins: Array) -> tuple[Array, Indices]:
    """Sort the stand-ins for `chunks(ids)`, which hides the file's order, and return the row behind each."""
    order = np.argsort(stand_ins.view(np.uint64)[:, 0])
    return stand_ins[order], np.flatnonzero(ids.is_not_null().to_numpy())[order]


def keyed_tags(ids: pl.Series, key: bytes) -> tuple[Array, Indices]:
    """Return the IDs' 128-bit keyed BLAKE2b tags (IDs × 2, uint64), and the row behind each."""
    fresh = hashlib.blake2b(key=key, digest_size=16).copy
    digests = bytearray()
    for chunk in chunks(ids):
        for identifier in chunk:
            state = fresh()
            state.update(identifier)
            digests += state.digest()
    return in_own_order(ids, np.frombuffer(digests, np.uint64).reshape(-1, 2))


def order_by_id(ids: pl.Series, rows: Indices) -> Indices:
    """Return the permutation that puts `rows` in the order on which all parties agree."""
    return ids.gather(rows).arg_sort().to_numpy()


def digest(ids: pl.Series) -> str:
    """Return a fingerprint by which a resumed job recognises its rows."""
    return hashlib.sha256(ids.str.join("\0").item().encode()).hexdigest()


def describe_match(rows: int, cohort: int, ids: int, held: Mapping[str, int], optional: Sequence[str]) -> str:
    """With an `optional` client the cohort is not shared, so say how many of the `ids` each client has `held`."""
    if not optional:
        return f"{cohort:,} of {count(rows, 'row')} {'is' if cohort == 1 else 'are'} shared."
    holders = ", ".join(f"{name} holds {number:,}" for name, number in held.items())
    since = f"{', '.join(optional)} {'is' if len(optional) == 1 else 'are'} optional"
    return f"Of {count(ids, 'ID')}, {holders}. Since {since}, {cohort:,} of {count(rows, 'row')} take part."


def report_shared(
    ids: pl.Series,
    rows: Indices,
    held: Mapping[str, int] | None = None,
    optional: Sequence[str] = (),
    *,
    linked: bool = False,
) -> list[str]:
    """Log how many rows are shared. Log too, and return, any note on how the other IDs differ."""
    log.log(NOTICE, "%s", describe_match(len(ids), len(rows), ids.drop_nulls().n_unique(), held or {}, optional))
    if note := None if linked else describe_unmatched(ids, rows):
        log.warning("%s", note)
    return [note] if note else []


def nothing_shared(ids: pl.Series, *, linked: bool = False) -> DataError:
    if linked:
        return DataError(f"no row could be linked at all parties. {_CHECK_FIELDS}", public="could link no row.")
    return DataError(
        f"no ID is shared by all parties. As for the IDs here, {describe_ids(ids)}. "
        "Compare that with the other sites, and check `id` at each.",
        public="found no ID that all parties share.",
    )


@contextmanager
def with_look_of(ids: pl.Series, *, linked: bool = False) -> Iterator[None]:
    """If the helper refuses to match, tell this party alone what its IDs look like. They may be the wrong ones."""
    try:
        yield
    except PolicyError as refusal:
        advice = _CHECK_FIELDS if linked else f"As for the IDs here, {describe_ids(ids)}."
        raise PolicyError(f"{refusal} {advice}", public=refusal.public) from None


def padded_size(rows: int) -> int:
    """Round up to two digits. The server sees how long a client's table is."""
    step: int = 10 ** max(len(str(rows)) - 2, 0)
    return -(-rows // step) * step
