"""The model calls that a memory system makes for itself through the `openai` client."""

from collections.abc import Iterator
from contextlib import contextmanager

from memtrace_adapters import chat
from memtrace_plugin.recording import recorder


@contextmanager
def attached(name: str) -> Iterator[chat.Call]:
    """Put the block's last call on the operation under way. One that holds a call already gets a child, `name`."""
    operation = recorder.current()
    with chat.claimed() as call:
        try:
            yield call
        finally:
            if operation and not operation.ended:
                if "request" in operation.attributes:
                    recorder.operation("other", name=name, attributes=call.attributes()).finish()
                else:
                    operation.attributes.update(call.attributes())
