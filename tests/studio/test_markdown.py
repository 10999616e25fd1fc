import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from markdown_it.token import Token

from memtrace_studio import markdown
from tests.studio.hostile import HOSTILE

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [*"\\`*_[]()<>&~|#!-+=:.1 \n\t\r", "a", "    ", "```", "www.a.test", "http://", "a@b.test", "&lt;", "中"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)


def leaves(source):
    blocks = PARSER.parse(source)
    assert {block.type for block in blocks} <= {"paragraph_open", "inline", "paragraph_close"}
    end = [Token("hardbreak", "br", 0)]
    return [leaf for block in blocks if block.children for leaf in block.children + end]


@pytest.mark.parametrize("render", [markdown.inline, markdown.paragraphs])
@settings(max_examples=400, derandomize=True, deadline=None)
@given(text=TEXTS)
@example(text=HOSTILE)
def test_any_text_is_rendered_as_its_own_words(render, text):
    parsed = leaves(render(text))
    assert {leaf.type for leaf in parsed} <= {"text", "code_inline", "hardbreak"}
    assert "".join(leaf.content if leaf.type != "hardbreak" else " " for leaf in parsed).split() == text.split()
    # GitHub-style renderers link whatever looks like an address outside code.
    assert not any(re.search(r"://|www\.|@", leaf.content) for leaf in parsed if leaf.type == "text")


def test_ordinary_prose_is_left_readable_for_those_who_turn_markdown_off():
    assert markdown.inline("I moved to Berlin, on 3 May (at last)!") == "I moved to Berlin, on 3 May (at last)!"


def test_line_breaks_survive():
    assert PARSER.render(markdown.paragraphs("one\ntwo\n\nthree")) == "<p>one<br />\ntwo</p>\n<p>three</p>\n"
