"""The outcome of one question, and how far one conversation has got."""

from pathlib import Path

from pydantic import BaseModel

from memtrace_plugin.files import replacing
from memtrace_plugin.repair.evaluation.conversations import Question


class Result(BaseModel, frozen=True):
    case: str
    conversation: str
    category: str | None
    question: str
    expected: tuple[str, ...]
    given: str = ""
    correct: bool = False
    """For a question with no expected answer, whether the app said that it does not know."""
    error: str | None = None
    """How the app crashed or hung. Such a case counts as wrong, and is asked again by the next run."""
    answer: str | None = None
    """The answer's id in the trace."""
    prompt_tokens: int | None = None


class Progress(BaseModel):
    user: str | None = None
    """The id under which the app keeps this conversation's memory."""
    story: str | None = None
    """A digest of the conversation's sessions."""
    sessions: int = 0
    results: dict[str, Result] = {}

    @classmethod
    def load(cls, folder: Path) -> "Progress":
        path = folder / "progress.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, folder: Path) -> None:
        with replacing(folder / "progress.json") as file:
            file.write(self.model_dump_json())

    def done(self, asked: Question) -> bool:
        """Whether this question has been answered, and has not been edited since."""
        result = self.results.get(asked.id)
        if result is None or result.error is not None:
            return False
        return (result.question, result.expected, result.category) == (asked.question, asked.expected, asked.category)
