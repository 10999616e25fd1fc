from memtrace_plugin.attribution.diagnosis import Excerpt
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


def test_a_long_message_is_shown_from_near_the_fact(diagnosed):
    diagnosis = diagnosed["answer-city"]
    said = Excerpt(variable="v", kind="message", text=f"{'Good to hear from you! ' * 10}I moved to Berlin.")
    first, *_ = story.stages(diagnosis, diagnosis.paths[0].model_copy(update={"said": said}))
    assert first.text.startswith("…")
    assert first.text.index("Berlin") < 60
