"""Who a request is from, by its bearer token, and whether their role allows it."""

import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from fastapi import Request, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from colonnade_common.errors import ConfigError
from colonnade_common.storage.files import write_atomically
from colonnade_common.web.people import People, Person, Role

log = logging.getLogger(__name__)

REFUSALS = {401: "The bearer token is missing or wrong.", 403: "The token's role does not allow this."}
_BEARER = HTTPBearer(auto_error=False)
_OF_THE_TOKEN_FILE = Person(name="the token file", role="scorer")


class Fault(BaseModel):
    detail: str


def documented(faults: Mapping[int, str]) -> dict[int | str, dict[str, Any]]:
    return {code: {"model": Fault, "description": words} for code, words in sorted({**REFUSALS, **faults}.items())}


class Access:
    """`token` is that of --token-file."""

    def __init__(self, token: str | None, people: People | None = None) -> None:
        self._token, self._people = token, people

    def role(self, *roles: Role) -> Callable[..., Awaitable[Person]]:
        """Return a dependency that admits only these."""

        async def admitted(
            request: Request, given: Annotated[HTTPAuthorizationCredentials | None, Security(_BEARER)]
        ) -> Person:
            if not (person := given and self._holder(given.credentials)):
                raise HTTPException(401, REFUSALS[401], {"WWW-Authenticate": "Bearer"})
            request.state.connection.vouch()
            if person.role not in roles:
                raise HTTPException(403, f"This needs the role {' or '.join(roles)}, and the token has {person.role}.")
            return person

        return admitted

    def _holder(self, token: str) -> Person | None:
        if self._token and hmac.compare_digest(token.encode(), self._token.encode()):
            return _OF_THE_TOKEN_FILE
        return self._people.with_token(token) if self._people else None


def bearer_token(path: Path) -> str:
    """Read the token, or make one in a private file."""
    if not path.exists():
        write_atomically(path, f"{secrets.token_urlsafe(32)}\n".encode())
    token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigError(f"{path} holds no token. Write one line of plain ASCII there, or delete it to have one made.")
    log.info("Callers need the bearer token in %s.", path)
    return token
