"""Reading the body of a request that should be short."""

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BYTES = 1 << 16
TOO_LARGE = f"The body is larger than {MAX_BYTES >> 10} KiB."


async def short_body(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BYTES:
                raise HTTPException(413, TOO_LARGE, {"Connection": "close"})
    except ClientDisconnect:
        raise HTTPException(422, "The request was cut short.") from None
    return body
