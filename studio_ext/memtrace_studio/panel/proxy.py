"""Relays HTTP and websockets to the one configured Studio, and adds the dock to its page."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.types import ASGIApp, Scope
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

VIEWER = "/memtrace"

_DOCK = f'<script type="module" src="{VIEWER}/static/dock.js"></script></head>'.encode()
# Studio writes inline styles, shows embedded media, and animates icons with `eval`. Anything that a message names on
# another site stays unloaded.
_STUDIO_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; media-src 'self' data: blob:; font-src 'self' data:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
)
# Allow-lists, so that our token never reaches Studio and Studio's open CORS never reaches the browser.
_REQUEST_HEADERS = ("accept", "accept-language", "content-encoding", "content-type", "range", "trpc-accept")
_RESPONSE_HEADERS = ("accept-ranges", "content-disposition", "content-range", "content-type")
_METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
# Longer than socket.io's long poll.
_TIMEOUT = httpx.Timeout(60, connect=5)


def create_proxy(studio: str, viewer: ASGIApp) -> Starlette:
    """Studio, whose origin is `studio`, at the root, and the viewer under `VIEWER`."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    client = httpx.AsyncClient(timeout=_TIMEOUT, trust_env=False, cookies=no_cookies)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with client:
            yield

    async def relay(request: Request) -> Response:
        headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
        try:
            url = _target(studio, request.scope)
            reply = await client.request(request.method, url, headers=headers, content=await request.body())
        except (httpx.InvalidURL, UnicodeError, ClientDisconnect):
            return PlainTextResponse("This request cannot be passed on to Studio.", 400)
        except httpx.HTTPError:
            advice = f"Start it and reload, or open {VIEWER}/ for the viewer alone."
            return PlainTextResponse(f"AgentScope Studio does not answer at {studio}. {advice}", 502)
        return _response(reply)

    async def relay_socket(browser: WebSocket) -> None:
        url = "ws" + str(_target(studio, browser.scope)).removeprefix("http")
        try:
            upstream = await _Direct(url, proxy=None, max_size=None)
        except (OSError, WebSocketException):
            await browser.close(1011)
            return
        async with upstream:
            await browser.accept()
            await asyncio.gather(_upward(browser, upstream), _downward(upstream, browser))

    routes = [
        Route(VIEWER, lambda _: RedirectResponse(f"{VIEWER}/")),
        Mount(VIEWER, viewer),
        Route("/{path:path}", relay, methods=_METHODS),
        WebSocketRoute("/{path:path}", relay_socket),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


class _Direct(connect):
    """A websocket connection that follows no redirect."""

    def process_redirect(self, exc: Exception) -> Exception:
        return exc


def _target(studio: str, scope: Scope) -> httpx.URL:
    # Only the path is replaced, so nothing in a request can change the host.
    query = b"?" + scope["query_string"] if scope["query_string"] else b""
    return httpx.URL(studio).copy_with(raw_path=b"/" + scope["raw_path"].lstrip(b"/") + query)


def _response(reply: httpx.Response) -> Response:
    headers = {name: reply.headers[name] for name in _RESPONSE_HEADERS if name in reply.headers}
    headers["content-security-policy"] = _STUDIO_POLICY
    body = reply.content
    if headers.get("content-type", "").startswith("text/html"):
        body = body.replace(b"</head>", _DOCK, 1)
    elif reply.url.path.startswith("/assets/") and reply.is_success:
        # Studio names these files by their content.
        headers["cache-control"] = "max-age=86400"
    return Response(body, reply.status_code, headers)


async def _upward(browser: WebSocket, upstream: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        while (frame := await browser.receive())["type"] == "websocket.receive":
            await upstream.send(frame["bytes"] if frame.get("text") is None else frame["text"])
    await upstream.close()


async def _downward(upstream: ClientConnection, browser: WebSocket) -> None:
    # Starlette raises RuntimeError for a frame that is sent after the browser has left.
    with suppress(WebSocketDisconnect, RuntimeError):
        with suppress(ConnectionClosed):
            async for frame in upstream:
                await (browser.send_text(frame) if isinstance(frame, str) else browser.send_bytes(frame))
        await browser.close()
