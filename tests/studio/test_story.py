from memtrace_plugin.attribution.diagnosis import Excerpt, Fault, Replay
from memtrace_studio import story


def test_a_long_path_keeps_its_ends_and_its_loss(diagnosed):
    diagnosis = diagnosed["answer-city"]
    (path,) = diagnosis.paths
    long = path.model_copy(update={"hops": (*path.hops[:1] * 300, path.hops[-1])})
    stages = story.stages(diagnosis, long)
    assert [stage.label for stage in stages[3:]] == [
        "Extracted",
        "295 more steps",
        "Extracted",
        "Extracted",
        "Lost in an update",
        "Answer",
    ]
    assert [stage.state for stage in stages[-2:]] == ["lost", "beyond"]


def test_a_fault_that_a_replay_uncovered_is_told_apart(diagnosed):
    masked = Fault(error_type="response", operation="generate-city", mechanism="stale", explanation="")
    replay = Replay(operation="update-tram", verdict="confirmed", uncovered=masked)
    diagnosis = diagnosed["answer-city"]
    assert story.relation(diagnosis, masked) == "Also at fault"
    assert story.relation(diagnosis.model_copy(update={"replays": (replay,)}), masked) == "Once that is fixed"


def test_a_long_message_is_shown_from_near_the_fact(diagnosed):
    diagnosis = diagnosed["answer-city"]
    said = Excerpt(variable="v", kind="message", text=f"{'Good to hear from you! ' * 10}I moved to Berlin.")
    first, *_ = story.stages(diagnosis, diagnosis.paths[0].model_copy(update={"said": said}))
    assert first.text.startswith("…")
    assert first.text.index("Berlin") < 60
