"""The results that clients choose to publish."""

from collections.abc import Mapping

from pydantic import ValidationError

from colonnade_common.link.link import Link, gather
from colonnade_common.programs.published import Published
from colonnade_common.wire.job_pb2 import Saved


async def hear_saved(links: Mapping[str, Link]) -> dict[str, Published]:
    """Wait until every client has saved its results, and return those that are published."""
    found = {}
    for (name, link), saved in zip(
        links.items(), await gather(link.receive(Saved) for link in links.values()), strict=True
    ):
        try:
            if saved.published:
                found[name] = Published.model_validate_json(saved.published)
        except ValidationError:
            raise link.violation("published results that this release does not allow") from None
    return found
