"""The screens of `memtrace why` and `memtrace history`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from memtrace_plugin.attribution.diagnosis import Excerpt
from memtrace_plugin.attribution.diffs import Span
from memtrace_plugin.attribution.provenance.history import Revision
from memtrace_plugin.attribution.provenance.sources import Link
from memtrace_plugin.attribution.provenance.why import Search, Source, Why
from memtrace_plugin.terminal import counted, one_line, plain, when

_WIDTH = 400
_MOST_STEPS = 6
_MOST_LINES = 12
_CHANGE_STYLES = {"added": "green", "updated": "yellow", "removed": "red", "failed": "red"}


def why_screen(why: Why) -> RenderableType:
    lines: list[RenderableType] = []
    if why.question:
        lines.append(Text.assemble(("Question  ", "bold"), one_line(why.question.text, _WIDTH)))
    lines.append(Text.assemble(("Answer    ", "bold"), one_line(why.answer.text, _WIDTH)))
    lines.append(_indented(_dim(why.answer.variable, when(why.answer.time), why.scope, why.model), 10))
    if why.searches:
        lines += ["", *map(_search, why.searches)]
    groups = {
        "The answer's words are in": [source for source in why.sources if source.echoed],
        "Also in the prompt" if any(source.echoed for source in why.sources) else "In the prompt": [
            source for source in why.sources if source.in_prompt and not source.echoed
        ],
        "Gathered, but not in the prompt": [source for source in why.sources if not source.in_prompt],
    }
    for title, sources in groups.items():
        if sources:
            lines += ["", Text(title, "bold"), *(line for source in sources for line in _source(source))]
    if why.step is None:
        lines += ["", Text("The trace does not say what wrote this answer.")]
    elif not any(source.in_prompt for source in why.sources):
        lines += ["", Text("No memory or earlier message reached the prompt: the answer is the model's own.")]
    return Group(*lines)


def history_screen(revisions: Sequence[Revision]) -> RenderableType:
    name = revisions[0].key or revisions[0].version.variable
    lines: list[RenderableType] = [Text(f"Memory {one_line(name)}", "bold")]
    for revision in revisions:
        step = revision.step
        title = Text(revision.change, f"bold {_CHANGE_STYLES.get(revision.change, '')}")
        by = f"by {_name(step)} {one_line(step.operation)}" if step else "its write is not in the trace"
        time = when(step.time if step else revision.version.time)
        lines += ["", Text.assemble(title, "  ", _dim(time, by), ("  live" if revision.live else "", "bold"))]
        if step and step.error:
            lines.append(_indented(Text(one_line(step.error, _WIDTH), "red"), 2))
        lines += (_indented(line, 2) for line in _diff(revision.diff))
        lines += (_indented(_said(message), 2) for message in revision.causes)
    return Group(*lines)


def _search(search: Search) -> Text:
    step = search.step
    query = f" for “{one_line(search.query)}”" if search.query else ""
    if step.status in ("failed", "skipped"):
        outcome = Text(f"{step.status}: {one_line(step.error or 'no reason was recorded', _WIDTH)}", "red")
    else:
        outcome = Text(counted(search.hits, "hit"))
    return Text.assemble(("Searched", "bold"), f"{query}: ", outcome, "  ", _dim(step.operation))


def _source(source: Source) -> Iterator[RenderableType]:
    excerpt = source.excerpt
    if excerpt.kind in ("message", "answer"):
        yield _indented(_said(excerpt, "• "), 2)
        return
    text = "The conversation so far" if source.role == "window" else one_line(excerpt.text, _WIDTH)
    yield _indented(Text.assemble(f"• {text}  ", _dim(source.role or excerpt.kind, excerpt.variable)), 2)
    yield _indented(_dim(_route(source.steps) or "its write is not in the trace"), 4)
    yield from (_indented(_said(message), 4) for message in source.messages)


def _route(steps: Sequence[Link]) -> str:
    """The steps in the order in which they ran, with the date wherever it moves on."""
    shown = []
    for day, same_day in groupby(reversed(steps[:_MOST_STEPS]), key=lambda step: when(step.time)[:10]):
        shown.append(f"{day} {' → '.join(map(_name, same_day))}".strip())
    earlier = [counted(len(steps) - _MOST_STEPS, "earlier step")] if len(steps) > _MOST_STEPS else []
    return " → ".join(earlier + shown)


def _diff(spans: Sequence[Span]) -> Iterator[Text]:
    """The text before and the text after, with signs that tell them apart where there is no colour."""
    for sign, change, colour in (("-", "removed", "red"), ("+", "added", "green")):
        if not any(span.change == change for span in spans):
            continue
        side = Text(style=colour)
        for span in spans:
            if span.change in (change, "kept"):
                side.append(plain(span.text), "reverse" if span.change == change and _partial(spans) else None)
        lines = side.split("\n")
        for line in lines[:_MOST_LINES]:
            line.truncate(4 * _WIDTH, overflow="ellipsis")
            yield Text.assemble((f"{sign} ", colour), line)
        if len(lines) > _MOST_LINES:
            yield _dim(f"{sign} {counted(len(lines) - _MOST_LINES, 'more line')}")


def _partial(spans: Iterable[Span]) -> bool:
    return any(span.change == "kept" for span in spans)


def _said(message: Excerpt, prefix: str = "") -> Text:
    speaker = one_line(message.speaker or ("the agent" if message.kind == "answer" else "someone"), 40)
    words = f"“{one_line(message.text, _WIDTH)}”  "
    return Text.assemble(prefix, (f"{speaker} said ", "cyan"), words, _dim(when(message.time), message.variable))


def _name(step: Link) -> str:
    return one_line(step.name or step.kind, 40)


def _dim(*parts: str | None) -> Text:
    return Text(" · ".join(one_line(part, _WIDTH) for part in parts if part), "dim")


def _indented(line: Text, by: int) -> RenderableType:
    return Padding(line, (0, 0, 0, by), expand=False)
