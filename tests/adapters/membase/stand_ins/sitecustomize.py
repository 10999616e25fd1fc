"""What HippoRAG2 and MemOS need and a test machine lacks. With this folder on PYTHONPATH, the scripts stay stock."""

import sys
from collections import Counter
from unittest.mock import MagicMock

import wrapt

# HippoRAG imports these at load, and uses them only for models that it serves itself.
for name in ("vllm", "gritlm", "outlines", "outlines.generate", "outlines.models"):
    sys.modules[name] = MagicMock(__spec__=MagicMock())


class GraphStore:
    """The calls of MemOS's Neo4jGraphDB that MemBase's default settings reach, in memory."""

    def __init__(self, config):
        self.nodes = {}

    def add_nodes_batch(self, nodes, **_):
        self.nodes.update({node["id"]: node for node in nodes})

    def get_nodes(self, ids, **_):
        return [self.nodes[name] for name in ids if name in self.nodes]

    def get_all_memory_items(self, scope, **_):
        return [node for node in self.nodes.values() if node["metadata"]["memory_type"] == scope]

    def get_by_metadata(self, filters, **_):
        return []

    def search_by_embedding(self, vector, top_k, scope, **_):
        def score(node):
            return sum(ours * theirs for ours, theirs in zip(vector, node["metadata"]["embedding"], strict=True))

        nearest = sorted(self.get_all_memory_items(scope), key=score, reverse=True)[:top_k]
        return [{"id": node["id"], "score": score(node)} for node in nearest]

    def get_grouped_counts(self, **_):
        counts = Counter(node["metadata"]["memory_type"] for node in self.nodes.values())
        return [{"memory_type": kind, "count": count} for kind, count in counts.items()]

    def remove_oldest_memory(self, memory_type, keep_latest, **_):
        for node in self.get_all_memory_items(memory_type)[:-keep_latest]:
            del self.nodes[node["id"]]

    def export_graph(self, **_):
        return {"nodes": list(self.nodes.values()), "edges": []}

    def import_graph(self, data, **_):
        self.add_nodes_batch(data["nodes"])

    def clear(self, **_):
        self.nodes.clear()


@wrapt.when_imported("memos.graph_dbs.factory")
def _replace_neo4j(factory):
    factory.GraphStoreFactory.backend_to_class["neo4j"] = GraphStore
