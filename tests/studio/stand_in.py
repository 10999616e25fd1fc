"""A stand-in for the parts of AgentScope Studio 1.0.9 that MemTrace uses, with its quirks.

`test_stand_in.py` checks it against a recording of the real server.
"""

import json
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import socketio
import uvicorn
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

PAGE = Path(__file__).with_name("page")
CODES = {
    400: "BAD_REQUEST",
    404: "NOT_FOUND",
    405: "METHOD_NOT_SUPPORTED",
    415: "UNSUPPORTED_MEDIA_TYPE",
    500: "INTERNAL_SERVER_ERROR",
}


class RunForm(BaseModel, strict=True):
    id: str
    project: str
    name: str
    timestamp: str
    pid: int
    status: Literal["running", "pending", "done", "unknown"]


class TextBlock(BaseModel):
    type: Literal["text"]
    text: str


class Source(BaseModel):
    type: Literal["base64"]
    media_type: str
    data: str


class ImageBlock(BaseModel):
    type: Literal["image"]
    source: Source


class ToolBlock(BaseModel, extra="allow"):
    type: Literal["tool_use", "tool_result"]
    id: str
    name: str


class MessageForm(BaseModel):
    id: str
    name: str
    role: str
    content: str | list[Annotated[TextBlock | ImageBlock | ToolBlock, Field(discriminator="type")]]
    timestamp: str
    metadata: Any = None


class CallError(Exception):
    """Its argument is the HTTP status."""


class StandIn:
    def __init__(self):
        self.runs, self.replies, self.messages, self.spans, self.requests = {}, {}, {}, {}, []
        self.registrations = []
        self.url = None
        self._sockets = socketio.AsyncServer(async_mode="asgi", cors_allowed_origins="*")
        self._sockets.on("joinRunRoom", self._join, namespace="/client")
        # AgentScope 1.x waits here for what the user types.
        self._sockets.on("connect", lambda *_: True, namespace="/python")
        routes = [
            Route("/trpc/{name}", self._trpc, methods=["GET", "POST"]),
            Route("/v1/traces", self._traces, methods=["POST"]),
            Route("/assets/page.js", lambda _: Response((PAGE / "page.js").read_bytes(), media_type="text/javascript")),
            Route("/{path:path}", lambda _: HTMLResponse((PAGE / "index.html").read_bytes())),
        ]
        self._app = socketio.ASGIApp(self._sockets, Starlette(routes=routes))

    async def __call__(self, scope, receive, send):
        if scope["type"] != "lifespan":
            self.requests.append((scope["path"], {name.decode(): value.decode() for name, value in scope["headers"]}))
        await self._app(scope, receive, send)

    def chat(self, run):
        """The run's replies as a browser gets them after a reload."""
        return [
            {
                **{name: value for name, value in reply.items() if name != "runId"},
                "finishedAt": None,
                "messages": sorted(
                    ({**message, "speech": None} for owner, message in self.messages.values() if owner == reply_id),
                    key=lambda message: message["timestamp"],
                ),
            }
            for reply_id, reply in self.replies.items()
            if reply["runId"] == run
        ]

    def spans_of(self, run):
        return [span for span in self.spans.values() if span["conversationId"] == run]

    def span(self, operation):
        named = {
            span["attributes"].get("memtrace", {}).get("operation", {}).get("id"): span for span in self.spans.values()
        }
        return named[operation]

    async def _join(self, sid, run):
        if run not in self.runs:
            return {"success": False, "message": f"Run {run} not found"}
        for event, data in [
            ("pushRunData", self.runs[run]),
            ("pushInputRequests", []),
            ("pushMessages", self.chat(run)),
            ("pushSpans", self.spans_of(run)),
        ]:
            await self._sockets.emit(event, data, to=sid, namespace="/client")
        return self._sockets.not_handled

    async def _trpc(self, request):
        name = request.path_params["name"]
        reads = {"getCurrentVersion": self._version, "getTrace": self._trace}
        writes = {"registerRun": self._run, "registerReply": self._reply, "pushMessage": self._push}
        try:
            if name in reads:
                return JSONResponse(
                    {"result": {"data": reads[name](json.loads(request.query_params.get("input", "0")))}}
                )
            if name not in writes:
                raise CallError(404)
            if request.method != "POST":
                raise CallError(405)
            if request.headers.get("content-type") != "application/json":
                raise CallError(415)
            writes[name](await request.json())
            return JSONResponse({"result": {}})
        except (ValidationError, json.JSONDecodeError):
            status = 400
        except CallError as error:
            status = error.args[0]
        data = {"code": CODES[status], "httpStatus": status} | ({} if status == 415 else {"path": name})
        return JSONResponse({"error": {"data": data}}, status)

    def _version(self, _):
        return {"success": True, "message": "Version retrieved successfully", "data": {"version": "1.0.9"}}

    def _trace(self, form):
        spans = [span for span in self.spans.values() if span["traceId"] == form["traceId"]]
        if not spans:
            raise CallError(500)
        return {"traceId": form["traceId"], "spans": spans}

    def _run(self, form):
        self.runs[form["id"]] = RunForm(**form).model_dump() | {"run_dir": ""}
        self.registrations.append((form["id"], form["status"]))

    def _reply(self, form):
        if form["runId"] not in self.runs:
            raise CallError(400)
        self.replies[form["replyId"]] = form

    def _push(self, form):
        message = MessageForm(**form["msg"]).model_dump()
        if form["runId"] not in self.runs:
            raise CallError(400)
        reply = form.get("replyId", message["id"])
        if reply not in self.replies:
            if "replyName" not in form or "replyRole" not in form:
                raise CallError(500)
            named = {name: form[name] for name in ("runId", "replyRole", "replyName")}
            self._reply({**named, "replyId": reply, "createdAt": message["timestamp"]})
        # Ids are global: a second run's message with this id takes the first one's place.
        self.messages[message["id"]] = reply, message

    async def _traces(self, request):
        body = await request.body()
        if request.headers.get("content-type") not in ("application/x-protobuf", "application/json"):
            return JSONResponse({}, 415)
        if not body or "content-encoding" in request.headers:
            return JSONResponse({}, 400)
        if len(body) > 10 * 2**20:
            return JSONResponse({}, 413)
        if request.headers["content-type"] == "application/json":
            if "resourceSpans" not in json.loads(body):
                return JSONResponse({}, 422)
            return JSONResponse({"message": "Processed traces successfully"})
        try:
            self.spans.update({span["spanId"]: span for span in decode_spans(body)})
        except DecodeError:
            return JSONResponse({}, 422)
        return JSONResponse({"message": "Processed traces successfully"})


def decode_spans(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            attributes = _nested(span.attributes)
            yield {
                "traceId": span.trace_id.hex(),
                "spanId": span.span_id.hex(),
                "parentSpanId": span.parent_span_id.hex(),
                "name": span.name,
                "startTimeUnixNano": str(span.start_time_unix_nano),
                "endTimeUnixNano": str(span.end_time_unix_nano),
                "attributes": attributes,
                "links": [{"traceId": link.trace_id.hex(), "spanId": link.span_id.hex()} for link in span.links],
                "status": {"code": span.status.code, "message": span.status.message},
                "resource": {"attributes": _nested(resource.resource.attributes)},
                "conversationId": attributes.get("gen_ai", {}).get("conversation", {}).get("id"),
            }


def _nested(attributes):
    """Dotted names become objects, text that parses as JSON is parsed, and whatever is falsy becomes 0."""
    tree = {}
    for attribute in attributes:
        *branches, leaf = attribute.key.split(".")
        value = getattr(attribute.value, attribute.value.WhichOneof("value")) or 0
        if isinstance(value, str):
            try:
                value = json.loads(value)
            except ValueError:
                value = str(value)
        place = tree
        for branch in branches:
            place = place.setdefault(branch, {})
        place[leaf] = value
    return tree


@contextmanager
def serving(app, lifespan="off"):
    """Serves an ASGI app on a free loopback port, and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan=lifespan, interface="asgi3", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started and thread.is_alive():
            time.sleep(0.01)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
