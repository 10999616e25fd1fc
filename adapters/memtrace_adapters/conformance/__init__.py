"""One story, played through a real memory system, and the checks that its trace must pass.

The story: write, restart, recall, contradict, fail, and two users at once. `docs/writing-an-adapter.md` is the guide.
"""

from memtrace_adapters.conformance.checks import CHECKS, verify
from memtrace_adapters.conformance.playing import Played, Subject, play
from memtrace_adapters.conformance.story import facts_in

__all__ = ["CHECKS", "Played", "Subject", "facts_in", "play", "verify"]
