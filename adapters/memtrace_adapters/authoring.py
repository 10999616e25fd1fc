"""What an adapter in another package may import. `docs/writing-an-adapter.md` is the guide."""

from memtrace_adapters.calls import around
from memtrace_adapters.turns import deliver, messages
from memtrace_plugin.recording.patching import carry_context, host, patch

__all__ = ["around", "carry_context", "deliver", "host", "messages", "patch"]
