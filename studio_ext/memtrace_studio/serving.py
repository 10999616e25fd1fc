"""Runs the viewer or the panel behind the guard, until Ctrl+C."""

import socket
import sys
import threading
import webbrowser
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from memtrace_plugin import settings
from memtrace_plugin.errors import InputError
from memtrace_studio.guard import Guard, is_loopback

_USUAL_PORT = 7391
_SHORTEST_TOKEN = 16
_MAKE_A_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())" makes one'


def serve(app: ASGIApp, name: str, host: str, port: int | None, *, browser: bool) -> None:
    token = settings.text("MEMTRACE_UI_TOKEN")
    if token is None and not is_loopback(host):
        raise InputError(
            f"The trace holds users' text, so listening on {host} needs MEMTRACE_UI_TOKEN: {_MAKE_A_TOKEN}."
        )
    if token is not None and len(token) < _SHORTEST_TOKEN:
        raise InputError(f"MEMTRACE_UI_TOKEN needs at least {_SHORTEST_TOKEN} characters: {_MAKE_A_TOKEN}.")
    with _listen(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        entry = " Add ?token= and MEMTRACE_UI_TOKEN's value to the address." if token else ""
        print(f"{name} is at {address} (Ctrl+C stops it).{entry}", flush=True)
        if browser and not token and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        # No access log: addresses hold search words and the token.
        config = uvicorn.Config(
            Guard(app, token), log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=1
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, _USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise InputError(f"Cannot listen there ({error.strerror}): give another --host or --port.") from None
