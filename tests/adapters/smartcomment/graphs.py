"""Write graph files as smartcomment 0.1.2 and MemBase do. test_real_package.py holds them to smartcomment's loader."""

import hashlib
import json
from collections import Counter
from datetime import datetime, timedelta

SAID_AT = "2024-03-01T09:15:00"


class Graph:
    def __init__(self, layer="Mem0", user="noor", name="graph-1"):
        self.shared = {"graph_id": name, "user_id": user, "project_id": layer}
        self.metadata = {"layer_type": layer}
        self.data = {"nodes": [], "edges": [], "operations": [], "sessions": []}
        self._clock = datetime(2026, 4, 27, 1, 0)
        self._versions = Counter()
        self._add("sessions", "session", session_name=None)

    def _add(self, where, category, metadata=None, comment=None, **own):
        self._clock += timedelta(milliseconds=1)
        place = {"filename": "/home/app/memory/layer.py", "lineno": 71, "trigger_point": "/home/app/memory/layer.py:71"}
        common = {"session_id": "session-1", "category": category, "comment": comment, "metadata": metadata or {}}
        self.data[where].append(
            {"created_at": self._clock.isoformat(" ", "milliseconds"), **place, **own, **self.shared, **common}
        )

    def node(self, value, category="variable", name=None, class_name=None, **metadata):
        """With no name it is named by its content, and so is one node with every equal value."""
        merged = name is None
        name = name or f"str:{hashlib.sha1(value.encode()).hexdigest()}"
        full_name = f"{class_name}:{name}" if class_name else name
        if merged and self._versions[full_name]:
            return f"{full_name}@1"
        self._versions[full_name] += 1
        version = self._versions[full_name]
        ids = {"full_name": full_name, "node_id": f"{name}@{version}", "full_node_id": f"{full_name}@{version}"}
        self._add("nodes", category, metadata, name=name, version=version, value=value, class_name=class_name, **ids)
        return ids["full_node_id"]

    def op(self, name, category, **metadata):
        identity = f"op-{self._digest('operations')}"
        self._add("operations", category, metadata, op_id=identity, op_name=name)
        return identity

    def link(self, op, sources, targets, comment=None):
        for source in sources:
            for target in targets:
                ends = {"source_full_node_id": source, "target_full_node_id": target}
                self._add(
                    "edges", "operation", None, comment, edge_id=f"edge-{self._digest('edges')}", op_id=op, **ends
                )
        return op

    def _digest(self, where):
        return hashlib.md5(f"{self.shared['graph_id']}{where}{len(self.data[where])}".encode()).hexdigest()

    def message(self, name, speaker, content):
        value = {"content": content, "name": speaker, "role": "user", "timestamp": SAID_AT}
        return self.node(json.dumps(value, indent=4), "message", name, timestamp=SAID_AT)

    def memory(self, key, text):
        return self.node(json.dumps({"id": key, "memory": text}, indent=4), "memory_entry", f"memory-unit-{key}")

    def extract(self, name, speaker, said, facts):
        """Mem0's first step. Gives the operation and its list of facts."""
        footer = f"\nBelow is this message's metadata:\nSpeaker Name: {speaker}\nSpeaker Role: user\n"
        message = self.message(name, speaker, said + footer)
        op = self.op("memory_system.extract_facts", "extraction", llm_model="scripted")
        reply = self.node(repr(json.dumps({"facts": facts})), "llm_response", class_name="raw_response")
        listed = self.node(repr(facts), "llm_response", class_name="extracted_facts")
        self.link(op, [message], [reply])
        return self.link(op, [reply], [listed]), listed

    def store(self, facts, key, text, replaces=None, deletes=None):
        """Mem0's second step. Gives the operation and the memory that it wrote."""
        op = self.op("memory_system.update_memory_decision", "update")
        memory = self.memory(key, text)
        self.link(op, filter(None, [facts, replaces]), [memory])
        if deletes:
            self.link(op, [deletes], [self.node("'DELETED'", "marker", class_name="delete_marker")])
        return op, memory

    def ask(self, name, question, hits, given, gold, evidence=(), score="0.0"):
        """The three steps of a question, by name. `hits` gives each memory's text."""
        query = self.node(repr(question), "message & query", name, "query", evidence=list(evidence))
        search = self.op("memory_system.search_vector_store", "retrieval", top_k=2)
        for place, hit in enumerate(hits):
            self.link(search, [query], [hit], f"The similarity score is {0.9 - place / 10:.1f}.")
        answering = self.op("question-answering", "evaluation")
        context = self.node(repr("\n".join(hits.values())), "memory_context", class_name="context")
        template = self.node(repr("Question: $question\nMemories:\n$context"), "prompt")
        prediction = self.node(repr(given), "llm_response", class_name="prediction")
        self.link(answering, hits or [self.node("NONE", "sentinel", "COMMENT:NONE")], [context])
        self.link(answering, [query, context, template], [prediction])
        judge = self.op("llm-judge", "evaluation")
        reply = self.node(repr("WRONG" if score == "0.0" else "CORRECT"), "llm_response", class_name="judge_response")
        self.link(judge, [query, self.node(gold, "golden_answers", class_name="golden_answers"), prediction], [reply])
        self.link(judge, [reply], [self.node(score, class_name="judge_score")])
        return {"search": search, "answer": answering, "judge": judge}

    def annotate(self, name, gold, evidence, label, operation):
        self.data.setdefault("annotations", []).append(
            {
                "query_id": f"query:{name}@1",
                "golden_answers": [gold],
                "source_evidence_ids": [f"{each}@1" for each in evidence],
                "final_error_type": label,
                "final_op_id": operation,
                "reason": "Planted by the test.",
            }
        )

    def whole(self):
        fixed = {"storage_path": None, "strict": True, "driver_type": "in_memory"}
        return {
            **self.shared,
            **fixed,
            "created_at": "2026-04-27 01:00:00.000",
            "metadata": self.metadata,
            "data": self.data,
        }

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            json.dump(self.whole(), file, indent=4, ensure_ascii=False)
        return path


def with_faults(annotated=False, **header):
    """A Mem0 graph in which six questions go wrong, each in its own way, and each one's type and operation."""
    graph = Graph(**header)
    dropped, _ = graph.extract("D1:1", "Noor", "I adopted a ferret and her name is Clementine.", [])
    graph.extract("D1:2", "Pavel", "Lovely!", [])
    texts = {}

    def remember(name, speaker, said, fact, key=None, **changes):
        op, memory = graph.store(graph.extract(name, speaker, said, [fact])[1], key or name, fact, **changes)
        texts[memory] = fact
        return op, memory

    _, fencing = remember("D1:3", "Pavel", "I signed up for a fencing course.", "Pavel signed up for a fencing course")
    _, nuts = remember("D1:4", "Pavel", "I am allergic to walnuts.", "Pavel is allergic to walnuts")
    remember("D1:5", "Noor", "The instrument I play is the oboe.", "Noor plays the oboe as her instrument")
    blurred, course = remember(
        "D1:6", "Pavel", "My course meets on Mondays.", "Pavel's course meets on Mondays", "D1:3", replaces=fencing
    )
    deleted, diet = remember("D1:7", "Pavel", "My diet is fine now.", "Pavel's diet is fine", deletes=nuts)
    _, city = remember("D1:8", "Noor", "My brother moved to Bergen.", "Noor's brother moved to Bergen")
    _, ride = remember("D1:9", "Pavel", "I cycled 12 kilometres today.", "Pavel cycled 12 kilometres")

    unknown, truth = "I don't know.", {}
    for name, question, hit, given, gold, evidence, error_type, faulty in [
        ("q1", "What is the name of Noor's ferret?", city, unknown, "Clementine", "D1:1", "extraction", dropped),
        ("q2", "Which course did Pavel sign up for?", course, unknown, "fencing", "D1:3", "update", blurred),
        ("q3", "What is Pavel allergic to?", diet, unknown, "walnuts", "D1:4", "deletion", deleted),
        ("q4", "Which instrument does Noor play?", city, unknown, "oboe", "D1:5", "retrieval", "search"),
        ("q5", "Where did Noor's brother move to?", city, "To Lisbon.", "Bergen", "D1:8", "response", "answer"),
        ("q6", "How many kilometres did Pavel cycle?", ride, "Twelve.", "12", "D1:9", "judge", "judge"),
    ]:
        steps = graph.ask(name, question, {hit: texts[hit]}, given, gold, [evidence])
        truth[question] = (error_type, steps.get(faulty, faulty))
        if annotated:
            label = "LLMAsAJudgeError" if error_type == "judge" else f"{error_type.title()}Error"
            graph.annotate(name, gold, [evidence], label, truth[question][1])
    graph.ask("q7", "What meets on Mondays?", {course: texts[course]}, "A course.", "a course", score="1.0")
    return graph, truth
