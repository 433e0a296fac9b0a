"""The HTTP interface."""

import hmac
import time
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Request, Response, Security
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from colonnade_common.errors import ColonnadeError, DataError, PeerError
from colonnade_server.online.batches import Batcher
from colonnade_server.online.partners import Partners

MAX_ROWS, MAX_BYTES = 1_000, 4 << 20
_MAX_CHARACTERS = 10_000

_Cell = (
    Annotated[str, Field(max_length=_MAX_CHARACTERS)]
    | bool
    | Annotated[int, Field(gt=-(2**127), lt=2**127)]
    | Annotated[float, Field(allow_inf_nan=False)]
    | None
)


class Asked(BaseModel, strict=True):
    rows: list[dict[str, _Cell]] = Field(
        min_length=1,
        max_length=MAX_ROWS,
        description="Each row has the ID and the server's own columns, with null for a blank. Other keys are ignored.",
    )


class ScoredRow(BaseModel, extra="allow"):
    """The ID, the status, and the prediction, scores and reasons that `colonnade predict` would write."""

    status: Literal["ok", "partial", "fallback", "unmatched", "limited"]


class Answered(BaseModel):
    rows: list[ScoredRow]


class Health(BaseModel):
    status: Literal["ok", "fallback", "down"]


class Fault(BaseModel):
    detail: str


_FAULTS = {
    401: "The bearer token is missing or wrong.",
    413: f"The body is larger than {MAX_BYTES >> 20} MiB.",
    422: "A row cannot be read, or the rows are plainly not what the model was trained on.",
    503: "A partner is away and there is no fallback, or too many rows are waiting.",
}


def application(batcher: Batcher, partners: Partners, *, token: str) -> FastAPI:
    app = FastAPI(
        title="Colonnade",
        summary="Scores from a model that several organisations hold in secret shares.",
        redoc_url=None,
    )
    metrics = _Metrics(partners)
    bearer = HTTPBearer(auto_error=False)

    async def authorised(given: Annotated[HTTPAuthorizationCredentials | None, Security(bearer)]) -> None:
        if not (given and hmac.compare_digest(given.credentials.encode(), token.encode())):
            raise HTTPException(401, _FAULTS[401], {"WWW-Authenticate": "Bearer"})

    def documented(*codes: int) -> dict[int | str, dict[str, Any]]:
        return {code: {"model": Fault, "description": _FAULTS[code]} for code in codes}

    # The body is read here, so that no byte of it is taken from a caller without the token.
    @app.post(
        "/score",
        dependencies=[Security(authorised)],
        response_model=Answered,
        responses=documented(*_FAULTS),
        openapi_extra={
            "requestBody": {"required": True, "content": {"application/json": {"schema": Asked.model_json_schema()}}}
        },
    )
    async def score(request: Request) -> Response:
        """Score rows, and return them in order. The header `Colonnade-Model` names the training job."""
        start = time.perf_counter()
        try:
            scores = await batcher.score(await _rows_of(request))
        except PeerError as error:
            metrics.refusals.labels(503).inc()
            raise HTTPException(503, f"No score can be given now: {error}", {"Retry-After": "1"}) from None
        except ColonnadeError as error:
            metrics.refusals.labels(422).inc()
            raise HTTPException(422, str(error)) from None
        metrics.seconds.observe(time.perf_counter() - start)
        for row in scores.rows:
            metrics.rows.labels(row["status"]).inc()
        return JSONResponse({"rows": scores.rows}, headers={"Colonnade-Model": scores.model_job})

    @app.get("/healthz", responses={503: {"model": Health, "description": "No score can be given."}})
    async def healthz(response: Response) -> Health:
        """Whether rows are scored with the partners, by the fallback, or not at all. It needs no token."""
        response.status_code = 200 if partners.can_score else 503
        return Health(status="ok" if partners.present else "fallback" if partners.can_score else "down")

    @app.get(
        "/metrics",
        dependencies=[Security(authorised)],
        response_class=PlainTextResponse,
        responses={401: {"description": _FAULTS[401]}},
    )
    async def prometheus() -> Response:
        """Counts and timings, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _rows_of(request: Request) -> list[dict[str, _Cell]]:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise HTTPException(413, _FAULTS[413], {"Connection": "close"})
        return Asked.model_validate_json(body).rows
    except ClientDisconnect:
        raise DataError("the request was cut short.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"][:3])) or "the body"
        problem = (
            "A cell must be a short text, a finite number, true, false or null" if fault["loc"][3:] else fault["msg"]
        )
        raise DataError(f"the request has a fault at {place}. {problem}.") from None


class _Metrics:
    def __init__(self, partners: Partners) -> None:
        self.registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "colonnade", "registry": self.registry}
        self.rows = Counter("rows", "Rows answered, by status.", ["status"], **own)
        self.refusals = Counter("refusals", "Requests that got no scores, by HTTP status.", ["code"], **own)
        self.seconds = Histogram("request_seconds", "Time to answer a request with scores.", **own)
        Gauge("partners_present", "1 while every partner is online.", **own).set_function(lambda: partners.present)
        Gauge("rounds", "Exchanges with partners that batches waited for.", **own).set_function(lambda: partners.rounds)
        ProcessCollector(registry=self.registry)
