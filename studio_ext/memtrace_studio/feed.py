"""A traced app's runs, messages and spans, sent to Studio as they happen."""

import os
from collections import OrderedDict
from collections.abc import Sequence

from memtrace_plugin.graph.view import Node
from memtrace_plugin.recording.handles import Variable
from memtrace_studio import runs
from memtrace_studio.activity import Activity
from memtrace_studio.client import Run, Studio
from memtrace_studio.spans import Batch

_TIMEOUT = 3
_OPEN_RUNS = 200
_REMEMBERED_MESSAGES = 50_000
_NOT_CHAT = ("system", "document")


class Feed:
    def __init__(self, address: str) -> None:
        self._studio = Studio(address, timeout=_TIMEOUT)
        self._studio.version()
        self._batch = Batch(self._studio)
        self._host_run: str | None = None
        self._open: OrderedDict[str, Run] = OrderedDict()
        self._pushed: OrderedDict[str, None] = OrderedDict()

    def send(self, activities: Sequence[Activity]) -> None:
        for activity in activities:
            # An app that reports to Studio pushes its own messages, and has one run for all that it does.
            self._host_run = runs.host_run(activity) or self._host_run
            self._batch.add(activity, self._host_run or self._chat(activity))
        self._batch.send()

    def close(self) -> None:
        while self._open:
            self._finish_oldest()

    def _chat(self, activity: Activity) -> str:
        run = runs.own_run(activity)
        spoken = _spoken(activity)
        # What is nobody's and says nothing, such as a patch being applied, would only add an empty run.
        if not spoken and activity.operation.scope is None:
            return run.id
        if run.id not in self._open:
            self._studio.register(run, "running", os.getpid())
            self._open[run.id] = run
            if len(self._open) > _OPEN_RUNS:
                self._finish_oldest()
        self._open.move_to_end(run.id)
        for variable in spoken:
            identifier = runs.reply_id(run.id, variable.id)
            if identifier not in self._pushed:
                self._studio.push(run.id, runs.chat_message(run.id, variable, activity.inherited("agent")))
                self._pushed[identifier] = None
                if len(self._pushed) > _REMEMBERED_MESSAGES:
                    self._pushed.popitem(last=False)
        return run.id

    def _finish_oldest(self) -> None:
        self._studio.register(self._open.popitem(last=False)[1], "done")


def _spoken(activity: Activity) -> list[Variable | Node]:
    said = [each for each in (*activity.inputs, *activity.outputs) if each.kind == "message" and each.text]
    # In a chat a query only repeats the user's message. A benchmark's question has no message.
    asked = [] if activity.inherited("turn") else [each for each in activity.inputs if "category" in each.attributes]
    answers = [each for each in activity.outputs if each.kind == "answer"]
    return [*(each for each in said if each.attributes.get("role") not in _NOT_CHAT), *asked, *answers]
