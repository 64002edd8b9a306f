"""Who may come in: the checks of Host and Origin, and the bearer token behind every request."""

import ipaddress
import re
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from typing import Any

from litestar.concurrency import sync_to_thread
from litestar.connection import ASGIConnection
from litestar.datastructures import Headers, MutableScopeHeaders
from litestar.handlers import BaseRouteHandler
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Scope, Send
from msgspec import json

from headway.client.wire import Asker, Connection
from headway.model.errors import Forbidden, HeadwayError
from headway.protocol.home import Home

_PATIENCE = 3.0  # seconds; enough for a restart of the controller, and short enough for a page
_BEARER = re.compile(r"bearer +([!-~]{1,200})", re.IGNORECASE)
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")

# Only our own script runs, nothing loads from outside, and no other site may frame a page.
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "style-src-attr 'unsafe-inline'; img-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Visitor(Asker):
    """The holder of a token. This is the server's only way to the cluster, so it has no rights
    of its own: without a token the controller would go by the user of this process."""

    def __init__(self, home: Home, token: str) -> None:
        self._home, self._token = home, token
        status = self.ask("status")
        self.user: str = status["user"]
        self.is_operator: bool = status["operator"]
        self.sees_all: bool = status["sees_all"]

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        with closing(Connection(self._home, self._token, _PATIENCE)) as connection:
            yield connection

    def exchange(self, request: dict[str, Any], once: str = "") -> tuple[Any, bytes]:
        with self.connection() as connection:
            return connection.exchange(request, once=once)

    def ask_once(self, key: str | None, scope: str, op: str, /, **fields: Any) -> Any:
        """With the same Idempotency-Key and scope, the controller repeats its first answer."""
        once = digest([key, op, scope]) if key else ""
        return self.exchange({"op": op, **fields}, once)[0]


def digest(value: object) -> str:
    return sha256(json.encode(value, order="sorted")).hexdigest()[:32]


async def identify(connection: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """The guard of every route. There are no cookies, so no other site can borrow a session."""
    found = _BEARER.fullmatch(connection.headers.get("authorization", ""))
    if not found:
        hint = "Send the header `Authorization: Bearer TOKEN`; `headway token` prints one."
        raise Forbidden("The request has no token.", hint, "no-token")
    connection.scope["user"] = await sync_to_thread(Visitor, connection.app.state.home, found[1])


def error_body(error: HeadwayError) -> dict[str, Any]:
    return {"error": {"code": error.code or "error", "message": error.message, "hint": error.hint}}


class Gate:
    """Refuses requests that a page of another site has made, directly or by rebinding its name."""

    def __init__(self, app: ASGIApp, names: Collection[str], any_address: bool) -> None:
        self._app = app
        self._names = {"localhost", *(name.lower() for name in names)}
        self._any_address = any_address

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableScopeHeaders.from_message(message).update(_HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(Headers.from_scope(scope)):
            body = json.encode(error_body(refusal))
            app = ASGIResponse(body=body, status_code=403, media_type="application/json")
        await app(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> Forbidden | None:
        host = headers.get("host", "").lower()
        found = _HOST.fullmatch(host)
        if not found or not self._is_ours(found[1] or found[2]):
            hint = "If that is its name, start `headway web` with --allow-host and the name."
            return Forbidden(f"This server does not answer to {host[:80]!r}.", hint, "bad-host")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return Forbidden(f"Pages of {origin[:80]!r} may not use this server.", "", "bad-origin")
        return None

    def _is_ours(self, name: str) -> bool:
        """The port is not compared, because a tunnel changes it."""
        try:
            return (
                ipaddress.ip_address(name).is_loopback or self._any_address or name in self._names
            )
        except ValueError:
            return name in self._names
