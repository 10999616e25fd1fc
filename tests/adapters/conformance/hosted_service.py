"""A stand-in for Mem0's hosted service on loopback, with the routes and replies of its API reference."""

import json
import threading
import uuid
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from memtrace_adapters import chat
from memtrace_adapters.conformance import facts_in
from memtrace_adapters.conformance.story import PLANTED
from memtrace_plugin.testing.model_server import word_embedding


def _add(rows, body):
    said = chat.render(body["messages"])
    if PLANTED["fail"].said in said:
        return 500, {"detail": "The service failed."}
    results = []
    for fact in facts_in(said):
        homes = [row for row in rows.values() if row["user_id"] == body["user_id"] and " live in " in row["memory"]]
        moved = homes and " live in " in fact
        key = homes[0]["id"] if moved else str(uuid.uuid4())
        rows[key] = {"id": key, "memory": fact, "user_id": body["user_id"]}
        results.append({"id": key, "memory": fact, "event": "UPDATE" if moved else "ADD"})
    if body.get("async_mode", True):
        return 200, {"message": "Memory processing has been queued.", "status": "PENDING", "event_id": "event-1"}
    return 200, {"results": results}


def _owned(rows, body):
    user = body["filters"].get("AND", [body["filters"]])[0]["user_id"]
    return [row for row in rows.values() if row["user_id"] == user]


def _search(rows, body):
    query = word_embedding(body["query"], 256)
    scored = [
        {**row, "score": sum(a * b for a, b in zip(query, word_embedding(row["memory"], 256), strict=True))}
        for row in _owned(rows, body)
    ]
    found = sorted((row for row in scored if row["score"] >= body.get("threshold", 0.1)), key=lambda row: -row["score"])
    return 200, {"results": found[: body.get("top_k", 10)]}


def _answer(rows, method, path, query, body):
    match method, path.strip("/").split("/")[1:]:
        case "GET", ["ping"]:
            return 200, {"org_id": "org", "project_id": "project", "user_email": None}
        case "POST", ["memories", "search"]:
            return _search(rows, body)
        case "POST", ["memories", *_]:
            return _add(rows, body) if "messages" in body else (200, {"results": _owned(rows, body)})
        case "DELETE", ["memories"]:
            for row in _owned(rows, {"filters": query}):
                del rows[row["id"]]
            return 200, {"message": "Memories deleted successfully!"}
        case "DELETE", ["memories", key] if key in rows:
            del rows[key]
            return 200, {"message": "Memory deleted successfully!"}
        case "PUT", ["memories", key] if key in rows:
            rows[key]["memory"] = body.get("text", rows[key]["memory"])
            return 200, rows[key]
    return 404, {"detail": "Not found."}


@contextmanager
def hosted_service():
    """Yields its URL. Each API key has memories of its own."""
    projects, lock = defaultdict(dict), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            url, rows = urlsplit(self.path), projects[self.headers["Authorization"]]
            with lock:
                status, reply = _answer(rows, self.command, url.path, dict(parse_qsl(url.query)), body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST = do_PUT = do_DELETE = serve

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
