"""Use MemBase from Python: a layer of one's own through the runner classes, then RealMem's questions in stage 1."""

import json
import sys
from pathlib import Path

import membase
from membase.configs.base import MemBaseConfig
from membase.layers.base import MemBaseLayer
from membase.model_types.memory import MemoryEntry


class Forgetful(MemBaseLayer):
    """Stores nothing, and does not say so."""

    layer_type = "Forgetful"

    def __init__(self, config):
        self.config = config

    def retrieve(self, query, k=10):
        return [MemoryEntry(content="Noor likes tea.")]

    def load_memory(self, user_id=None):
        return Path(self.config.save_dir).exists()

    def save_memory(self):
        Path(self.config.save_dir).mkdir(parents=True)

    def add_message(self, message): ...

    add_messages = update = delete = add_message


membase.MEMORY_LAYERS_MAPPING.register("Forgetful", Forgetful)
membase.CONFIG_MAPPING.register("Forgetful", MemBaseConfig)
models = {"qa_model": "scripted", "judge_model": "scripted", "api_config_path": "api.json"}
own = {
    "memory_type": "Forgetful",
    "dataset_type": "LoCoMo",
    "dataset_path": "data.json",
    "memory_config": {"user_id": "", "save_dir": "own"},
    "start_idx": 1,
}
membase.ConstructionRunner(membase.ConstructionRunnerConfig(**own)).run()
membase.SearchRunner(membase.SearchRunnerConfig(**own)).run()
results = {"search_results_path": "own/10_1_2.json", "dataset_type": "LoCoMo", "metrics": ["llm_judge"]}
membase.EvaluationRunner(membase.EvaluationRunnerConfig(**results, **models)).run()

said, question, gold = sys.argv[1:]
asking = {"is_query": True, "query_id": "q", "topic": "", "category_name": "recall", "session_type": ""}
turns = [
    {"speaker": "User", "content": said},
    {"speaker": "User", "content": question, **asking},
    {"speaker": "Assistant", "content": gold, "memory_used": [{"session_uuid": "s1", "content": said}]},
]
dialogue = {
    "session_identifier": "first",
    "session_uuid": "s1",
    "current_time": "2024-03-01 (Friday)",
    "dialogue_turns": turns,
    "extracted_memory": [{"content": said, "source_turn": 1}],
}
first, second = dialogue | {"dialogue_turns": turns[:1]}, dialogue | {"session_uuid": "s2", "dialogue_turns": turns[1:]}
persona = {"_metadata": {"person_name": "Noor"}, "dialogues": [first, second]}
Path("realmem.json").write_text(json.dumps(persona), encoding="utf-8")
Path("online.json").write_text(json.dumps(models), encoding="utf-8")
online = {"dataset_type": "RealMem", "dataset_path": "realmem.json", "online_eval_config_path": "online.json"}
config = membase.ConstructionRunnerConfig(memory_type="Long-Context", config_path="config.json", **online)
membase.ConstructionRunner(config).run()
