"""The figures that clients publish. They are opened to the server, which reads them by each client's legend."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from colonnade_common.link.link import Link, gather
from colonnade_common.models.legend import UNNAMED, Legend
from colonnade_common.wire.job_pb2 import Saved, Width


def legends_of(widths: Mapping[str, Width], links: Mapping[str, Link]) -> dict[str, Legend]:
    found = {}
    for name, width in ((name, width) for name, width in widths.items() if width.key):
        try:
            found[name] = Legend.model_validate_json(width.key)
        except ValidationError:
            raise links[name].violation("a legend that this release does not allow") from None
        if len(found[name].columns) != width.columns:
            raise links[name].violation("a legend of other columns than its own")
    return found


def named_figures(published: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A column without a figure goes unnamed too, since it may be a category that few have."""
    return {
        client: {
            kind: {name: figure for name, figure in figures.items() if figure and name != UNNAMED}
            for kind, figures in own.items()
        }
        for client, own in published.items()
    }


async def hear_saved(links: Mapping[str, Link]) -> None:
    """Wait until every client has saved its results."""
    await gather(link.receive(Saved) for link in links.values())
