"""The start of training: clients count their bins, the server says what that will cost, and they send them."""

import logging
from collections.abc import Sequence

import numpy as np

from colonnade_common.errors import ConfigError, DataError
from colonnade_common.link.link import gather
from colonnade_common.models.trees.bins import Layout
from colonnade_common.ring.arithmetic import MAX_COLUMNS, blocks
from colonnade_common.wire.trees_pb2 import BinLayout, BinRequest, RandomisedBins, SendBins
from colonnade_server.models.trees.owners import MaskedOwner, OpenOwner, Owner
from colonnade_server.session import Client, Session

log = logging.getLogger(__name__)

BATCH = 64  # vectors that the helper deals for at a time; it expands a client's whole mask anew for each batch
_MAX_HISTOGRAM_CELLS = 1 << 25  # in one level; finding its splits takes about 2 GB


def vectors_per_tree(depth: int) -> int:
    """Return the most that a tree takes: two for the root, and two for each pair of siblings that may be split."""
    return 1 << depth


async def gather_owners(session: Session, own: Owner) -> tuple[list[Owner], dict[str, int]]:
    """Return the server and then each client, with the bytes that training may take."""
    answers = await gather(_ask_layout(client, session.config.trees.bins) for client in session.clients)
    plan = _plan(session, own.layout, answers)
    if session.checkpoints.restored("bins") is None:
        await session.checkpoints.save("bins", session.links, {})
    clients = await gather(
        _receive(session, client, *answer) for client, answer in zip(session.clients, answers, strict=True)
    )
    return [own, *clients], plan


async def _ask_layout(client: Client, most: int) -> tuple[Layout, bool]:
    link = client.link
    await link.send(BinRequest(bins=most))
    answer = await link.receive(BinLayout)
    counts = link.array(answer.counts, np.int32, (client.columns,))
    missing = link.array(answer.missing, np.bool_, (client.columns,))
    if ((counts < 1 + missing) | (counts > most + missing)).any():
        raise link.violation("an impossible number of bins")
    return Layout(counts, missing), answer.randomised


def _plan(session: Session, own: Layout, answers: Sequence[tuple[Layout, bool]]) -> dict[str, int]:
    """Say what the job will send and store, or refuse it."""
    settings, rows = session.config.trees, len(session.labels.train)
    vectors = vectors_per_tree(settings.depth)
    if (slots := own.slots + sum(layout.slots for layout, _ in answers)) * vectors > _MAX_HISTOGRAM_CELLS:
        raise ConfigError(
            f"histograms of {slots:,} bins at depth {settings.depth} would not fit in memory. "
            "Lower depth or bins under [trees], or add [select]."
        )
    masked, once = [], 0
    for client, (layout, randomised) in zip(session.clients, answers, strict=True):
        if randomised:
            once += (rows + len(session.labels.validation)) * client.columns
        elif layout.slots > MAX_COLUMNS:
            raise DataError(
                f"{client.name}'s columns have {layout.slots:,} bins, and trees take {MAX_COLUMNS:,} from one client. "
                "Lower bins under [trees], or add [select]."
            )
        elif layout.slots:
            masked.append(layout.slots)
    disk = (
        session.products.check_room([(rows, slots) for slots in masked], ", or lower bins under [trees]")
        if masked
        else 0
    )
    stored = once + 8 * rows * sum(masked)
    # For each vector, its masked rows and two shares. For each split, a bit a row.
    per_tree = sum(
        vectors * (8 * (rows + 2 * slots) + (rows + len(session.labels.validation)) // 8) for slots in masked
    )
    total = stored + per_tree * settings.rounds * session.labels.train.shape[1]
    if session.clients:
        log.info(
            "The clients will send %s of bins once, and the server will keep %s. "
            "A tree sends up to %s more, and all training up to about %s.",
            _size(stored),
            f"{_size(disk)} of that on disk" if disk else "them in memory",
            _size(per_tree),
            _size(total),
        )
    return {"bins_bytes": stored, "disk_bytes": disk, "tree_bytes": per_tree}


def _size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


async def _receive(session: Session, client: Client, layout: Layout, randomised: bool) -> Owner:
    link, training_rows = client.link, len(session.labels.train)
    rows = training_rows + len(session.labels.validation)
    await link.send(SendBins())
    if layout.slots and not randomised:
        matrix = await session.products.receive(
            client.name, link, rows=training_rows, columns=layout.slots, batch=BATCH, indicators=True
        )
        return MaskedOwner(client.name, layout, rows, matrix)
    binned = np.zeros((rows, client.columns), np.uint8)  # as it stays, if every column is constant
    if randomised:
        for part in blocks(*binned.shape):
            binned[part] = link.array((await link.receive(RandomisedBins)).bins, np.uint8, binned[part].shape)
        if (binned >= layout.counts).any():
            raise link.violation("a bin that its column does not have")
    return OpenOwner(client.name, layout, binned)
