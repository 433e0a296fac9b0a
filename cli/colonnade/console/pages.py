"""What both consoles share: logging in, forms that cannot be forged, and the headers of every page."""

import secrets
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from colonnade.report import wording
from colonnade_common.errors import ColonnadeError
from colonnade_common.web.bodies import short_body
from colonnade_common.web.people import People, Person, Role

HOME = "/console"
LOGIN_SECONDS = 8 * 3600
_MOST_LOGINS = 20  # of one person at once
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FORGED = "This request did not come from the console's own page, so nothing was done. Open the page again."


@dataclass(frozen=True)
class Login:
    person: Person
    until: float = field(default_factory=lambda: time.monotonic() + LOGIN_SECONDS)
    secret: str = field(default_factory=secrets.token_urlsafe)  # each of its forms carries this


class _NoLoginError(Exception):
    pass


class Console:
    """Routes go on `router`. Logins are kept in memory, so a restart ends them.

    `explain` words a failure for whoever has logged in.
    """

    def __init__(
        self, party: str, people: People, roles: Collection[Role], explain: Callable[[ColonnadeError], str]
    ) -> None:
        self._party, self._people, self._roles, self._explain = party, people, roles, explain
        self._logins: dict[str, Login] = {}
        # A browser sends a cookie to every port of its host, where another console may be.
        self._cookie = f"colonnade-{party}"
        guarded = self._guarded

        class Route(APIRoute):
            def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
                handler = super().get_route_handler()

                async def handle(request: Request) -> Response:
                    return await guarded(handler, request)

                return handle

        self.router = router = APIRouter(route_class=Route, include_in_schema=False)
        router.add_api_route("/", self._home)
        router.add_api_route(f"{HOME}/live.js", self._script)
        router.add_api_route(f"{HOME}/login", self._log_in, methods=["POST"])
        router.add_api_route(f"{HOME}/logout", self._log_out, methods=["POST"])

    def login_of(self, request: Request) -> Login:
        """Every page and form calls this. It lets no stranger further."""
        login = self._logins.get(request.cookies.get(self._cookie, ""))
        if not (login and login.until > time.monotonic() and self._people.is_current(login.person)):
            raise _NoLoginError
        request.state.connection.vouch()
        request.state.login = login
        return login

    async def form_of(self, request: Request) -> tuple[Person, dict[str, str]]:
        login, form = self.login_of(request), await _form(request)
        if not secrets.compare_digest(form.get("secret", "").encode(), login.secret.encode()):
            raise HTTPException(403, _FORGED)
        return login.person, form

    def page(self, request: Request, template: str, *, status: int = 200, **values: object) -> Response:
        login = getattr(request.state, "login", None)
        text = _templates().get_template(template).render(party=self._party, home=HOME, login=login, **values)
        return HTMLResponse(text, status)

    async def _guarded(self, handler: Callable[[Request], Awaitable[Response]], request: Request) -> Response:
        try:
            response = await handler(request)
        except _NoLoginError:
            back = request.scope["raw_path"].decode("latin-1") if request.method == "GET" else HOME
            response = self.page(request, "login.html", status=401, back=back, fault="")
        except HTTPException as refusal:
            response = self.page(request, "refusal.html", status=refusal.status_code, words=refusal.detail)
        except ColonnadeError as error:
            words = self._explain(error)
            words = words if hasattr(request.state, "login") else "The console cannot read its list of users."
            response = self.page(request, "refusal.html", status=503, words=words)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _home(self) -> Response:
        return go_to(HOME)

    async def _script(self) -> Response:
        return Response((files(__package__) / "templates" / "live.js").read_bytes(), media_type="text/javascript")

    async def _log_in(self, request: Request) -> Response:
        form = await _form(request)
        back = form.get("back", "")
        back = back if back.startswith(f"{HOME}/") and back.isascii() and back.isprintable() else HOME
        person = self._people.with_token(form.get("token", "").strip())
        if not person or person.role not in self._roles:
            fault = f"That is not the token of an {' or '.join(self._roles)} here."
            return self.page(request, "login.html", status=401, back=back, fault=fault)
        for old in [key for key, login in self._logins.items() if login.person == person][: 1 - _MOST_LOGINS]:
            del self._logins[old]
        self._logins[key := secrets.token_urlsafe()] = Login(person)
        is_tls = request.url.scheme == "https" or request.headers.get("Origin", "").startswith("https:")
        (response := go_to(back)).set_cookie(self._cookie, key, path=HOME, secure=is_tls, httponly=True, samesite="lax")
        return response

    async def _log_out(self, request: Request) -> Response:
        await self.form_of(request)
        self._logins.pop(request.cookies[self._cookie], None)
        (response := go_to(HOME)).delete_cookie(self._cookie, path=HOME)
        return response


def go_to(path: str) -> Response:
    return RedirectResponse(path, 303)


async def _form(request: Request) -> dict[str, str]:
    """A browser says which site a form was sent from. That also guards the login, which has no secret yet."""
    site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
    if site != "same-origin" if site else origin and origin.partition("://")[2] != request.headers.get("Host"):
        raise HTTPException(403, _FORGED)
    return dict(parse_qsl((await short_body(request)).decode(errors="replace")))


@cache
def _templates() -> Environment:
    loader = ChoiceLoader([PackageLoader(__package__), PackageLoader("colonnade.report")])  # the latter for its style
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(setting=wording.setting, plural=wording.plural)
    return environment
