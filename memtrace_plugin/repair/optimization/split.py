"""Training, validation and test cases, split by conversation so that no person's facts cross over."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memtrace_plugin.errors import InputError
from memtrace_plugin.repair.evaluation.conversations import Conversation, answerable, named, sampled


@dataclass(frozen=True)
class Split:
    train: list[Conversation]
    """Diagnosed, to choose what to try."""
    validation: list[Conversation]
    """Decides what is kept."""
    test: list[Conversation]
    """Asked only once the patch is final."""


def split(
    conversations: Sequence[Conversation],
    chosen: Mapping[str, Sequence[str]],
    *,
    sample: int | None = None,
    test_sample: int | None = None,
    seed: int = 0,
) -> Split:
    """`chosen` gives conversations' ids by part. The parts with none share the other conversations evenly."""
    names = [list(dict.fromkeys(chosen.get(part, ()))) for part in ("train", "validation", "test")]
    taken = [name for part in names for name in part]
    if repeated := next((name for name in taken if taken.count(name) > 1), None):
        raise InputError(f"{repeated} is in two parts of the split: name it in one.")
    rest = [conversation.id for conversation in answerable(conversations) if conversation.id not in taken]
    random.Random(seed).shuffle(rest)
    unnamed = [part for part in names if not part]
    for index, part in enumerate(unnamed):
        part += sorted(rest[index :: len(unnamed)])
    parts = [answerable(named(conversations, part)) for part in names]
    if not all(parts):
        raise InputError(
            "Training, validation and test each need a conversation with answerable questions: give three."
        )
    return Split(*(sampled(part, size, seed) for part, size in zip(parts, (sample, sample, test_sample), strict=True)))
