"""Two real, small models behind an OpenAI-compatible port on loopback, for the LoCoMo run in docs/repair.md.

Chat is a T5 model converted for CTranslate2, decoded greedily. Embeddings are all-MiniLM-L6-v2. Both use one thread,
and replies are kept on disk, so a run can be stopped and taken up again.
"""

import argparse
import json
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import ctranslate2
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
ANSWER_TOKENS = 24


class Models:
    def __init__(self, folder: Path) -> None:
        self.reader = ctranslate2.Translator(str(folder), intra_threads=1)
        self.reader_tokens = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.reader_tokens.no_truncation()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.embedder = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"), options)
        self.embedder_tokens = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
        self.embedder_tokens.no_padding()

    def chat(self, request: dict) -> dict:
        prompt = self.reader_tokens.encode("\n\n".join(message["content"] for message in request["messages"])).tokens
        (result,) = self.reader.translate_batch(
            [prompt], beam_size=1, max_input_length=0, max_decoding_length=ANSWER_TOKENS
        )
        written = result.hypotheses[0]
        text = self.reader_tokens.decode([self.reader_tokens.token_to_id(token) for token in written])
        return {
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(written)},
        }

    def embed(self, request: dict) -> dict:
        return {"data": [{"index": n, "embedding": self._vector(text)} for n, text in enumerate(request["input"])]}

    def _vector(self, text: str) -> list[float]:
        ids = np.array([self.embedder_tokens.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self.embedder.run(None, inputs)[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).tolist()


def serve(folder: Path, port: int) -> None:
    models = Models(folder)
    cache = sqlite3.connect(folder / "replies.db", isolation_level=None)
    cache.executescript("PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS replies (request PRIMARY KEY, reply)")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            key = json.dumps(request.get("messages") or request["input"], sort_keys=True)
            row = cache.execute("SELECT reply FROM replies WHERE request = ?", [key]).fetchone()
            if row is None:
                row = [json.dumps(models.chat(request) if "messages" in request else models.embed(request))]
                cache.execute("INSERT INTO replies VALUES (?, ?)", [key, row[0]])
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(row[0].encode())

        def log_message(self, *_: object) -> None:
            pass

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the converted model's folder, with its tokenizer.json")
    parser.add_argument("--port", type=int, default=8731)
    arguments = parser.parse_args()
    serve(arguments.model, arguments.port)
