"""The figures that clients publish. They are opened to the server, which reads them by each client's legend."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from colonnade_common.data.expressions import column_of
from colonnade_common.errors import quote, quote_some
from colonnade_common.jobs.wording import printable
from colonnade_common.link.link import Link, gather
from colonnade_common.models.legend import MAX_NAME, UNNAMED, Legend
from colonnade_common.wire.job_pb2 import Accept, Saved, Width
from colonnade_server.attempt import Attempt
from colonnade_server.errors import ToldError

log = logging.getLogger(__name__)

_LOGGED = 30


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


def named_columns(attempt: Attempt, answers: Sequence[Accept]) -> dict[str, Any]:
    """Return an entry of the summary: the columns of the sites that publish, and their kinds.

    Refuse a job that names any other.
    """
    for client, answer in zip(attempt.links, answers, strict=True):
        for name in attempt.config.analysis.asked(client).names:
            if column_of(name, client) not in answer.columns:
                has = quote_some(sorted(answer.columns), _LOGGED)
                raise ToldError(f"{quote(name)} is not among the columns that {client} brings, which are {has}.")
    found = {
        printable(f"{client}.{name}")[:MAX_NAME]: printable(kind)[:MAX_NAME]
        for client, answer in zip(attempt.links, answers, strict=True)
        for name, kind in sorted(answer.columns.items())
    }
    if found:
        listed = [f"{name} ({kind})" for name, kind in list(found.items())[:_LOGGED]]
        log.info("Published columns: %s%s.", ", ".join(listed), ", and more" * (len(found) > _LOGGED))
    return {"published_columns": found} if found else {}


async def hear_saved(links: Mapping[str, Link]) -> None:
    """Wait until every client has saved its results."""
    await gather(link.receive(Saved) for link in links.values())
