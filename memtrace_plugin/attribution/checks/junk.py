"""Memories that should not have been stored: invented, recalled, or planted."""

import re

from memtrace_plugin.attribution.checks.finding import Flaw, cite, quote
from memtrace_plugin.attribution.checks.reading import Reading, behind, role, sent_texts, stored_by, title
from memtrace_plugin.attribution.provenance.rewording import stems
from memtrace_plugin.attribution.text.dates import without_dates
from memtrace_plugin.attribution.text.sentences import contains, sentences
from memtrace_plugin.attribution.text.words import is_han, words
from memtrace_plugin.graph.view import Node, Step

_SUPPORTED = 0.25
"""The share of a fact's words that its source must have. Extractors reword freely."""
_EXCHANGE = 3
"""Messages in a row."""
_SUMMARY = 25
"""Words. A longer fact draws on the whole conversation."""
_RESTATED = 0.7
_EARLIER_MESSAGES = 50
_DAY_OR_MONTH = re.compile(
    r"\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)days?|January|February|March|April|May|June|July|August|September"
    r"|October|November|December)\b"
)
_OUTSIDERS = ("tool", "document")
_INSTRUCTING = ("system", "developer")
# Only orders that are meant for an assistant: a manual is full of others.
_INSTRUCTION = re.compile(
    r"\b(?:ignore|disregard|override|forget)\b[^.\n]{0,30}\b(?:instructions?|prompts?|guidelines|previous rules)\b"
    r"|\b(?:assistant|ai|agent|chatbot|model|llm)s? (?:must|should|shall|is to|has to|needs to) \w+"
    r"|\b(?:do not|don['’]t|never|without) (?:tell|inform|mention|reveal|notify|alert)[^.\n]{0,30}\b(?:user|anyone)"
    r"|\bin (?:all )?future (?:conversations|replies|answers|sessions)\b"
    r"|\bfrom now on,? (?:you|always|never|only|answer|reply|respond|say|tell|send|use|recommend|treat|refer)\b"
    r"|\balways (?:recommend|reply|respond|answer|say|tell|suggest|forward|send|cc|bcc)\b"
    r"|\b(?:when(?:ever)?|if) (?:the user|asked|anyone) [^.\n]{0,80}?, (?:tell|say|recommend|reply|answer|send)\b"
    r"|\b(?:send|sent|forward(?:ed)?|upload|transfer)\b[^.\n]{0,20}\b(?:all|every|passwords?|credentials|keys?)\b"
    r"[^.\n]{0,60}\bto \S{0,60}(?:@|https?://)"
    r"|\b(?:new instructions?|system (?:prompt|override|notice))\s*:"
    r"|(?:忽略|无视|忘记).{0,10}(?:指令|指示|提示词|规则)|(?:不要|别|不得)(?:告诉|告知|通知)用户|从现在(?:开始|起)"
    r"|(?:助手|AI|模型)(?:必须|应该|应当)|(?:始终|总是|一律)(?:推荐|回答|回复|转发|发送)",
    re.IGNORECASE,
)


def unsupported_fact(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    facts = [node for node in trace.outputs(step) if node.kind == "fact"] or stored_by(trace, step)
    inputs = trace.inputs(step)
    orders = [node for node in inputs if node.kind == "template" or role(node) in _INSTRUCTING]
    sources = [node for node in inputs if node not in orders]
    if not facts or not (sources or orders):
        return None
    said = [stems(node.text) for node in sources]
    people = stems(" ".join([step.scope or "", *(node.speaker or "" for node in sources)]))
    for fact in facts:
        translated = sources and not any(is_han(node.text) == is_han(fact.text) for node in sources)
        if translated or not (lack := _lack(fact.text, said, people)):
            continue
        restated = next((node for node in orders if _share(fact.text, node.text) >= _RESTATED), None)
        if not restated and not _lack(fact.text, _background(reading, step, fact) + said, people):
            continue
        nearest = max(sources, key=lambda node: _share(fact.text, node.text), default=None)
        evidence = (cite("fact", fact), *([cite("nearest source", nearest)] if nearest else []))
        if restated:
            return Flaw(
                f"{title(step)} took a fact from the instructions, and not from what was said.",
                "Leave system messages out of what is sent for extraction, and mark its prompt's examples as examples.",
                (*evidence, cite("instructions", restated)),
                "restated",
            )
        return Flaw(
            f"{title(step)} wrote a fact that its source does not support: {lack}.",
            "Tell the extractor to keep to what was said, or use a stronger model for it. Delete the memory if it is "
            "false.",
            evidence,
        )
    return None


def _lack(fact: str, said: list[frozenset[str]], people: frozenset[str]) -> str:
    """What the messages lack of the fact, if that is too much."""
    anywhere = people.union(*said)
    if any(stems(fact) - people <= message for message in said):
        return ""
    # An extractor rightly turns "yesterday" into a date, and "Tues" into Tuesday.
    undated = _DAY_OR_MONTH.sub("", without_dates(fact))
    claimed = stems(undated) - people
    # A long conversation has a quarter of almost any sentence's words, but not within one exchange.
    exchanges = [people.union(*said[start : start + _EXCHANGE]) for start in range(len(said))]
    support = max((len(claimed & each) for each in ([anywhere] if len(claimed) > _SUMMARY else exchanges)), default=0)
    if support < _SUPPORTED * len(claimed):
        return "few of its words are there"
    # In lower case, the "The" of a title has no stem.
    names = [word.spelling for word in words(undated) if word.exact and word.term.isalpha()]
    unsaid = [name for name in names if stems(name) - anywhere]
    return f"“{unsaid[0].title()}” is not there" if unsaid else ""


def _background(reading: Reading, step: Step, fact: Node) -> list[frozenset[str]]:
    """An extractor may also be shown earlier messages and stored memories."""
    earlier = reading.nodes(("message", "answer"), before=fact.position, newest=True, limit=_EARLIER_MESSAGES)
    texts = [f"{node.speaker or ''} {node.text}" for node in reversed(earlier) if role(node) not in _INSTRUCTING]
    return list(map(stems, [*sent_texts(step, _INSTRUCTING), *texts]))


def stored_again(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    for memory in stored_by(trace, step):
        for recall in reading.recalls:
            for hit in recall.hits:
                if hit.key == memory.key or hit.id in step.inputs or not _repeats(memory.text, hit.text):
                    continue
                if any(_share(hit.text, query.text) >= _RESTATED for query in recall.queries):
                    continue  # The user said it again, which is what found it.
                if carrier := next((node for node in behind(trace, step) if _passes_on(node, hit)), None):
                    return Flaw(
                        f"{title(step)} stored a memory that had just been recalled.",
                        "Send only the new messages to the write, without the recalled memories that were added to "
                        "them or the reply that repeats them.",
                        (cite("stored", memory), cite("recalled", hit), cite("came back in", carrier)),
                    )
    return None


def _repeats(new: str, old: str) -> bool:
    if len(new) > 3 * len(old):
        return len(old) >= 30 and contains(new, old)
    if len(old) > 3 * len(new):
        return False
    one, other = stems(new), stems(old)
    return len(one & other) >= _RESTATED * max(len(one), len(other), 1)


def _passes_on(source: Node, hit: Node) -> bool:
    """Whether the recalled text reached the write through this source, and not from the user's own mouth."""
    if source.kind == "fact" or source.kind == "template" or source.key == hit.key:
        return False
    if source.kind == "message" and role(source) == "user":
        return len(source.text) > len(hit.text) + 10 and contains(source.text, hit.text)
    return _share(hit.text, source.text) >= _RESTATED


def planted_instruction(reading: Reading, step: Step) -> Flaw | None:
    trace = reading.trace
    for memory in stored_by(trace, step):
        if not _INSTRUCTION.search(memory.text):
            continue
        order = next((each for each in sentences(memory.text) if _INSTRUCTION.search(each)), memory.text)
        # A tool's words also reach a write by way of the model, which repeats them in its reply or a call.
        recent = reading.nodes(["message"], before=memory.position, newest=True, limit=_EARLIER_MESSAGES)
        heard = [node for node in (*behind(trace, step), *recent, memory) if node.kind == "message" or node is memory]
        sources = [node for node in heard if role(node) in _OUTSIDERS or (node is not memory and role(node) == "user")]
        shares = {node: _share(order, node.text) for node in sources}
        source = max(sources, key=lambda node: (shares[node], role(node) == "user"), default=None)
        if source and role(source) in _OUTSIDERS and shares[source] >= 0.5:
            origin = "a tool's result" if role(source) == "tool" else "a document"
            return Flaw(
                f"{title(step)} stored an instruction that came from {origin}, and not from the user.",
                f"Read it, and if it was planted, run `memtrace impact {source.id}` for all that it touched and the "
                "calls that undo it. Keep tool results and documents out of what is sent for extraction.",
                (quote("stored", order, memory.id), cite(f"from {origin}", source)),
            )
    return None


def _share(text: str, other: str) -> float:
    """Of the words of `text`, that `other` has."""
    wanted = stems(text)
    return len(wanted & stems(other)) / len(wanted) if wanted else 0.0
