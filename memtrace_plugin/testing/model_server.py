"""An OpenAI-compatible server on loopback whose model is a Python function. Standard library only."""

import base64
import json
import math
import re
import struct
import threading
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from zlib import crc32

Request = dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """What the scripted model does. A `status` other than 200 is an error whose message is `content`."""

    content: str | None = None
    tool_calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    finish_reason: str | None = None
    input_tokens: int | None = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def text_of(message: dict[str, Any]) -> str:
    """A chat message's text, whether its content is a string or a list of parts."""
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)


def word_embedding(text: str, dimensions: int) -> list[float]:
    """Hashed words, by their first five letters: texts are near as far as they share words."""
    vector = [0.0] * dimensions
    for word in re.findall(r"[a-z0-9]{3,}|[^\x00-\x7f\W]", text.lower()) or [""]:
        vector[crc32(word[:5].encode()) % dimensions] += 1
    length = math.hypot(*vector)
    return [value / length for value in vector]


class ModelServer:
    """`with ModelServer(respond) as server:` serves `server.url`; `server.requests` keeps the chat requests."""

    def __init__(
        self,
        respond: Callable[[Request], Reply | str],
        embed: Callable[[str, int], list[float]] = word_embedding,
        dimensions: int = 256,
    ) -> None:
        self.respond, self.embed, self.dimensions = respond, embed, dimensions
        self.requests: list[Request] = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *args: _Handler(self, *args))
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, model: ModelServer, *args: Any) -> None:
        self.model = model
        super().__init__(*args)

    def log_message(self, format: str, *args: Any) -> None:
        """Silent: the server runs inside somebody's terminal."""

    def handle(self) -> None:
        # A client that stops reading a stream is no fault of the server's.
        try:
            super().handle()
        except ConnectionError:
            return

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if self.path.endswith("/embeddings"):
                self._send(Reply(), json.dumps(self._embeddings(request)))
                return
            self.model.requests.append(request)
            said = self.model.respond(request)
        except Exception as error:
            # Not a 5xx, which clients would retry.
            said = Reply(f"The script failed: {error!r}", status=400)
        reply = Reply(said) if isinstance(said, str) else said
        if reply.status != 200:
            self._send(reply, json.dumps({"error": {"message": reply.content, "type": "scripted_error"}}))
        elif request.get("stream"):
            events = [*map(json.dumps, _chunks(_completion(request, reply))), "[DONE]"]
            self._send(reply, "".join(f"data: {event}\n\n" for event in events), "text/event-stream")
        else:
            self._send(reply, json.dumps(_completion(request, reply)))

    def _send(self, reply: Reply, body: str, media: str = "application/json") -> None:
        data = body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": media, "Content-Length": str(len(data)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def _embeddings(self, request: Request) -> dict[str, Any]:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        data = []
        for index, text in enumerate(texts):
            vector: Any = self.model.embed(str(text), request.get("dimensions") or self.model.dimensions)
            if request.get("encoding_format") == "base64":
                vector = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
            data.append({"object": "embedding", "index": index, "embedding": vector})
        usage = {"prompt_tokens": len(texts), "total_tokens": len(texts)}
        return {"object": "list", "model": request.get("model"), "data": data, "usage": usage}


def _completion(request: Request, reply: Reply) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply.content}
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{uuid.uuid4().hex[:12]}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in reply.tool_calls
        ]
    sent = reply.input_tokens or sum(len(text_of(each).encode()) // 4 + 4 for each in request.get("messages", []))
    written = len(reply.content or "") // 4 + 1
    finish = reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex[:12]}",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written},
    }


def _chunks(completion: dict[str, Any]) -> Iterator[dict[str, Any]]:
    choice = completion["choices"][0]
    frame = {**completion, "object": "chat.completion.chunk", "usage": None}
    deltas: list[dict[str, Any]] = [{"role": "assistant", "content": ""}]
    deltas += [{"content": piece} for piece in re.findall(r".{1,24}", choice["message"]["content"] or "", re.DOTALL)]
    deltas += [{"tool_calls": [{**call, "index": n}]} for n, call in enumerate(choice["message"].get("tool_calls", []))]
    for delta in deltas:
        yield {**frame, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**frame, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**frame, "choices": [], "usage": completion["usage"]}
