"""Who may talk to the viewer and the panel."""

import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'self'"
)
_HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    # `no-referrer` would make a browser send `Origin: null` with our own forms.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Turns away other sites' pages, and whoever lacks the token if there is one.

    With no token only a loopback `Host` is served, which defeats DNS rebinding. With one, the server's names cannot be
    known, and a rebound name has no cookie.
    """

    def __init__(self, app: ASGIApp, token: str | None = None) -> None:
        self._app = app
        self._token = token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        interception = None if scope["type"] == "lifespan" else self._intercept(HTTPConnection(scope))
        if interception and scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await (interception or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        host = request.headers.get("host", "")
        try:
            address = urlsplit(f"//{host}")
            name, port = address.hostname or "", address.port
        except ValueError:
            return PlainTextResponse("The Host header is not an address.", 400)
        if not self._token and not is_loopback(name):
            return PlainTextResponse("Open this page at 127.0.0.1, or start the server with a token.", 403)
        if _is_cross_site(request, host):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not self._token:
            return None
        # Cookies ignore ports, and one host may run several servers.
        cookie = f"memtrace-{port}"
        if self._is_token(request.query_params.get("token", "")):
            url = request.url.remove_query_params("token")
            entry = RedirectResponse("/" + url.path.lstrip("/\\") + (f"?{url.query}" if url.query else ""), 303)
            entry.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return entry
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(cookie, "")) or self._is_token(bearer):
            return None
        return PlainTextResponse("Add ?token= and the server's token to this address.", 401)

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), (self._token or "").encode())


def _is_cross_site(request: HTTPConnection, host: str) -> bool:
    if "origin" in request.headers:
        return request.headers["origin"] not in (f"http://{host}", f"https://{host}")
    # An image or script tag sends no Origin. A link from elsewhere is welcome.
    foreign = request.headers.get("sec-fetch-site") in ("cross-site", "same-site")
    return foreign and request.headers.get("sec-fetch-dest") != "document"
