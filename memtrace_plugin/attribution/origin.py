"""Traces the wrong claim in an answer back to where it came from."""

from memtrace_plugin.attribution.diagnosis import Excerpt, Origin
from memtrace_plugin.attribution.evidence import SPOKEN
from memtrace_plugin.attribution.inquiry import Inquiry
from memtrace_plugin.attribution.local.matching import Wording, without, wording
from memtrace_plugin.attribution.paths import excerpt
from memtrace_plugin.attribution.phrases import phrase
from memtrace_plugin.attribution.text import dates, people
from memtrace_plugin.attribution.text.sentences import is_question, sentences
from memtrace_plugin.attribution.text.words import abstains
from memtrace_plugin.attribution.turn import is_window
from memtrace_plugin.graph.times import in_utc
from memtrace_plugin.graph.view import Node

_HOLDS = 0.5
"""The share of the claim's words that a text needs to count as holding it."""
_DEPTH = 12
_MOST_INPUTS = 200


def origin_of(inquiry: Inquiry, said: Excerpt | None) -> Origin | None:
    """None if the answer claims nothing. `said` is where the right answer was said."""
    claim = _claim(inquiry)
    if not claim or inquiry.turn.generate is None:
        return None
    tracer = _Tracer(inquiry, claim)
    chain = tracer.chain()
    if not chain:
        return Origin(mechanism="model", explanation=phrase("origin", "model"), operation=inquiry.turn.generate.id)
    mechanism, culprit = tracer.classify(chain, said)
    return Origin.model_validate(
        {
            "mechanism": mechanism,
            "explanation": phrase("origin", mechanism),
            "operation": culprit.producer,
            "chain": [excerpt(node, tracer.holding(node)[1]) for node in chain],
        }
    )


def _claim(inquiry: Inquiry) -> Wording:
    """The words by which the answer differs from the right one. Names and numbers, if it has any, stand for all."""
    shortlist = inquiry.shortlist
    stated = [each for each in sentences(inquiry.given) if not abstains(each) and not is_question(each)]
    claim = without(wording("\n".join(stated)), wording(shortlist.question), wording(shortlist.expected))
    return {term: word for term, word in claim.items() if word.exact} or claim


def _role(node: Node) -> str:
    return "assistant" if node.kind == "answer" else str(node.attributes.get("role", "user"))


class _Tracer:
    def __init__(self, inquiry: Inquiry, claim: Wording) -> None:
        self._inquiry, self._claim, self._matcher = inquiry, claim, inquiry.probe.matcher
        self._topic = inquiry.needs[0].topic

    def holding(self, node: Node) -> tuple[float, str]:
        """How much of the claim a variable holds, and the sentence that holds it."""
        lines = [(self._matcher.share(self._claim, wording(line)), line) for line in sentences(node.text)]
        return max(lines, key=lambda pair: (pair[0], self._on_topic(pair[1])), default=(0.0, ""))

    def chain(self) -> list[Node]:
        """The variables that held the claim on its way into the prompt, earliest first."""
        turn, trace = self._inquiry.turn, self._inquiry.trace
        if not any(self.holding(node)[0] >= _HOLDS for node in turn.shown()):
            return []
        shown = [node for node in turn.nodes.values() if node.kind in (*SPOKEN, "fact", "memory")]
        holder = self._best([node for node in shown if node is not turn.question]) or self._best(turn.shown())
        chain = [holder] if holder else []
        while chain and len(chain) < _DEPTH and chain[-1].kind not in SPOKEN:
            if is_window(chain[-1]):
                inputs = self._said_in(chain.pop())
            else:
                producer = trace.producer(chain[-1].id)
                inputs = trace.inputs(producer)[-_MOST_INPUTS:] if producer else []
            earlier = self._best([node for node in inputs if node not in chain and node.kind != "template"])
            if earlier is None:
                break
            chain.append(earlier)
        return chain[::-1] or ([holder] if holder else [])

    def classify(self, chain: list[Node], said: Excerpt | None) -> tuple[str, Node]:
        """The mechanism, and the variable whose writer brought the claim in."""
        first, stored = chain[0], [node for node in chain if node.kind in ("fact", "memory")]
        culprit = next(iter(stored), self._inquiry.turn.answer)
        if first.kind not in SPOKEN:
            if self._is_invented(first):
                return "invented", first
        elif _role(first) == "assistant":
            return "repeated", culprit
        elif stored and _role(first) in ("tool", "document"):
            return "planted", culprit
        elif changed := next((node for node in stored if self._of_another(first, node)), None):
            return "misattributed", changed
        on_topic = max(self._on_topic(self.holding(node)[1]) for node in chain) >= 0.25 or not self._topic
        if said and on_topic and self._came_before(first, said) and not self._about_another(first):
            return "stale", culprit
        return "distractor", self._inquiry.turn.answer

    def _best(self, nodes: list[Node]) -> Node | None:
        holders = [(node, *self.holding(node)) for node in nodes if self._inquiry.turn.sees(node)]
        # The assistant mostly echoes a memory or the user, so its own words are the source only when nothing else is.
        ranked = [
            ((_role(node) != "assistant", not is_window(node), share + self._on_topic(line), -node.position), node)
            for node, share, line in holders
            if share >= _HOLDS
        ]
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _said_in(self, window: Node) -> list[Node]:
        inquiry = self._inquiry
        words = " ".join(word.spelling for word in self._claim.values())
        found = inquiry.index.search(words, scopes=inquiry.turn.scopes, experiment=window.experiment, kinds=SPOKEN)
        nodes = inquiry.trace.nodes(name for name, _ in found)
        return [node for node in nodes if node is not inquiry.turn.answer and node.text.strip() in window.text]

    def _is_invented(self, node: Node) -> bool:
        """Other words for what was said are no invention, and nor is a date worked out from when it was said."""
        producer = self._inquiry.trace.producer(node.id)
        if producer is None or node.kind not in ("fact", "memory") or is_window(node):
            return False
        inputs = [each for each in self._inquiry.trace.inputs(producer) if each.kind != "template"]
        read = wording("\n".join(each.text for each in inputs))
        claim = {term: word for term, word in self._claim.items() if term in wording(dates.without_dates(node.text))}
        return bool(inputs and claim) and self._matcher.soft_share(claim, read) < 0.3

    def _of_another(self, message: Node, memory: Node) -> bool:
        """Whether a memory gives to one person what the message said of another."""
        told, kept = self.holding(message)[1], self.holding(memory)[1]
        speakers = self._inquiry.probe.speakers
        named = people.named_speakers(kept, speakers)
        if named and people.subject(told) == people.SELF and message.speaker in speakers:
            return message.speaker not in named and not people.named_speakers(told, named)
        was, now = people.subject(told), people.subject(kept) or people.SELF
        return was not in (None, now) and not named and (was == people.SELF) != (now == people.SELF)

    def _about_another(self, node: Node) -> bool:
        asked, told = people.subject(self._inquiry.shortlist.question), people.subject(self.holding(node)[1])
        wanted = self._inquiry.needs[0].speakers
        return (None not in (asked, told) and asked != told) or bool(wanted and node.speaker not in (None, *wanted))

    def _came_before(self, node: Node, said: Excerpt) -> bool:
        if node.time and said.time and in_utc(node.time) != in_utc(said.time):
            return in_utc(node.time) < in_utc(said.time)
        return node.position < self._inquiry.trace.node(said.variable).position

    def _on_topic(self, text: str) -> float:
        found = wording(text)
        if not self._claim.keys() & found:
            return 0.0
        near = self._matcher.cosine(self._inquiry.shortlist.question, text)
        return max(self._matcher.share(self._topic, found), near)
