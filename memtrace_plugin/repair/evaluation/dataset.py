"""Reading a data set, whose layout is recognised from its content."""

import codecs
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson
from pydantic import ValidationError

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.limits import NESTING
from memtrace_plugin.repair.evaluation.conversations import Conversation, cases_of
from memtrace_plugin.repair.evaluation.layouts import LAYOUTS


def read_dataset(path: Path) -> list[Conversation]:
    """The conversations of a JSON or JSON Lines file, or of a folder of them."""
    files = (
        sorted(file for file in path.iterdir() if file.suffix.lower() in (".json", ".jsonl"))
        if path.is_dir()
        else [path]
    )
    conversations: list[Conversation] = []
    for file in files:
        for place, record in enumerate(_records(file), start=1):
            conversations.append(_conversation(record, len(conversations) + 1, f"{file.name}, conversation {place}"))
    cases = cases_of(conversations)
    if not cases:
        raise InputError(f"{path} holds no questions: see docs/evaluation.md for the layouts.")
    for noun, ids in (("conversation", [conversation.id for conversation in conversations]), ("question", cases)):
        name, count = Counter(ids).most_common(1)[0]
        if count > 1:
            raise InputError(f"{path} has {count} {noun}s called {name!r}: give each its own id.")
    return conversations


def _records(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file:
            head = file.read(4096)
            if head.startswith(b"PAR1"):
                raise InputError(
                    f"{path.name} is Parquet: convert it with pandas, "
                    "read_parquet(...).to_json('data.jsonl', orient='records', lines=True)."
                )
            body = head.removeprefix(codecs.BOM_UTF8)
            file.seek(len(head) - len(body))
            # Streamed, as LongMemEval's largest file is gigabytes.
            events = ijson.basic_parse(file, multiple_values=True, use_float=True)
            yield from _values(events, 1 if body.lstrip().startswith(b"[") else 0, path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ijson.JSONError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not JSON or JSON Lines in UTF-8 ({str(error).splitlines()[0]}).") from error


def _values(events: Iterator[tuple[str, Any]], level: int, path: Path) -> Iterator[Any]:
    """The values at this depth. Not `ijson.items`, whose memory grows with the square of a file's depth."""
    depth, builder = 0, ijson.ObjectBuilder()
    for event, value in events:
        depth -= event.startswith("end_")
        inside = depth >= level
        depth += event.startswith("start_")
        if depth > NESTING:
            raise InputError(f"{path.name} is nested more than {NESTING} deep, which no known layout is.")
        if inside:
            builder.event(event, value)
            if depth == level:
                yield builder.value
                builder = ijson.ObjectBuilder()


def _conversation(record: Any, number: int, place: str) -> Conversation:
    layout = next((read for field, read in LAYOUTS.items() if isinstance(record, dict) and field in record), None)
    if layout is None:
        raise InputError(
            f"{place}: give it `sessions` and `questions`, or use LoCoMo, LongMemEval, RealMem or MemoryAgentBench."
        )
    try:
        return layout(record, number)
    except KeyError as error:
        raise InputError(f"{place}: the field {error} is missing.") from error
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{place}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from error
    except (AttributeError, IndexError, TypeError, ValueError) as error:
        raise InputError(f"{place} does not fit its layout: {error}.") from error
