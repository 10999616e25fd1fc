"""A recorded trace, or one experiment of it, as the texts that a test compares."""

from dataclasses import dataclass

from memtrace_plugin.attribution.checks.api import occurrences
from memtrace_plugin.attribution.diagnosis import Case
from memtrace_plugin.attribution.follow import Diagnoser
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store.trace import Trace


@dataclass
class View:
    trace: Trace
    experiment: str | None = None
    returned: object = None

    @property
    def selection(self):
        return Selection(experiment=self.experiment)

    def steps(self, name):
        return [step for step in self.trace.find_steps(self.selection) if step.name == name]

    def only(self, name):
        (step,) = self.steps(name)
        return step

    def read(self, step, *kinds):
        return [node.text for node in self.trace.inputs(step) if node.kind in kinds or not kinds]

    def wrote(self, step):
        return [node.text for node in self.trace.outputs(step)]

    def texts(self, kind):
        return [node.text for node in self.trace.find_nodes(self.selection, [kind])]

    def live(self):
        written = [node for node in self.trace.find_nodes(self.selection, ["memory"]) if node.producer]
        return [node.text for node in written if not self.trace.ended_by(node)]

    def errors(self):
        found = occurrences(self.trace, self.selection)
        return sorted({finding.rule for finding in found if finding.severity == "error"})

    def diagnosis(self, expected):
        with Diagnoser(self.trace) as diagnoser:
            return diagnoser.diagnose(Case(answer=self.trace.answer("last", self.selection).id, expected=expected))

    def blamed(self, expected):
        found = self.diagnosis(expected)
        return found.error_type, found.operation and self.trace.step(found.operation).name
