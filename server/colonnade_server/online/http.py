"""The HTTP interface."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Literal

from fastapi import FastAPI, Request, Response, Security
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from jinja2 import Template
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from colonnade_common.errors import AbsentError, ColonnadeError, DataError, PeerError
from colonnade_server.online.access import REFUSALS, Access, documented
from colonnade_server.online.batches import SCORED_AS_BLANK, Batcher
from colonnade_server.online.partners import Partners
from colonnade_server.online.rows import Asked

log = logging.getLogger(__name__)

MAX_BYTES = 4 << 20
MAX_HELD_BYTES = 32 * MAX_BYTES  # of all the requests that are arriving or waiting


class ScoredRow(BaseModel, extra="allow"):
    """The ID, the status, and the prediction, scores and reasons that `colonnade predict` would write."""

    status: Literal["ok", "partial", "fallback", "unmatched", "limited"]
    scored_as_blank: list[str] = Field(
        [], description="Only if there are any: the columns whose value counted as blank, such as an unknown category."
    )


class Answered(BaseModel):
    rows: list[ScoredRow]


class Health(BaseModel):
    status: Literal["ok", "fallback", "down"]


_FAULTS = {
    **REFUSALS,
    413: f"The body is larger than {MAX_BYTES >> 20} MiB.",
    422: "A row cannot be read, or the rows are plainly not what the model was trained on.",
    503: "A partner is away and there is no fallback, too many requests are waiting, or there is no model.",
}

_PAGE = Template(
    """<!doctype html><html lang="en"><title>{{ info.title }}</title><h1>{{ info.title }}</h1>
<p>{{ info.summary }} The schema is in <a href="openapi.json">openapi.json</a>.</p>
{% for path, operations in paths.items() %}{% for method, operation in operations.items() %}
<h2>{{ method | upper }} {{ path }}</h2><p>{{ operation.description }}</p>
{% if operation.security %}<p>It needs the header <code>Authorization: Bearer TOKEN</code>.</p>{% endif %}
{% if operation.requestBody %}<p>The body is a JSON object:</p><ul>
{% for key, field in operation.requestBody.content["application/json"].schema.properties.items() %}
<li><code>{{ key }}</code>: {{ field.description }}{% endfor %}</ul>{% endif %}
<ul>{% for code, response in operation.responses.items() %}<li>{{ code }}: {{ response.description }}{% endfor %}</ul>
{% endfor %}{% endfor %}</html>""",
    autoescape=True,
)


def application(batcher: Batcher | None, partners: Partners | None, access: Access) -> FastAPI:
    """A server without a model has no `batcher` and no `partners`."""
    app = FastAPI(
        title="Colonnade",
        summary="Scores and jobs on columns that several organisations hold.",
        docs_url=None,  # both pages would run a script from a CDN
        redoc_url=None,
    )
    metrics, bodies = _Metrics(partners), _Bodies()
    scorer = Security(access.role("scorer"))

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        if error.status_code in _FAULTS and request.scope["path"] in ("/score", "/metrics"):
            metrics.refusals.labels(error.status_code).inc()
        return await http_exception_handler(request, error)

    @app.exception_handler(ColonnadeError)
    async def fail(request: Request, error: ColonnadeError) -> Response:
        log.warning("%s", error)
        return JSONResponse({"detail": "The server has a fault in its own files. Its operator's log has it."}, 503)

    # The body is read here, so that no byte of it is taken from a caller without the token.
    @app.post(
        "/score",
        dependencies=[scorer],
        response_model=Answered,
        responses=documented(_FAULTS),
        openapi_extra={
            "requestBody": {"required": True, "content": {"application/json": {"schema": Asked.model_json_schema()}}}
        },
    )
    async def score(request: Request) -> Response:
        """Score rows, and return them in order. The header `Colonnade-Model` names the training job."""
        if not batcher:
            raise HTTPException(503, "No score can be given: `colonnade serve` was started without --model.")
        start = time.perf_counter()
        try:
            async with bodies.of(request) as body:
                with request.state.connection.kept_waiting():
                    scores = await batcher.score(body)
        except PeerError as error:
            raise HTTPException(503, f"No score can be given now: {error}", {"Retry-After": "1"}) from None
        except ColonnadeError as error:
            raise HTTPException(422, str(error)) from None
        metrics.seconds.observe(time.perf_counter() - start)
        for row in scores.rows:
            metrics.rows.labels(row["status"]).inc()
            for column in row.get(SCORED_AS_BLANK, ()):
                metrics.blanked.labels(column).inc()
        return JSONResponse({"rows": scores.rows}, headers={"Colonnade-Model": scores.model_job})

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", responses={503: {"model": Health, "description": "No score can be given."}})
    async def healthz(response: Response) -> Health:
        """Whether rows are scored with the partners, by the fallback, or not at all. It needs no token."""
        if not partners:
            return Health(status="ok")
        response.status_code = 200 if partners.can_score else 503
        return Health(status="ok" if partners.present else "fallback" if partners.can_score else "down")

    @app.head("/metrics", dependencies=[scorer], include_in_schema=False)
    @app.get(
        "/metrics",
        dependencies=[scorer],
        response_class=PlainTextResponse,
        responses={code: {"description": words} for code, words in REFUSALS.items()},
    )
    async def prometheus() -> Response:
        """Counts and timings, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
    async def docs() -> Response:
        """A page with no script and no form."""
        return HTMLResponse(_PAGE.render(app.openapi()), headers={"Content-Security-Policy": "default-src 'none'"})

    return app


class _Bodies:
    def __init__(self) -> None:
        self._held = 0

    @asynccontextmanager
    async def of(self, request: Request) -> AsyncIterator[bytearray]:
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._held += len(chunk)
                if len(body) > MAX_BYTES:
                    raise HTTPException(413, _FAULTS[413], {"Connection": "close"})
                if self._held > MAX_HELD_BYTES:
                    raise AbsentError(f"more than {MAX_HELD_BYTES >> 20} MiB of requests are waiting.")
            yield body
        except ClientDisconnect:
            raise DataError("the request was cut short.") from None
        finally:
            self._held -= len(body)


class _Metrics:
    def __init__(self, partners: Partners | None) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "colonnade", "registry": self.registry}
        self.rows = Counter("rows", "Rows answered, by status.", ["status"], **own)
        self.blanked = Counter("scored_as_blank", "Values that counted as blank, by column.", ["column"], **own)
        self.refusals = Counter("refusals", "Requests that got no scores, by HTTP status.", ["code"], **own)
        for code in _FAULTS:  # so that Prometheus sees the first as an increase
            self.refusals.labels(code)
        self.seconds = Histogram("request_seconds", "Time to answer a request with scores.", **own)
        if partners:
            Gauge("partners_present", "1 while every partner is online.", **own).set_function(lambda: partners.present)
            Gauge("rounds", "Exchanges with partners that batches waited for.", **own).set_function(
                lambda: partners.rounds
            )
            Gauge("partners_shifted", "Clients whose columns have shifted since training.", **own).set_function(
                lambda: len(partners.shifted)
            )
            Gauge("score_stability", "The stability index of the last scores against training.", **own).set_function(
                lambda: partners.scorer.stability.recent
            )
        ProcessCollector(registry=self.registry)
