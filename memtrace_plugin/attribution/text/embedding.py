"""Gets the embedding model, and keeps the vectors that it has made."""

import hashlib
import os
import re
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from memtrace_plugin.attribution.cache import open_cache
from memtrace_plugin.attribution.text.encoders import Encoder, Vectors, open_encoder
from memtrace_plugin.errors import InputError

SETTING = "MEMTRACE_EMBEDDING_MODEL"
_PATIENCE = 5
"""Seconds to wait for the hub's first reply."""
_MOST_KEPT = 50_000
"""Vectors held in memory: 75 MB."""


@dataclass(frozen=True)
class Model:
    name: str
    """On the Hugging Face hub, or a folder."""
    files: tuple[str, ...] = ()
    most_texts: int = 1500
    """A scope with no more texts than this is embedded whole, in about ten seconds; of a larger one, shortlists."""


ENGLISH = Model("Xenova/all-MiniLM-L6-v2", ("tokenizer.json", "onnx/model_quantized.onnx"))
MULTILINGUAL = Model(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ("tokenizer.json", "config.json", "model.safetensors"),
    most_texts=200,
)


class Embedder:
    def __init__(self, model: Model, encode: Encoder, cache_folder: Path | None) -> None:
        self.model, self._encode = model, encode
        self._known: dict[str, Vectors] = {}
        name = hashlib.sha256(model.name.encode()).hexdigest()[:16]
        self._cache = open_cache(
            cache_folder and cache_folder / f"vectors-{name}.db",
            "CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB)",
        )

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector a text."""
        self.prepare(texts)
        return np.array([self._known[text] for text in texts])

    def prepare(self, texts: Sequence[str]) -> None:
        if len(self._known) > _MOST_KEPT:
            self._known.clear()
        if new := [text for text in dict.fromkeys(texts) if text not in self._known and not self._load(text)]:
            # Rounded as the cache rounds them, so that a warm diagnosis equals a cold one.
            made = self._encode(new).astype(np.float16)
            self._known.update(zip(new, made.astype(np.float32), strict=True))
            rows = [(_digest(text), vector.tobytes()) for text, vector in zip(new, made, strict=True)]
            with suppress(sqlite3.OperationalError), self._cache:
                self._cache.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def vector(self, text: str) -> Vectors:
        known = self._known.get(text)
        return self.embed([text])[0] if known is None else known

    def close(self) -> None:
        self._cache.close()

    def _load(self, text: str) -> bool:
        row = self._cache.execute("SELECT vector FROM vectors WHERE digest = ?", (_digest(text),)).fetchone()
        if row:
            self._known[text] = np.frombuffer(row[0], dtype=np.float16).astype(np.float32)
        return row is not None


def model_for(text: str) -> Model | None:
    """The model that the user named, else the one that the text's script calls for. None if embeddings are off."""
    if named := os.environ.get(SETTING, "").strip():
        return None if named.lower() in ("off", "none", "0") else Model(str(Path(named).expanduser()))
    beyond_latin = len(re.findall(r"[^\W\d_\u0000-\u024f]", text))
    return MULTILINGUAL if beyond_latin * 10 > len(text) else ENGLISH


def load_embedder(model: Model | None, cache_folder: Path | None) -> Embedder | None:
    """None if the model cannot be had within seconds."""
    encode = _encoder(model) if model else None
    return Embedder(model, encode, cache_folder) if model and encode else None


@cache
def _encoder(model: Model) -> Encoder | None:
    if not model.files:
        try:
            return open_encoder(Path(model.name))
        except Exception as error:  # ONNX Runtime and `tokenizers` raise plain exceptions.
            raise InputError(f"{SETTING} names {model.name}, which holds no embedding model: {error}.") from error
    try:
        folder = _download(model)
        return open_encoder(folder) if folder else None
    except Exception:  # Whatever the network or a broken download raises, the diagnosis goes on by words.
        return None


def _download(model: Model) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    files = [try_to_load_from_cache(model.name, file) for file in model.files]
    if not all(isinstance(file, str) for file in files):
        if not _hub_answers(model):
            return None
        files = [hf_hub_download(model.name, file) for file in model.files]
    return Path(str(files[0])).parent


def _hub_answers(model: Model) -> bool:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answered = threading.Event()

    def ask() -> None:
        with suppress(Exception):
            get_hf_file_metadata(hf_hub_url(model.name, model.files[-1]), timeout=_PATIENCE)
            answered.set()

    # The client's time-out covers neither name look-up nor its own retries.
    asking = threading.Thread(target=ask, daemon=True)
    asking.start()
    asking.join(_PATIENCE)
    return answered.is_set()


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).digest()
