"""Run MemBase's own three scripts, from a checkout, against the scripted model."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.adapters.membase import story

KEY = "membase-test-key-8c1f0a7d"
DIMENSIONS = 256
TOP_K = 2
# So that nothing is looked up or reported beyond this machine.
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MEM0_TELEMETRY": "False",
    "ANONYMIZED_TELEMETRY": "False",
    "LANGSMITH_TRACING": "false",
}


def config_of(layer, url):
    client = {"api_key": KEY, "base_url": url}
    langchain = {
        "retriever_name_or_path": "openai:embedder",
        "retriever_dim": DIMENSIONS,
        "embedding_kwargs": {**client, "check_embedding_ctx_length": False},
    }
    mem0 = {"api_key": KEY, "openai_base_url": url}
    memos_model = {"backend": "openai", "config": {"model_name_or_path": "scripted", "api_key": KEY, "api_base": url}}
    memos_embedder = {"provider": "openai", "model_name_or_path": "embedder", "embedding_dims": DIMENSIONS, **client}
    return {
        "Long-Context": {"context_window": 200, "llm_model": "scripted"},
        "NaiveRAG": {**langchain, "llm_model": "scripted"},
        "LangMem": {**langchain, "llm_model": "openai:scripted", "llm_kwargs": client},
        "Mem0": {
            "llm_model": "scripted",
            "llm_config": mem0,
            "embedder_provider": "openai",
            "embedding_model": "embedder",
            "embedding_model_dims": DIMENSIONS,
            "embedding_config": mem0,
        },
        "EverMemOS": {
            "llm_config": {"model": "scripted", **client},
            "embedding_config": {"model": "embedder", "embedding_dims": DIMENSIONS, **client},
        },
        "A-MEM": {
            "llm_model": "scripted",
            "llm_api_key": KEY,
            "llm_base_url": url,
            "embedding_provider": "openai",
            "retriever_name_or_path": "embedder",
            "embedding_api_key": KEY,
            "embedding_base_url": url,
        },
        "HippoRAG2": {
            "llm_name": "scripted",
            "llm_base_url": url,
            "embedding_model_name": "text-embedding-scripted",
            "embedding_base_url": url,
        },
        "MemOS": {
            "extractor_config": memos_model,
            "dispatcher_config": memos_model,
            "embedding_config": {"backend": "universal_api", "config": memos_embedder},
            # Never reached: stand_ins/ takes the database's place.
            "graph_db": {"backend": "neo4j", "config": {"uri": url, "user": "neo4j", "password": KEY}},
            "chunker_config": {"backend": "sentence", "config": {"tokenizer_or_token_counter": "word"}},
            "memory_size": {"WorkingMemory": 2, "LongTermMemory": 100, "UserMemory": 100},
            "include_embedding": True,
        },
    }[layer]


@dataclass
class Stock:
    """One layer's run, with its files in `folder`."""

    checkout: Path
    python: Path
    url: str
    layer: str
    folder: Path
    flag: bool = True

    def __post_init__(self):
        self.folder.mkdir(exist_ok=True)
        self.saved = self.folder / "saved"
        self.results = self.saved / f"{TOP_K}_0_2.json"
        self.configure()
        self._write("data.json", story.dataset())
        self._write("api.json", {"api_keys": [KEY] * 2, "base_urls": [self.url] * 2})

    def configure(self, **changes):
        self._write("config.json", {"user_id": "", "save_dir": "saved", **config_of(self.layer, self.url), **changes})

    def _write(self, name, value):
        (self.folder / name).write_text(json.dumps(value), encoding="utf-8")

    def start(self, script, *arguments):
        variables = {
            **os.environ,
            **OFFLINE,
            "MEMTRACE": "1" if self.flag else "",
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": self.url,
            "PYTHONPATH": os.pathsep.join(map(str, [self.checkout, Path(__file__).parent / "stand_ins"])),
            "PYTHONUTF8": "1",
        }
        command = [self.python, self.checkout / script, *arguments]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, env=variables, **output)

    def run(self, script, *arguments):
        with self.start(script, *arguments) as process:
            try:
                said, _ = process.communicate()
            finally:
                process.kill()
        assert process.returncode == 0, said
        return said

    @property
    def _layer_options(self):
        data = ["--dataset-type", "LoCoMo", "--dataset-path", "data.json"]
        return ["--memory-type", self.layer, "--config-path", "config.json", *data]

    def construction(self, *options):
        return ["memory_construction.py", *self._layer_options, *options]

    def search(self, *options):
        return ["memory_search.py", *self._layer_options, "--top-k", TOP_K, *options]

    def evaluation(self, *options):
        models = ["--qa-model", "scripted", "--judge-model", "scripted", "--api-config-path", "api.json"]
        inputs = ["--search-results-path", self.results, "--dataset-type", "LoCoMo", "--metrics", "llm_judge"]
        return ["memory_evaluation.py", *models, *inputs, *options]

    def all_stages(self, *options):
        said = self.run(*self.construction(*options))
        # The first stage exits 0 even when every trajectory failed.
        assert "completed successfully" in said, said
        return said + self.run(*self.search(*options)) + self.run(*self.evaluation(*options))
