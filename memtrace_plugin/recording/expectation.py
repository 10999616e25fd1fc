"""Recording, from code, what an answer should have been."""

from memtrace_plugin.recording import recorder
from memtrace_plugin.recording.faults import guard
from memtrace_plugin.recording.handles import Variable


def expect(
    expected: str,
    answer: Variable | str | None = None,
    *,
    scope: str | None = None,
    correct: bool | None = None,
    case: str | None = None,
    category: str | None = None,
) -> None:
    """Record the expected answer, so that `memtrace diagnose --failed` needs nothing else.

    `answer` is a recorded answer or the host's reply id; by default, this process's last answer, in `scope` if given.
    Give `correct` if you have judged it yourself. `case` and `category` name it in reports.
    """
    writer = recorder.writer
    if writer is None or not recorder.recording():
        return
    with guard("recording an expected answer"):
        judged = answer if isinstance(answer, Variable) else writer.recent_answer(answer, scope)
        if judged is None:
            raise LookupError("this process has recorded no such answer")
        attributes = {"correct": correct} | {
            name: value for name, value in (("case", case), ("category", category)) if value
        }
        with (
            recorder.context(scope=judged.scope, experiment=judged.experiment),
            recorder.operation("judge", name="expect", attributes=attributes) as judge,
        ):
            if isinstance(question := judged.attributes.get("question"), str):
                judge.use(Variable.stored(question))
            judge.use(judged, recorder.variable("expected", expected))
