"""One `add`: the extraction, and what became of each fact."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from logging import LogRecord
from typing import TYPE_CHECKING, Any

from memtrace_adapters import chat, turns
from memtrace_adapters.calls import Hook
from memtrace_adapters.mem0 import edits, providers, records
from memtrace_adapters.mem0.providers import watching
from memtrace_plugin.recording import patching
from memtrace_plugin.store.values import clean_text

if TYPE_CHECKING:
    from memtrace_plugin.graph.kinds import OperationKind
    from memtrace_plugin.recording.handles import Operation, Variable


def add(memory: Any, messages: Any, **options: Any) -> Hook:
    """Follow one `add` from its messages to the store."""
    write = _Write(memory, messages, options)
    token = edits.current_write.set(write)
    try:
        with patching.logged("mem0") as logged, watching(memory, generate_response=write.called, search=write.searched):
            result = yield
    except BaseException as error:
        write.abort(error)
        raise
    finally:
        edits.current_write.reset(token)
    write.settle(result["results"], logged)


class _Write:
    def __init__(self, memory: Any, messages: Any, options: Mapping[str, Any]) -> None:
        self._ids = records.named_ids(options)
        self._said = turns.messages(messages, scope=records.scope_of(self._ids))
        self._expires = options.get("expiration_date")
        self._procedural = bool(options.get("memory_type") and options.get("agent_id"))
        self._facts: list[Variable] = []
        self._nearest: Sequence[Any] = ()
        self._reported: BaseException | None = None
        self._extraction: Operation | None = None
        if self._procedural:
            self._extraction = self._operation("summarize", "mem0.procedural_memory", self._said)
        elif options.get("infer", True):
            instructions = _instructions(memory, options.get("prompt"))
            self._extraction = self._operation("extract", "mem0.extract", [*self._said, instructions])

    def _operation(self, kind: OperationKind, name: str, inputs: Sequence[Variable]) -> Operation:
        return records.operation(kind, name, self._ids, inputs)

    def searched(self, *_: Any, **__: Any) -> Hook:
        """Keep the memories that the extractor is shown. Later searches are of the entity store."""
        if self._extraction and not self._extraction.ended:
            self._nearest = yield
            self._extraction.attributes["shown"] = [str(row.id) for row in self._nearest]

    def called(self, llm: Any, messages: Sequence[Mapping[str, Any]], **options: Any) -> Hook:
        """Record the extraction, which is over as soon as the model has replied."""
        extraction = self._extraction
        if extraction is None or not (self._procedural or options.get("response_format")):
            return  # The description of an image, which comes first.
        if not self._procedural:
            extraction.use(chat.template("mem0.extraction_prompt", messages[0]["content"]))
        with chat.claimed() as call:
            try:
                reply = yield
            finally:
                model = providers.model_name(llm)
                request = {"model": model, "messages": list(messages), **options}
                extraction.attributes.update({"model": model, "request": request, **call.attributes()})
        extraction.attributes["reply"] = reply
        try:
            texts = [reply] if self._procedural else _facts_in(reply)
        except ValueError as error:
            extraction.fail(f"Mem0 stored nothing and reported success: {error}")
        else:
            self._facts = [extraction.output("fact", text) for text in dict.fromkeys(texts)]
        extraction.finish()

    def sources(self, event: str, key: str | None, text: str) -> list[Variable]:
        """What a memory that is stored without inference was made of."""
        return self._facts or [said for said in self._said if said.text == text][:1] or self._said

    def report(self, error: BaseException) -> None:
        self._reported = error

    def settle(self, results: Sequence[Mapping[str, Any]], logged: Sequence[LogRecord]) -> None:
        """Record the fate of each fact. Mem0 returns those that it stored, and at most logs the others."""
        if self._extraction:
            self._extraction.finish()
        if self._procedural or not self._facts:
            return
        # A variable holds its text with secrets redacted.
        stored = {clean_text(item["memory"]): item["id"] for item in results}
        known = {clean_text(row.payload.get("data", "")): row.id for row in self._nearest}
        attributes = {"system": records.SYSTEM} | ({"expires": self._expires} if self._expires else {})
        for fact in self._facts:
            with self._operation("add", "mem0.add", [fact]) as addition:
                if fact.text in stored:
                    addition.output("memory", fact.text, key=stored[fact.text], attributes=attributes)
                elif fact.text in known:
                    addition.read(known[fact.text], fact.text)
                    addition.attributes["duplicate"] = True
                else:
                    reasons = dict.fromkeys(m for record in logged if (m := record.getMessage()).startswith("Failed"))
                    addition.fail("; ".join(reasons) or "Mem0 did not store this fact, and logged no reason.")

    def abort(self, error: BaseException) -> None:
        """Put the error on the stage that it stopped."""
        if self._extraction and not self._extraction.ended:
            self._extraction.finish(error)
        elif error is not self._reported:
            self._operation("add", "mem0.add", self._facts or self._said).finish(error)


def _instructions(memory: Any, override: str | None) -> Variable:
    if override:
        return chat.template("mem0.custom_instructions", override, setting="Memory.add(prompt=)")
    text = memory.custom_instructions or ""
    return chat.template("mem0.custom_instructions", text, setting="MemoryConfig(custom_instructions=)")


def _facts_in(reply: Any) -> list[str]:
    """The facts that Mem0 reads from a reply. A ValueError says why it reads none from one that is not empty JSON."""
    from mem0.memory.utils import extract_json, remove_code_blocks

    text = remove_code_blocks(reply)
    if not text:
        raise ValueError("the model's reply was empty.")
    try:
        try:
            parsed = json.loads(text, strict=False)
        except json.JSONDecodeError:
            parsed = json.loads(extract_json(text), strict=False)
    except json.JSONDecodeError as error:
        raise ValueError(f"the model's reply is not valid JSON ({error}).") from None
    if not isinstance(parsed, dict) or ("memory" not in parsed and any(parsed.values())):
        raise ValueError('the model\'s reply has no "memory" list.')
    listed = parsed.get("memory") or []
    texts = [str(item["text"]) for item in listed if isinstance(item, dict) and item.get("text")]
    if listed and not texts:
        raise ValueError('no item in the model\'s reply has a "text".')
    return texts
