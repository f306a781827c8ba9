"""What outlives one exchange. All of it is bounded, and none of it is written to disk."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from llm_projector import limits
from llm_projector.cache import Cache
from llm_projector.exchange.report import Report
from llm_projector.exchange.store import ResponseStore
from llm_projector.repairs.memory import ReasoningMemory
from llm_projector.routing.router import Router


@dataclass(slots=True)
class Shared:
    router: Router
    on_report: Callable[[Report], None] = lambda _report: None
    trace: bool = False
    environment: Mapping[str, str] = field(default_factory=lambda: dict(os.environ))
    memory: ReasoningMemory = field(default_factory=ReasoningMemory)
    store: ResponseStore = field(default_factory=ResponseStore)
    resting_until: Cache[str, float] = field(default_factory=lambda: Cache(limits.SMALL_CACHE_ENTRIES))
    key_in_use: dict[str, int] = field(default_factory=dict)  # by provider: which of its keys was last good
