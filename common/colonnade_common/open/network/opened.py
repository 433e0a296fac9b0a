"""The count of what an open network has sent in the clear."""

from colonnade_common.config.links import SERVER
from colonnade_common.data.partition import Partition
from colonnade_common.open.network.spec import CODES, EMBEDDINGS, GRADIENTS
from colonnade_common.shares.disclosure import Disclosures


def record_opened(
    disclosures: Disclosures, client: str, rows: Partition[int], *, width: int, epochs: int, frozen: bool
) -> None:
    passes = 1 if frozen else epochs
    sent = passes * (rows.train + rows.validation) + rows.validation + rows.test
    disclosures.record(CODES if frozen else EMBEDDINGS, to=SERVER, values=int(width * sent))
    if not frozen:
        disclosures.record(GRADIENTS, to=client, values=int(width * epochs * rows.train))
