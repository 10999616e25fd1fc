import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrace_adapters.smartcomment import streaming

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


class Trickle(io.BytesIO):
    """Gives a few bytes at a time, so that every token is cut somewhere."""

    def __init__(self, content, step):
        super().__init__(content)
        self.step = step

    def read(self, _):
        return super().read(self.step)


def walk(cursor, depth):
    if depth and cursor.peek() == "{":
        return {key: walk(cursor, depth - 1) for key in cursor.names()}
    if depth and cursor.peek() == "[":
        return [walk(cursor, depth - 1) for _ in cursor.items()]
    return cursor.value()


@given(DOCUMENTS, st.integers(1, 9), st.integers(0, 3), st.booleans(), st.sampled_from([None, 2]))
def test_it_reads_what_json_reads_wherever_the_buffer_ends(document, step, depth, escaped, indent):
    cursor = streaming.Cursor(Trickle(json.dumps(document, ensure_ascii=escaped, indent=indent).encode(), step))
    assert walk(cursor, depth) == document
    assert cursor.peek() == ""


def test_bad_json_is_refused_without_reading_on():
    file = io.BytesIO(b'[{"a": oops}, ' + b'"filler", ' * 10**6 + b"0]")
    with pytest.raises(streaming.Malformed):
        walk(streaming.Cursor(file), 1)
    assert file.tell() < 2 * 10**6


def test_a_record_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(streaming, "LINE_BYTES", 2**20)
    with pytest.raises(ValueError, match="longer than 1 MiB"):
        streaming.Cursor(io.BytesIO(b'"' + b"x" * 2**23 + b'"')).value()
