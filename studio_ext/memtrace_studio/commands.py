"""`memtrace ui` and `memtrace studio`."""

from typing import Annotated

import typer

from memtrace_plugin import settings
from memtrace_plugin.errors import require

_SERVER = ("fastapi", "uvicorn")

_Host = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it needs MEMTRACE_UI_TOKEN.")
]
_Port = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: 7391, or a free one if that is taken.")
]
_Open = Annotated[bool, typer.Option("--open/--no-open", help="Open a browser, when run from a terminal.")]


def ui(host: _Host = "127.0.0.1", port: _Port = None, browser: _Open = True) -> None:
    """Browse answers, diagnoses and memories in a web page."""
    require("studio", *_SERVER)
    from memtrace_studio.serving import serve
    from memtrace_studio.viewer.app import create_viewer

    address = settings.text("MEMTRACE_STUDIO") if settings.flag("MEMTRACE_STUDIO") else None
    serve(create_viewer(settings.store(), address), "The viewer", host, port, browser=browser)


def studio(
    url: Annotated[
        str | None, typer.Argument(metavar="[URL]", help="Studio's address. Default: MEMTRACE_STUDIO.")
    ] = None,
    host: _Host = "127.0.0.1",
    port: _Port = None,
    browser: _Open = True,
) -> None:
    """Serve AgentScope Studio with the viewer docked beside the selected run."""
    require("studio", *_SERVER, "httpx", "websockets")
    from memtrace_plugin.cli.output import note
    from memtrace_studio.client import Studio, StudioError
    from memtrace_studio.panel.app import create_panel
    from memtrace_studio.serving import serve

    upstream = Studio(url or settings.text("MEMTRACE_STUDIO") or "", timeout=3)
    try:
        upstream.version()
    except StudioError as error:
        note(f"{error}. Start Studio there, and reload the page.")
    serve(create_panel(settings.store(), upstream.origin), "Studio with MemTrace", host, port, browser=browser)
