"""What a diagnosis may use a language model for."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from memtrace_plugin.errors import InputError

if TYPE_CHECKING:
    from memtrace_plugin.attribution.diagnosis import Method
    from memtrace_plugin.attribution.model.client import ModelClient

MOST_SAMPLES = 25
LEAST_BUDGET = 2_000
TOKENS_PER_CASE = 8_000
SEARCH_BUDGET = 60_000


@dataclass(frozen=True)
class ModelOptions:
    method: Method = "follow"
    probe: Literal["model", "local"] = "model"
    """`local` keeps the model, if one is set, for what `method` and `replay` ask of it."""
    replay: bool = False
    samples: int = 3
    """How often a replay runs the corrected calls, and the control."""
    budget: int | None = None
    """Tokens that one case may take, replays aside. The default depends on the method."""
    system: str = ""
    """A description of the memory system, for exploring or searching."""

    def __post_init__(self) -> None:
        if self.method not in ("follow", "explore", "search"):
            raise InputError(f"There is no method {self.method!r}: use follow, explore or search.")
        if self.probe not in ("model", "local"):
            raise InputError(f"There is no probe {self.probe!r}: use model or local.")
        if not 1 <= self.samples <= MOST_SAMPLES:
            raise InputError(f"Give --samples between 1 and {MOST_SAMPLES}.")
        if self.budget is not None and self.budget < LEAST_BUDGET:
            raise InputError(f"Give a --budget of at least {LEAST_BUDGET:,} tokens: one step takes about that.")

    @property
    def tokens(self) -> int:
        return self.budget or (TOKENS_PER_CASE if self.method == "follow" else SEARCH_BUDGET)

    @property
    def model_reads(self) -> bool:
        """Whether a model, if one is set, reads the shortlist."""
        return self.probe == "model" and self.method == "follow"

    def client(self, cache_folder: Path | None) -> ModelClient | None:
        """The client that these options call for, or None if the diagnosis is wholly local."""
        from memtrace_plugin.attribution.model.client import ModelClient

        needs = "--replay" if self.replay else f"--method {self.method}" if self.method != "follow" else None
        if needs is None and self.probe == "local":
            return None
        client = ModelClient.from_settings(cache_folder)
        if client is None and needs:
            raise InputError(f"{needs} needs a model: set MEMTRACE_MODEL, with MEMTRACE_API_KEY or MEMTRACE_BASE_URL.")
        return client
