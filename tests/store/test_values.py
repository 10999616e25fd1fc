"""What is kept of the app's values: no secrets, and nothing that cannot be stored."""

import json
import os
import stat

import numpy as np
import pytest
from pydantic import BaseModel, SecretStr

import memtrace_plugin as memtrace
from memtrace_plugin.errors import InputError
from memtrace_plugin.store import redaction, values
from memtrace_plugin.store.redaction import redact

# Put together here, so that no scanner takes this file for a leak.
BODY = "Zq7" + "x9Lm2Pv8" * 4


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"use sk-proj-{BODY} now", "use [redacted] now"),
        (f"m0-{BODY}, hf_{BODY}, ghp_{BODY}, github_pat_{BODY}", ", ".join(["[redacted]"] * 4)),
        (f"xoxb-{BODY} gsk_{BODY} sk_live_{BODY}", " ".join(["[redacted]"] * 3)),
        (f"AKIA{BODY[:16].upper()} LTAI{BODY[:16]} AIza{BODY}", " ".join(["[redacted]"] * 3)),
        (f"eyJ{BODY}.eyJ{BODY}.{BODY}", "[redacted]"),
        (f"Authorization: Bearer {BODY}", "Authorization: Bearer [redacted]"),
        (f"AUTHORIZATION: Basic {BODY}", "AUTHORIZATION: Basic [redacted]"),
        ("postgresql://app:s3cr%40t@db/app", "postgresql://app:[redacted]@db/app"),
        (f"https://example.com/a?key={BODY}&page=2", "https://example.com/a?key=[redacted]&page=2"),
        ("Config(api_key='abc', model='m')", "Config(api_key='[redacted]', model='m')"),
        ('{"password": "open sesame"}', '{"password": "[redacted]"}'),
        ("My password is hunter2.", "My password is [redacted]."),
        ("我的密码是abc123，请记住", "我的密码是[redacted]，请记住"),
        (f"İİ token={BODY}", "İİ token=[redacted]"),
        (f"a -----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY----- b", "a [redacted] b"),
    ],
)
def test_a_secret_is_taken_out_once(text, kept):
    assert redact(text) == kept
    assert redact(kept) == kept


@pytest.mark.parametrize(
    "text",
    [
        "A task-oriented-dialogue-system is risk-free.",
        "The secret: patience. My password is not strong. The key is under the mat.",
        "max_tokens=2048, and it was a token of thanks",
        "See https://example.com:8080/a@b, or write to ada@example.com",
    ],
)
def test_ordinary_words_stay(text):
    assert redact(text) == text


def test_no_secret_reaches_any_file(store_path, cli):
    os.environ.update(SHOP_API_KEY="plainvalue42", MEMTRACE_REDACT="\\d{3}-\\d{2}-\\d{4}\n(?i)project osprey")
    memtrace.enable()
    said = memtrace.variable("message", f"sk-{BODY}, plainvalue42, 078-05-1120, Project Osprey", scope="ada")
    config = {"llm": {"api_key": "shortkey", "max_tokens": 5}, "headers": {"Cookie": "crumbs"}}
    with pytest.raises(OSError), memtrace.operation("add", inputs=[said], attributes=config) as op:
        raise OSError("no route to redis://:topsecret@cache")
    rows = cli("export").rows

    stored = b"".join(path.read_bytes() for path in store_path.parent.rglob("*") if path.is_file())
    for secret in (BODY, "plainvalue42", "078-05", "Osprey", "shortkey", "crumbs", "topsecret"):
        assert secret.encode() not in stored
    assert rows[2]["id"] == op.id
    assert rows[2]["attributes"]["llm"] == {"api_key": "[redacted]", "max_tokens": 5}
    assert config["llm"]["api_key"] == "shortkey"


def test_a_bad_pattern_is_refused_before_anything_is_recorded():
    os.environ["MEMTRACE_REDACT"] = "(open"
    with pytest.raises(InputError, match="MEMTRACE_REDACT"):
        memtrace.enable()
    del os.environ["MEMTRACE_REDACT"]
    redaction.reload()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_the_store_is_for_its_owner_alone_and_ignored_by_git(recorded, store_path):
    memtrace.variable("message", "hello")
    recorded.trace().store.cache_folder.touch()
    paths = [store_path.parent, *store_path.parent.glob("trace.db*")]
    assert len(paths) == 5
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}
    assert (store_path.parent / ".gitignore").read_text(encoding="utf-8") == "*\n"


class Unshowable:
    def __repr__(self):
        raise RuntimeError("no")


class Login(BaseModel):
    user: str = "ada"
    phrase: SecretStr = SecretStr("open sesame")


def test_odd_values_are_recorded_safely(any_store, recorded):
    loop = []
    loop.append(loop)
    odd = {
        "half": "a\ud83db", "nul": "a\0b", "bytes": b"\x89PNG", "object": Unshowable(), "loop": loop, 7: {1.5},
        "image": "data:image/png;base64," + "A" * 4000, "nan": float("nan"), "array": np.arange(2), "model": Login(),
    }  # fmt: skip
    with memtrace.operation("add", name="a\0b", scope="\ud83d", attributes=odd) as op:
        for text in ("a\ud83db", "a\0b", Unshowable()):
            op.output("memory", text, key="k" * 5000)
        op.fail(ValueError("a\0\ud83d"))
    trace = recorded.trace()
    step = trace.step(op.id)
    assert [node.text for node in trace.outputs(step)] == ["a\ufffdb", "a\0b", "[Unshowable that cannot be shown]"]
    assert step.error == "ValueError: a\ufffd\ufffd"
    assert step.attributes == {
        "half": "a\ufffdb", "nul": "a\0b", "bytes": "[4 bytes]", "object": "[Unshowable that cannot be shown]",
        "loop": [values.TOO_DEEP], "7": [1.5], "image": "[image/png, 3000 bytes]", "nan": None, "array": [0, 1],
        "model": {"user": "ada", "phrase": "**********"},
    }  # fmt: skip


def test_what_passes_a_limit_is_cut_visibly(monkeypatch):
    monkeypatch.setattr(values, "TEXT_CHARACTERS", 10)
    assert values.clean_text("x" * 11) == "xxxxx[cut: 6 more characters]"
    assert values.clean([0] * 1_000_001) == "[cut: 1000001 more items]"
    assert values.TOO_DEEP in json.dumps(values.clean(json.loads("[" * 200 + "]" * 200)))
    assert values.clean_name("k" * 900 + "a") != values.clean_name("k" * 900 + "b")
