"""The models behind the LoCoMo run: flan-t5-base answers and all-MiniLM-L6-v2 embeds, each on one thread.

No model this small can follow Mem0's 33,000-character extraction prompt. Mem0's extraction call is therefore answered
with the facts that LoCoMo's authors had a model extract from the same session (its `observation` field).
"""

import json
import re
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from memtrace_plugin.testing.model_server import Reply, Request, text_of

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
ANSWER_TOKENS = 24


class Models:
    """Decoding is greedy, and results are kept beside the model, so that a second run costs little."""

    def __init__(self, reader: Path, locomo: Path) -> None:
        self.reader = ctranslate2.Translator(str(reader), intra_threads=1)
        self.reader_tokens = Tokenizer.from_file(str(reader / "tokenizer.json"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.embedder = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model.onnx"), options)
        self.embedder_tokens = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
        self.sessions = [
            (sample["conversation"][name.removesuffix("_observation")], facts)
            for sample in json.loads(locomo.read_bytes())
            for name, facts in sorted(sample["observation"].items(), key=lambda item: int(re.sub(r"\D", "", item[0])))
        ]
        self.lock = threading.Lock()
        self.kept = sqlite3.connect(reader / "results.db", isolation_level=None, check_same_thread=False)
        self.kept.executescript("PRAGMA synchronous=OFF; CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, value)")

    def chat(self, request: Request) -> Reply:
        prompt = "\n\n".join(map(text_of, request["messages"]))
        if "response_format" in request:
            return Reply(json.dumps({"memory": [{"text": fact} for fact in self._observations(prompt)]}))
        text, tokens = self._once(self._answer, prompt)
        return Reply(text, input_tokens=tokens)

    def embed(self, text: str, dimensions: int) -> list[float]:
        return self._once(self._vector, text)

    def _observations(self, prompt: str) -> list[str]:
        # The prompt also quotes the end of the session before.
        whole = [facts for turns, facts in self.sessions if all(turn["text"].strip() in prompt for turn in turns)]
        return [fact for by_speaker in whole[-1].values() for fact, *_ in by_speaker]

    def _answer(self, prompt: str) -> tuple[str, int]:
        tokens = self.reader_tokens.encode(prompt).tokens
        (result,) = self.reader.translate_batch(
            [tokens], beam_size=1, max_input_length=0, max_decoding_length=ANSWER_TOKENS
        )
        return self.reader_tokens.decode(list(map(self.reader_tokens.token_to_id, result.hypotheses[0]))), len(tokens)

    def _vector(self, text: str) -> list[float]:
        encoded = self.embedder_tokens.encode(text)
        ids = np.array([encoded.ids[: sum(encoded.attention_mask)]])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self.embedder.run(None, inputs)[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).tolist()

    def _once(self, work: Callable[[str], Any], text: str) -> Any:
        key = f"{work.__name__} {text}"
        with self.lock:
            row = self.kept.execute("SELECT value FROM results WHERE key = ?", [key]).fetchone()
            if row is None:
                row = [json.dumps(work(text))]
                self.kept.execute("INSERT INTO results VALUES (?, ?)", [key, row[0]])
        return json.loads(row[0])
