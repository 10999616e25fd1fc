"""The generic adapter, on small layers under a stand-in for MemBaseLayer. test_stock.py runs the real ones."""

import logging
from collections import deque
from types import SimpleNamespace

import pytest

from memtrace_adapters.calls import around
from memtrace_adapters.membase import hooks, stages
from memtrace_plugin.recording import process, recorder


def message(text, name=None):
    return SimpleNamespace(id=name or text, content=text, name="Ada", role="user", timestamp="2024-03-01T09:15:00")


def stock(cls):
    cls.__module__ = "membase.layers.stand_in"
    return cls


@pytest.fixture
def base(recorded):
    @stock
    class MemBaseLayer:
        config = SimpleNamespace(user_id="ada", context_window=2)

        def flush(self): ...

        add_message = add_messages = update = delete = load_memory = retrieve = flush

    hooks.hook_layers(MemBaseLayer)
    return MemBaseLayer


@pytest.fixture
def unlisted(base):
    class Notes(base):
        """Keeps each `topic: words` under its topic, and forgets the topic when there are no words."""

        layer_type = "Notes"

        def __init__(self):
            self.notes = {}

        def add_message(self, message):
            try:
                for note in message.content.split("; "):
                    topic, words = note.split(": ")
                    self.notes.update({topic: note}) if words else self.notes.pop(topic)
            except ValueError as error:
                print(f"Error in add_message: {error}")

        def add_messages(self, messages):
            for each in messages:
                self.add_message(each)

        def delete(self, topic):
            del self.notes[topic]

        def load_memory(self, notes):
            self.notes = dict(notes)

        def retrieve(self, query, k=10):
            found = [note for topic, note in self.notes.items() if topic in query][:k]
            return [SimpleNamespace(content=note, formatted_content=f"- {note}", metadata={}) for note in found]

    return Notes


@pytest.fixture
def notes(unlisted):
    class Listed(unlisted):
        def memtrace_memories(self):
            return self.notes

    return Listed


def steps(trace):
    return [
        (step.kind, [node.text for node in trace.inputs(step)], [node.text for node in trace.outputs(step)])
        for step in trace.find_steps()
    ]


def test_adds_updates_and_deletes_come_from_the_difference(notes, recorded):
    layer = notes()
    layer.add_messages([message("home: Paris"), message("home: Berlin"), message("pet: cat; home: Rome")])
    layer.add_message(message("pet: "))
    layer.delete("home")
    layer.flush()
    trace = recorded.trace()
    assert steps(trace) == [
        ("extract", ["home: Paris"], ["home: Paris"]),
        ("update", ["home: Berlin", "home: Paris"], ["home: Berlin"]),
        ("extract", ["pet: cat; home: Rome"], ["pet: cat"]),
        ("update", ["pet: cat; home: Rome", "home: Berlin"], ["home: Rome"]),
        ("extract", ["pet: "], []),
        ("delete", ["pet: ", "pet: cat"], []),
        ("delete", ["home: Rome"], []),
    ]
    assert all(trace.ended_by(memory) for memory in trace.find_nodes(kinds=["memory"]))
    assert {(step.scope, step.experiment, step.time.day) for step in trace.find_steps()} == {("ada", "Notes", 1)}


def test_a_hit_joins_the_write_of_another_instance(notes, recorded):
    first, second = notes(), notes()
    first.add_message(message("home: Berlin"))
    second.load_memory(first.notes)
    second.retrieve("my home?", k=3)
    trace = recorded.trace()
    write, search = trace.find_steps()
    assert steps(trace)[1] == ("retrieve", ["my home?", "home: Berlin"], ["- home: Berlin"])
    assert search.inputs[1] == write.outputs[0]
    assert (search.attributes["top_k"], search.attributes["candidates"][0]["key"]) == (3, "home")


def test_an_error_that_is_printed_and_swallowed_is_a_failed_operation(notes, recorded, capsys):
    notes().add_message(message("no topic"))
    (step,) = recorded.trace().find_steps()
    assert (step.status, len(step.inputs)) == ("failed", 1)
    assert "not enough values" in step.error
    assert capsys.readouterr().out.startswith("Error in add_message: not enough values")


@pytest.mark.parametrize(("logger", "status"), [("notes", "failed"), ("asyncio", "empty")])
def test_a_logged_error_counts_unless_it_is_about_some_earlier_task(notes, recorded, logger, status):
    class Logging(notes):
        def add_message(self, message):
            logging.getLogger(logger).error("It went wrong.")

    Logging().add_message(message("home: Berlin"))
    assert [step.status for step in recorded.trace().find_steps()] == [status]


def test_a_raised_error_reaches_the_caller_and_the_trace(notes, recorded):
    with pytest.raises(KeyError):
        notes().delete("home")
    (step,) = recorded.trace().find_steps()
    assert (step.kind, step.status) == ("delete", "failed")


def test_a_layer_that_cannot_be_listed_leaves_a_gap_and_tells_doctor(unlisted, recorded):
    layer = unlisted()
    layer.add_messages([message("home: Berlin"), message("pet: cat")])
    layer.retrieve("my home?")
    trace = recorded.trace()
    assert [kind for kind, _, _ in steps(trace)] == ["retrieve"]
    assert len(trace.find_nodes(kinds=["message"])) == 2
    (gap,) = trace.gaps("ada", "Notes")
    assert "memtrace_memories" in gap.reason
    assert "memtrace_memories" in process.hosts["membase layer Notes"]["blind_spots"][0]


def test_a_window_is_one_memory_whose_versions_lose_the_oldest_turn(base, recorded):
    @stock
    class LongContextLayer(base):
        def __init__(self):
            self._message_buffer = deque(maxlen=2)

        def add_message(self, message):
            self._message_buffer.append(message.content)

    layer = LongContextLayer()
    for text in "abc":
        layer.add_message(message(text))
    trace = recorded.trace()
    assert steps(trace) == [
        ("update", ["a"], ["a"]),
        ("update", ["b", "a"], ["a\nb"]),
        ("update", ["c", "a\nb"], ["b\nc"]),
    ]
    assert [node.attributes for node in trace.find_nodes(kinds=["memory"])] == [{"role": "window"}] * 3


def test_a_chunk_reads_the_turns_that_waited_for_it_and_its_overlap(base, recorded):
    @stock
    class HippoRAGLayer(base):
        def __init__(self):
            self._message_buffer = []
            self.store = SimpleNamespace(hash_ids=[], texts=[])
            self.memory_layer = SimpleNamespace(chunk_embedding_store=self.store)

        def add_message(self, message):
            if len(self._message_buffer) == 2:
                self.store.hash_ids.append(message.id)
                self.store.texts.append("+".join(self._message_buffer))
                del self._message_buffer[0]
            self._message_buffer.append(message.content)

    layer = HippoRAGLayer()
    for text in "abcd":
        layer.add_message(message(text))
    assert steps(recorded.trace()) == [
        ("other", ["a"], []),
        ("other", ["b"], []),
        ("add", ["a", "b"], ["a+b"]),
        ("add", ["b", "c"], ["b+c"]),
    ]


def build(layer, folder, *texts):
    """Stage 1, as far as the adapter sees it."""

    def memory_construction(*_):
        for text in texts:
            layer.add_message(message(text))

    around(stages.construction)(memory_construction, None, ("Notes", "user-1", None, {"save_dir": folder}), {})


def search(layer, folder):
    pair = SimpleNamespace(id="q1", question="my home?", timestamp=None, golden_answers=[], metadata={})

    def memory_search(*_):
        return [{"retrieved_memories": layer.retrieve(pair.question)}]

    around(stages.search)(memory_search, None, ("Notes", "user-1", [pair], {"save_dir": folder}), {})


def test_each_build_is_an_experiment_and_a_search_joins_the_one_it_loads(notes, recorded, caplog):
    first, second = notes(), notes()
    build(first, "small", "home: Paris")
    build(notes(), "small")
    build(second, "large", "home: Berlin")
    search(first, "small")
    search(second, "large")
    assert [(step.kind, step.scope, step.experiment) for step in recorded.trace().find_steps()] == [
        ("extract", "user-1", "Notes"),
        ("extract", "user-1", "Notes-2"),
        ("retrieve", "user-1", "Notes"),
        ("retrieve", "user-1", "Notes-2"),
    ]
    assert caplog.messages == ["memtrace: Notes has built user-1 before: this build's experiment is Notes-2."]


def test_a_named_experiment_is_kept_and_mixing_is_warned_of(notes, recorded, caplog):
    with recorder.context(experiment="tuned"):
        build(notes(), "saved", "home: Paris")
        build(layer := notes(), "saved", "home: Berlin")
    search(layer, "saved")
    assert {step.experiment for step in recorded.trace().find_steps()} == {"tuned"}
    assert "the two will mix" in caplog.text


def test_another_project_under_the_same_import_name_is_left_alone(run_app, tmp_path):
    (tmp_path / "membase.py").write_text("", encoding="utf-8")
    assert run_app("import membase", env={"PYTHONPATH": tmp_path}).err == ""
