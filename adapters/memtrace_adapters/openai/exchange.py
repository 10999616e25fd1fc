"""One request of a chat that has no framework: its window, its prompt and its answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import memtrace_plugin as memtrace
from memtrace_adapters import chat, turns
from memtrace_adapters.openai import conversations, requests
from memtrace_adapters.openai.replies import Reply
from memtrace_adapters.window import Entry
from memtrace_plugin.recording.handles import Variable

_INSTRUCTING = ("system", "developer")


class Exchange:
    """Records a request when it is made, and its reply in `finish`."""

    def __init__(self, request: dict[str, Any]) -> None:
        named = chat.surroundings()[1] or requests.person(request)
        sent = list(request.get("messages") or ())
        instructions = [message for message in sent if _role(message) in _INSTRUCTING]
        self._history = [message for message in sent if _role(message) not in _INSTRUCTING]
        if (previous := request.get("previous_response_id")) and (known := conversations.continued(previous, named)):
            self._history[:0] = known.history
            sent = [*instructions, *self._history]
        asking = max((place for place, said in enumerate(self._history) if _role(said) == "user"), default=-1)
        asked, prompt = chat.words(self._history[asking]) if asking >= 0 else "", chat.render(sent)

        self._recalls = turns.recalls_for(prompt, asked, scope=named)
        self._scope = named or next((recall.context.scope for recall in self._recalls), None)
        ids = conversations.entry_ids(map(_line, self._history))
        self._conversation = conversations.closest(ids[:-1], self._scope)
        self._alone = len(ids) == 1
        entries = self._entries(ids, asking)
        inputs = [*self._templates(instructions), *self._remembered(entries)]
        inputs += [recall.context for recall in self._recalls]
        self._question = self._question_in(asked, entries[asking].handle if asking >= 0 else None)
        # A lone request for JSON is most likely the app's own classifier or extractor.
        self._answers = bool(self._recalls) or not (self._alone and requests.wants_json(request))

        with memtrace.operation("assemble", name="openai.prompt", inputs=inputs, scope=self._scope) as assemble:
            assemble.use(self._question if self._question not in inputs else None)
            # A memory system with no users files its records under a session, which this links to the person.
            if sessions := [name for recall in self._recalls if (name := recall.context.attributes.get("session"))]:
                assemble.attributes["session"] = sessions[-1]
            assembled = assemble.output("prompt", prompt)
        self._generate = memtrace.operation(
            "generate",
            name="openai.chat",
            inputs=[assembled],
            scope=self._scope,
            attributes=chat.Call(request).attributes(),
        )

    def _entries(self, ids: Sequence[str], asking: int) -> list[Entry]:
        known = self._conversation.handles
        entries = [
            Entry(name, _line(said), known[name] if name in known else self._message(name, said, place < asking))
            for place, (name, said) in enumerate(zip(ids, self._history, strict=True))
        ]
        self._conversation.handles = {entry.id: entry.handle for entry in entries}
        return entries

    def _message(self, name: str, message: Any, earlier: bool) -> Variable | None:
        text, role = chat.words(message), _role(message)
        if not text or any(recall.pasted_into(text) for recall in self._recalls):
            return None
        if handle := turns.known(text, scope=self._scope, reader="chat", earlier=earlier):
            return handle
        # An app that keeps its history sends this message again after a restart, and it must be the same variable.
        lasting = None if self._alone and self._recalls else chat.lasting_id("message", self._scope, name)
        handle = memtrace.variable(
            "message", text, scope=self._scope, speaker=chat.speaker(message), attributes={"role": role}, id=lasting
        )
        turns.heard(handle, reader="chat")
        return handle

    def _templates(self, instructions: Sequence[Any]) -> list[Variable]:
        """System messages, but not those that hold recalled memories, which would then seem to have a second source."""
        texts = [chat.words(message) for message in instructions]
        fixed = [text for text in texts if text and not any(recall.shows_in(text) for recall in self._recalls)]
        return [chat.template("openai.system", text, "system message", scope=self._scope) for text in fixed]

    def _remembered(self, entries: Sequence[Entry]) -> list[Variable | None]:
        """The window, once there is a history to keep. A single message stands for itself."""
        conversation = self._conversation
        if conversation.window is None:
            if len(entries) < 2:
                return [entry.handle for entry in entries]
            conversation.window = conversations.open_window([entry.id for entry in entries], self._scope)
        return [conversation.window.advance(entries, name="openai.history")]

    def _question_in(self, asked: str, said: Variable | None) -> Variable | None:
        queries = [recall.query for recall in self._recalls if recall.query and recall.asks(asked)]
        if queries and (said is None or queries[-1].text == said.text):
            return queries[-1]
        # Not the message itself: the same words asked on another day are one message, and two questions.
        return memtrace.variable("query", asked, scope=self._scope) if asked else None

    def finish(self, reply: Reply) -> None:
        """Record the reply, or why there was none."""
        generate = self._generate
        generate.attributes.update(reply.attributes())
        if reply.error is None and not reply.complete:
            generate.skip("the app did not read the reply to its end, or read it as raw bytes")
        if reply.error is not None or not reply.words:
            generate.finish(reply.error)
            return
        if reply.tool_calls or not self._answers:
            written = generate.output("other", reply.words, speaker="assistant")
        else:
            attributes = {"question": self._question.id} if self._question else None
            written = generate.output("answer", reply.words, key=reply.id, speaker="assistant", attributes=attributes)
            for recall in self._recalls:
                recall.answered = True
        generate.finish()
        turns.heard(written, reader="model")

        conversation = self._conversation
        conversation.history = [*self._history, {"role": "assistant", "content": reply.words}]
        conversation.handles[conversations.entry_ids(map(_line, conversation.history))[-1]] = written
        conversation.reply_id = reply.id


def _role(message: Any) -> str:
    return str(chat.field(message, "role"))


def _line(message: Any) -> str:
    return chat.line(chat.speaker(message), chat.words(message))
