"""The demo's scripted model. It knows only what its prompt says, and has the habits of a weak model."""

import json
import re

from memtrace_plugin.testing.model_server import Reply, Request, text_of, word_embedding

# A cue in the question, what answers it in the prompt, and the reply.
_ANSWERS = (
    ("live", r"(?:lives? in|moved to) ([A-Z]\w+)", "You live in {}."),
    ("allergic", r"allergic to (\w+)", "You are allergic to {}."),
    ("sister", r"sister is called (\w+)", "Your sister is called {}."),
    ("piano lesson", r"piano on (\w+)", "Your piano lesson is on {}."),
    ("hotel", r"at the (Hotel \w+)", "You are staying at the {}."),
    ("dog", r"dog's name is (\w+)", "Your dog is called {}."),
)
_THIRD_PERSON = (
    (r"\bI am\b", "User is"),
    (r"\bI go\b", "User goes"),
    (r"\bI (\w+)", r"User \1s"),
    (r"\b[Mm]y\b", "User's"),
    (r"\bam\b", "is"),
)
_FILLERS = frozenset(("user", "the", "and", "but", "for", "what", "when", "where", "which"))


def respond(request: Request) -> Reply | str:
    """Extract facts for Mem0, or answer the user."""
    texts = [text_of(message) for message in request["messages"]]
    if said := re.search(r"## New Messages\nuser: (.*)", texts[-1]):
        instructions = texts[-1].partition("## Custom Instructions")[2]
        return _within(request, json.dumps({"memory": [{"text": fact} for fact in _facts(said[1], instructions)]}))
    # AgentScope sends memories and reminders as user messages too.
    spoken = (text for text, message in zip(texts, request["messages"], strict=True) if message["role"] == "user")
    question = [text for text in spoken if not text.startswith(("<", "#"))][-1]
    return _answer(question, texts) if question.endswith("?") else "Noted."


def _facts(message: str, instructions: str) -> list[str]:
    """What the user is, has and does. It passes over what happened, unless it is told to keep events."""
    facts = []
    for sentence in re.findall(r"\b(?:I|My) [^.!?]*[.!]", message):
        if "event" in instructions or not re.match(r"I \w+ed\b", sentence):
            for first, third in _THIRD_PERSON:
                sentence = re.sub(first, third, sentence)
            facts.append(sentence.replace("eds ", "ed "))
    return facts


def _within(request: Request, reply: str) -> Reply:
    room = 4 * (request.get("max_tokens") or len(reply))
    return Reply(reply[:room], finish_reason="length" if len(reply) > room else "stop")


def _answer(question: str, texts: list[str]) -> str:
    """Of memories that disagree it believes the first, unless the system prompt tells it to go by the latest."""
    for cue, pattern, reply in _ANSWERS:
        if cue in question and (found := re.findall(pattern, "\n".join(texts))):
            return reply.format(found[-1 if "latest" in texts[0] else 0])
    return "I don't know."


def embed(text: str, dimensions: int) -> list[float]:
    """Texts are near as far as they share word stems."""
    stems = (word[:4] for word in re.findall(r"[a-z]+", text.lower()) if word not in _FILLERS)
    return word_embedding(" ".join(stems), dimensions)
