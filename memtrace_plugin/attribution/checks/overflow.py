"""Text that was lost for want of room."""

import re

from memtrace_plugin.attribution.checks.finding import Evidence, Flaw, cite, quote
from memtrace_plugin.attribution.checks.reading import Reading, sent_texts, title
from memtrace_plugin.attribution.text.words import HAN
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.view import Step
from memtrace_plugin.store.trace import Trace
from memtrace_plugin.terminal import counted

_SMALLEST_CONTEXT = 200
"""Tokens. No model reads fewer, so a smaller count is a server that does not count."""
_CUT_BELOW = 0.8
# No tokenizer in use joins two words, or averages more than two and a half Chinese characters a token.
_WORD = re.compile(rf"[^\W_{HAN}]+")
_CHARACTER = re.compile(f"[{HAN}]")
_TOKENS_A_CHARACTER = 0.4


def unsummarized(reading: Reading, step: Step) -> Flaw | None:
    removed, covered = step.attributes.get("removed"), step.attributes.get("covered")
    if step.status == "failed":
        covered = []
    if not isinstance(removed, list) or not isinstance(covered, list):
        return None
    shown = set(map(str, covered))
    lost = [name for name in map(str, removed) if name not in shown]
    if not lost:
        return None
    share = "and no summary covers them" if not shown else f"and the summariser never saw {len(lost)} of them"
    return Flaw(
        f"{title(step)} removed {counted(len(removed), 'message')}, {share}.",
        "Remove only what the summariser was shown, and keep the messages when it fails. If they overflow its context, "
        "compress sooner.",
        tuple(_lost_messages(reading.trace, step, lost)[:3]),
    )


def _lost_messages(trace: Trace, step: Step, lost: list[str]) -> list[Evidence]:
    named = trace.nodes(lost) or [node for key in lost[:3] for node in trace.family(key, step.scope)[:1]]
    if named:
        return [cite("removed", node) for node in named]
    kept = {line for node in trace.outputs(step) for line in node.text.splitlines()}
    seen = "\n".join(sent_texts(step))
    gone = [
        quote("removed", line, window.id)
        for window in filter(is_window, trace.inputs(step))
        for line in window.text.splitlines()
        if line not in kept and (step.status == "failed" or line.partition(": ")[2] not in seen)
    ]
    return gone or [quote("removed", ", ".join(lost))]


def input_cut(reading: Reading, step: Step) -> Flaw | None:
    usage = step.attributes.get("usage")
    if not isinstance(usage, dict) or not isinstance(usage.get("input_tokens"), int):
        return None
    # Some servers leave out of the count what they had cached.
    read = usage["input_tokens"] + sum(n for name, n in usage.items() if "cache" in name and isinstance(n, int))
    if read < _SMALLEST_CONTEXT:
        return None
    prompts = (node.text for node in reading.trace.inputs(step) if node.kind == "prompt")
    sent = "\n".join(sent_texts(step) or prompts)
    if len(sent) < 2 * read:
        return None
    least = int(len(_WORD.findall(sent)) + _TOKENS_A_CHARACTER * len(_CHARACTER.findall(sent)))
    if read >= _CUT_BELOW * least:
        return None
    model = str(step.attributes.get("model") or "the model")
    return Flaw(
        f"{title(step)} sent at least {least:,} tokens, and the server counted {read:,}: it cut the input.",
        f"Raise the server's context length for {model} (`num_ctx` in Ollama), or send less.",
        (quote("sent", f"{len(sent):,} characters"), quote("counted", f"{read:,} tokens")),
        model,
    )
