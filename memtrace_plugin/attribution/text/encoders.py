"""Runs a sentence-embedding model from a folder, with neither PyTorch nor a package that a host reacts to."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Vectors = NDArray[np.float32]
Encoder = Callable[[Sequence[str]], Vectors]

MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx", "model.safetensors")
_MOST_TOKENS = 160
_WORTH_THREADS = 2


def open_encoder(folder: Path) -> Encoder:
    model = next((folder / name for name in MODEL_FILES if (folder / name).is_file()), None)
    if model is None or not (folder / "tokenizer.json").is_file():
        raise FileNotFoundError(f"it needs tokenizer.json and one of {', '.join(MODEL_FILES)}")
    tokenize = _tokenizer(folder / "tokenizer.json")
    run = _onnx(model) if model.suffix == ".onnx" else _Bert(model)

    def encode(texts: Sequence[str]) -> Vectors:
        vectors = np.stack(run([tokenize(text) for text in texts]))
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)

    return encode


def _tokenizer(file: Path) -> Callable[[str], list[int]]:
    tokenizer: Any = Tokenizer.from_file(str(file))
    # Hosts pin `tokenizers` on either side of 1.0, which changed how these are set and how text is encoded.
    if hasattr(tokenizer, "compile"):
        tokenizer.padding = tokenizer.truncation = None
        tokenizer = tokenizer.compile()
    else:
        tokenizer.no_padding()
        tokenizer.no_truncation()

    def tokenize(text: str) -> list[int]:
        *ids, closing = tokenizer.encode(text).ids
        return [*ids[:_MOST_TOKENS], closing]

    return tokenize


def _onnx(file: Path) -> Callable[[list[list[int]]], list[Vectors]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # One short text gains little from threads, which would spin while the rest of the diagnosis runs.
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]

    def run_one(tokens: list[int]) -> Vectors:
        ids = np.array([tokens], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return np.asarray(session.run(None, {name: feed[name] for name in names})[0][0].mean(axis=0))

    def run(texts: list[list[int]]) -> list[Vectors]:
        # Never as a batch: an 8-bit model scales by all of it, so a vector would depend on the texts beside it.
        if len(texts) < _WORTH_THREADS:
            return [run_one(tokens) for tokens in texts]
        with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
            return list(pool.map(run_one, texts))

    return run


class _Bert:
    """A BERT encoder in NumPy, for a model that is published as safetensors.

    The file is mapped and not read: four fifths of a multilingual model are word vectors, of which a case needs few.
    """

    def __init__(self, file: Path) -> None:
        config = json.loads(file.with_name("config.json").read_text(encoding="utf-8"))
        if config.get("model_type") != "bert":
            raise ValueError("a model in safetensors must be of type bert")
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        raw = np.memmap(file, mode="r")
        start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
        self._weights: dict[str, Vectors] = {}
        for name, entry in json.loads(raw[8:start].tobytes()).items():
            if entry.get("dtype") == "F32":
                first, last = entry["data_offsets"]
                tensor = np.asarray(raw[start + first : start + last]).view(np.float32).reshape(entry["shape"])
                self._weights[name] = tensor if "word_embeddings" in name else np.require(tensor, requirements="A")

    def __call__(self, texts: list[list[int]]) -> list[Vectors]:
        vectors: dict[int, Vectors] = {}
        for length in set(map(len, texts)):
            alike = [at for at, tokens in enumerate(texts) if len(tokens) == length]
            for start in range(0, len(alike), 64):
                batch = alike[start : start + 64]
                vectors.update(zip(batch, self._forward(np.array([texts[at] for at in batch])), strict=True))
        return [vectors[at] for at in range(len(texts))]

    def _forward(self, ids: NDArray[np.int64]) -> Vectors:
        texts, length = ids.shape
        hidden = (
            self._weights["embeddings.word_embeddings.weight"][ids]
            + self._weights["embeddings.position_embeddings.weight"][:length]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        hidden = self._normalise(hidden.reshape(texts * length, -1), "embeddings")
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            query, key, value = (
                self._dense(hidden, f"{layer}.attention.self.{part}")
                .reshape(texts, length, self._heads, -1)
                .swapaxes(1, 2)
                for part in ("query", "key", "value")
            )
            scores = query @ key.swapaxes(2, 3) / query.shape[-1] ** 0.5
            attention = np.exp(scores - scores.max(axis=-1, keepdims=True))
            mixed = (attention / attention.sum(axis=-1, keepdims=True) @ value).swapaxes(1, 2).reshape(hidden.shape)
            hidden = hidden + self._dense(mixed, f"{layer}.attention.output.dense")
            hidden = self._normalise(hidden, f"{layer}.attention.output")
            wide = self._dense(hidden, f"{layer}.intermediate.dense")
            gelu = 0.5 * wide * (1 + np.tanh(0.7978846 * (wide + 0.044715 * wide * wide * wide)))
            hidden = self._normalise(hidden + self._dense(gelu, f"{layer}.output.dense"), f"{layer}.output")
        return np.asarray(hidden.reshape(texts, length, -1).mean(axis=1))

    def _dense(self, hidden: Vectors, name: str) -> Vectors:
        return hidden @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalise(self, hidden: Vectors, name: str) -> Vectors:
        unit = (hidden - hidden.mean(axis=-1, keepdims=True)) / np.sqrt(hidden.var(axis=-1, keepdims=True) + 1e-12)
        return np.asarray(unit * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"])
