"""The calls that MemTrace makes to AgentScope Studio.

This runs inside traced apps, so it uses `http.client`: httpx would write to the app's logs, and no redirect or
proxy setting may carry trace text anywhere but to the configured address.
"""

import json
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from memtrace_plugin.errors import InputError

Json = dict[str, Any]

_SOCKET = "/socket.io/?EIO=4&transport=polling"
_PACKET_SEPARATOR = "\x1e"
_POLLS = 10


class StudioError(Exception):
    """Studio is down or slow, refused a call, or is not Studio."""


class RefusedError(StudioError):
    """The server is up, and turned one call down."""


@dataclass(frozen=True)
class Run:
    id: str
    project: str
    name: str
    timestamp: str


@dataclass(frozen=True)
class Message:
    """One message. Those with the same `reply` share a bubble."""

    id: str
    reply: str
    name: str
    role: str
    content: str | list[Json]
    timestamp: str


@dataclass(frozen=True)
class Reply:
    """One bubble, less our notes in it."""

    messages: tuple[str, ...]
    """Their ids."""
    timestamp: str
    """That of the latest."""


@dataclass(frozen=True)
class Transcript:
    """What Studio holds of a run."""

    run: Run
    replies: dict[str, Reply]
    """By id, in order."""


NOTE_PREFIX = "memtrace-note-"


def origin(address: str) -> str:
    """Studio's origin, from its address as typed or as copied from any of its pages."""
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"http://{address}")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    # The other settings are switched on with 1, which would be read here as a host's name.
    if not valid or not re.fullmatch(r"(?!(?i:\d+|true|yes|on)$)[\w.:\[\]-]+", parts.netloc):
        raise InputError("Set MEMTRACE_STUDIO to Studio's address, such as http://localhost:3000.")
    return f"{parts.scheme}://{parts.netloc}"


class Studio:
    def __init__(self, address: str, *, timeout: float = 10) -> None:
        self.origin = origin(address)
        self._timeout = timeout

    def version(self) -> str:
        """Studio's version. Asked before any text is sent, since a bare 200 does not prove that this is Studio."""
        try:
            return str(json.loads(self._request("/trpc/getCurrentVersion"))["result"]["data"]["data"]["version"])
        except (RefusedError, ValueError, LookupError, TypeError):
            raise StudioError(f"{self.origin} is not AgentScope Studio") from None

    def register(self, run: Run, status: Literal["running", "done"], pid: int = 0) -> None:
        self._call("registerRun", {**vars(run), "pid": pid, "status": status})

    def push(self, run: str, message: Message) -> None:
        """Adds a message, or replaces the one with its id."""
        fields = vars(message).copy()
        reply = {"replyId": fields.pop("reply"), "replyName": message.name, "replyRole": message.role}
        self._call("pushMessage", {"runId": run, **reply, "msg": {**fields, "metadata": {}}})

    def export(self, spans: bytes) -> None:
        """Sends OTLP protobuf. Studio accepts and discards standard OTLP JSON, and refuses gzip."""
        self._request("/v1/traces", spans, "application/x-protobuf")

    def transcript(self, run: str) -> Transcript | None:
        """None if Studio has no such run. No procedure reads a run, so this joins its room as a browser does."""
        found: Run | None = None
        try:
            with self._socket() as session:
                self._request(session, f"42/client,1{json.dumps(['joinRunRoom', run])}".encode())
                for packet in self._packets(session):
                    # The call is acknowledged only when it fails.
                    if packet.startswith("43/client,"):
                        return None
                    if packet.startswith("42/client,"):
                        event, data = json.loads(packet.partition(",")[2])
                        if event == "pushRunData":
                            found = Run(data["id"], data["project"], data["name"], data["timestamp"])
                        elif event == "pushMessages" and found:
                            return Transcript(found, {reply["replyId"]: _reply(reply) for reply in data})
        except (ValueError, LookupError, TypeError) as error:
            raise StudioError(f"{self.origin} described a run in a form that is not Studio 1.0's") from error
        raise StudioError(f"{self.origin} did not describe the run")

    def page(self, run: Run) -> str:
        return f"{self.origin}/projects/{quote(run.project, safe='')}/runs/{quote(run.id, safe='')}"

    @contextmanager
    def _socket(self) -> Iterator[str]:
        session = f"{_SOCKET}&sid={quote(json.loads(self._request(_SOCKET)[1:])['sid'])}"
        self._request(session, b"40/client,")
        self._request(session)
        yield session
        with suppress(StudioError):
            self._request(session, b"1")

    def _packets(self, session: str) -> Iterator[str]:
        for _ in range(_POLLS):
            yield from self._request(session).decode().split(_PACKET_SEPARATOR)

    def _call(self, procedure: str, arguments: Json) -> None:
        self._request(f"/trpc/{procedure}", json.dumps(arguments).encode(), "application/json")

    def _request(self, path: str, body: bytes | None = None, content_type: str = "text/plain") -> bytes:
        scheme, _, host = self.origin.partition("://")
        connect = HTTPSConnection if scheme == "https" else HTTPConnection
        try:
            with closing(connect(host, timeout=self._timeout)) as connection:
                if body is None:
                    connection.request("GET", path)
                else:
                    connection.request("POST", path, body, {"Content-Type": content_type})
                response = connection.getresponse()
                reply = response.read()
        except TimeoutError:
            raise StudioError(f"{self.origin} did not answer within {self._timeout:g} s") from None
        except (OSError, UnicodeError) as error:
            raise StudioError(f"{self.origin} cannot be reached ({error})") from None
        except HTTPException:
            raise StudioError(f"{self.origin} is not AgentScope Studio") from None
        if response.status != 200:
            raise RefusedError(f"{self.origin} answered {response.status} to {path.partition('?')[0]}")
        return reply


def _reply(reply: Json) -> Reply:
    spoken = {each["id"]: each["timestamp"] for each in reply["messages"] if not each["id"].startswith(NOTE_PREFIX)}
    return Reply(tuple(spoken), str(max(spoken.values(), default=reply["createdAt"])))
