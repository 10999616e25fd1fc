"""One `add`: the facts that were extracted, what the model decided for them, and what became of each decision."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrace_adapters import chat
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import providers, records

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable

_KINDS: dict[str, OperationKind] = {"ADD": "add", "UPDATE": "update", "DELETE": "delete"}
_THOUGHTS = re.compile(r"<think>.*?</think>", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Decision:
    """An action that the model asked for and Mem0 has yet to take."""

    event: str
    key: str | None
    text: str
    handle: Variable


class Write:
    """Records the stages of one call of `add`."""

    def __init__(self, memory: Any, said: Sequence[Variable], ids: Mapping[str, Any], *, procedural: bool) -> None:
        self._ids = ids
        self._memory = memory
        self._said = said
        self._procedural = procedural
        self._facts: list[Variable] | None = None
        self._nearest: dict[str, Sequence[Any]] = {}
        self._pending: list[Decision] = []
        self._reported: BaseException | None = None

    def searched(self, _store: Any, query: str, *_: Any, **__: Any) -> Hook:
        """Keep the stored memories that Mem0 looks up for a fact, since the second model call is shown them."""
        self._nearest[query] = yield

    def called(self, llm: Any, messages: Sequence[Mapping[str, Any]], *_: Any, **options: Any) -> Hook:
        """Record a model call. Its place in the write tells which of the two it is."""
        if not isinstance(messages[-1].get("content"), str):
            return  # The description of an image, which comes before both.
        first = self._facts is None
        operation = self._extraction(messages[0]["content"]) if first else self._decision(messages[0]["content"])
        request = {"model": providers.model_name(llm), "messages": list(messages), **options}
        with operation, chat.claimed() as call:
            try:
                reply = yield
            except Exception as error:
                self._reported = error
                raise
            finally:
                operation.attributes.update({"model": request["model"], "request": request, **call.attributes()})
            operation.attributes["reply"] = reply
            try:
                self._read_facts(operation, reply) if first else self._read_decisions(operation, reply)
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                operation.fail(f"Mem0 could not read the model's reply, and went on without it: {error!r}")

    def _extraction(self, system_prompt: str) -> Operation:
        self._facts = []
        if self._procedural:
            return records.operation("summarize", "mem0.procedural_memory", self._ids, self._said)
        template = self._template("custom_fact_extraction_prompt", system_prompt)
        return records.operation("extract", "mem0.extract_facts", self._ids, [*self._said, template])

    def _decision(self, prompt: str) -> Operation:
        shown = [
            records.stored(row.id, row.payload.get("data", ""), records.scope_of(self._ids)) for row in self._shown()
        ]
        instructions = re.split(r"\s+(?:Below is the current content of my memory|Current memory is empty)", prompt)[0]
        template = self._template("custom_update_memory_prompt", instructions)
        return records.operation("other", "mem0.decide", self._ids, [*(self._facts or ()), *shown, template])

    def _template(self, setting: str, default: str) -> Variable:
        text = getattr(self._memory.config, setting, None) or default
        return chat.template(f"mem0.{setting.removeprefix('custom_')}", text, setting=f"MemoryConfig({setting}=)")

    def _shown(self) -> list[Any]:
        """The stored memories in the order in which the prompt numbers them."""
        order = dict.fromkeys([*(fact.text for fact in self._facts or ()), *self._nearest])
        return list({row.id: row for fact in order for row in self._nearest.get(fact, ())}.values())

    def _read_facts(self, operation: Operation, reply: str) -> None:
        listed = [reply] if self._procedural else _json(reply)["facts"] or ()
        texts = [item.get("fact") or item.get("text") if isinstance(item, dict) else str(item) for item in listed]
        self._facts = [operation.output("fact", text) for text in texts if text]

    def _read_decisions(self, operation: Operation, reply: str) -> None:
        keys = {str(place): str(row.id) for place, row in enumerate(self._shown())}
        listed = operation.attributes["decisions"] = []
        for entry in _json(reply)["memory"]:
            event, text = str(entry.get("event")), str(entry.get("text") or "")
            key = None if event == "ADD" else keys.get(entry.get("id"))
            listed.append({"event": event, "key": key, "text": text})
            if event in _KINDS:
                # An order to delete must not quote the memory, or the fact would seem to survive in it.
                handle = (
                    operation.output("other", f"DELETE {key}") if event == "DELETE" else operation.output("fact", text)
                )
                self._pending.append(Decision(event, key, text, handle))

    def sources(self, event: str, key: str | None, text: str) -> list[Variable]:
        """What led to an action that Mem0 has just taken, or tried to."""
        for decision in self._pending:
            same_memory = event == "ADD" or decision.key == key
            if decision.event == event and same_memory and (event == "DELETE" or decision.text == text):
                self._pending.remove(decision)
                return [decision.handle]
        if self._facts is not None:
            return list(self._facts)
        return [handle for handle in self._said if handle.text == text] or list(self._said)

    def report(self, error: BaseException) -> None:
        """Note that an operation already holds this error, so that `close` does not record it again."""
        self._reported = error

    def close(self, error: BaseException | None) -> None:
        """Record what was due and did not happen, which Mem0 at most logs."""
        # A wrapper of the model may raise another error from the one that was recorded.
        if error is not None and not (self._reported and self._reported in (error, error.__cause__, error.__context__)):
            with records.operation("add", "mem0.add", self._ids, self._facts or self._said) as operation:
                operation.fail(error)
        for decision in self._pending:
            with records.operation(
                _KINDS[decision.event], f"mem0.{_KINDS[decision.event]}", self._ids, [decision.handle]
            ) as due:
                due.fail(f"Mem0 did not carry out this {decision.event}: {_obstacle(decision)}.")


def _obstacle(decision: Decision) -> str:
    if not decision.text:
        return "the model gave it no text"
    if decision.event != "ADD" and decision.key is None:
        return "the model named a memory that it had not been shown"
    return "a step before the write failed, such as embedding the text"


def _json(reply: str) -> Any:
    """The object in a reply, which Mem0 also finds inside a code block or among other words."""
    text = _THOUGHTS.sub("", reply)
    return json.loads(text[max(text.find("{"), 0) : text.rfind("}") + 1], strict=False)
