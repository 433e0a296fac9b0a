"""A paragraph that says what a fit with effects did, for the methods of a paper."""

from collections.abc import Iterator
from typing import Any

from colonnade.report.records import Record
from colonnade.report.wording import plural
from colonnade_common.tasks import task_named

_FILLING = {
    "complete": "Rows that lack a cell of any term were left out.",
    "indicator": "A missing cell took the mean of its column in its owner's table, and a further term marked it.",
    "mean": "A missing cell took the mean of its column in its owner's table. The intervals do not allow for that.",
}


def methods(record: Record) -> str:
    return " ".join(_sentences(record.summary, record.config))


def _sentences(summary: dict[str, Any], config: dict[str, Any]) -> Iterator[str]:
    job, server, clients = config.get("job", {}), config.get("server", {}), config.get("clients", {})
    fit, settings, task = summary[summary["model"]], config.get(summary["model"], {}), task_named(summary["task"])
    rows, chosen = summary["rows"], fit.get("rows", {})
    linked = f"probabilistic linkage on {_listed(sorted(server['link']))}" if server.get("link") else "a common ID"
    yield (
        f"The records of {len(clients) + 1} parties were matched by {linked}, and analysed on secret shares without "
        f"being pooled. Of {plural(rows['table'], 'row')} at the server, {rows['aligned']:,} formed the cohort."
    )
    for name, found in (summary.get("linkage") or {}).items():
        yield f"With {name}, {found['linked']:,} were linked, and {found['ambiguous']:,} in doubt were not."
    if optional := [name for name, client in clients.items() if client.get("optional")]:
        yield f"People without a record at {_listed(optional)} were kept."
    if server.get("as_of"):
        yield f"Each row was dated by {server['as_of']}, and a client's events counted only before that date's period."
    if job.get("where") and chosen:
        yield f"Of those, {chosen['eligible']:,} met the condition {job['where']}."
    fitted = chosen.get("fitted", rows["train"])
    size = f"all but a few of {plural(chosen['eligible'], 'row')}" if fitted is None else plural(fitted, "row")
    events = f", with {plural(chosen['events'], 'event')}" if chosen.get("events") else ""
    yield f"The outcome was {summary.get('outcome', 'the label')}. {task.method} was fitted to {size}{events}."
    named = {"time": "Time was measured by", "entry": "Rows came at risk after", "exposure": "The exposure was"}
    yield from (f"{words} {server[key]}." for key, words in named.items() if server.get(key))
    if server.get("strata"):
        yield f"Each value of {server['strata']} had its own baseline hazard."
    if settings.get("terms"):
        yield f"The terms were {_listed(settings['terms'])}."
    else:
        yield "The terms were " + (
            "the columns that selection kept." if "select" in config else "all parties' columns."
        )
    yield _FILLING[settings.get("missing", "mean")]
    weights = [*filter(None, [job.get("weight")]), *["their class"] * bool(settings.get("class_weight"))]
    yield f"Rows were weighted by {_listed(weights)}." if weights else "Rows were not weighted."
    cluster = job.get("group") or ("ID" if server.get("duplicates") == "keep" else "")
    robust = "robust (sandwich) standard errors" + f", clustered by {cluster}" * bool(cluster)
    errors = robust if fit.get("errors") == "robust" else "model-based standard errors"
    yield f"Intervals (95%) and tests are Wald's, with {errors}."
    terms = [
        own for result in (fit, *summary.get("published", {}).values()) for own in (result.get("terms") or {}).values()
    ]
    if any("proportional_hazards" in own for own in terms):
        yield "Proportional hazards were tested by Grambsch and Therneau's method, against the rank of time."
    yield "A figure that would be about a few people was suppressed."


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
