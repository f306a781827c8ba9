"""What to try next: another key, the same provider with less, or the route's next provider."""

import re
from dataclasses import replace

from llm_projector.exchange import credentials
from llm_projector.exchange.shared import Shared
from llm_projector.exchange.upstream import Concessions, Prepared
from llm_projector.model.failure import Failure
from llm_projector.routing.router import Target

_REFUSED_REASONING = re.compile(
    r"encrypted.content|invalid .?signature.? in .?thinking|corrupted thought signature"
    r"|blocks in the latest assistant message cannot be modified",
    re.I,
)
_REFUSED_THINKING = re.compile(
    r"does not support thinking|reasoning is mandatory|(unsupported|unknown|unrecognized)\W.{0,60}reasoning.effort",
    re.I,
)


class Fallback:
    def __init__(self, targets: tuple[Target, ...], shared: Shared, now: float) -> None:
        self._shared = shared
        self._has_alternatives = len(targets) > 1
        self.concessions = Concessions()
        self._waiting = list(targets)
        if self._has_alternatives:  # a resting provider is still the last resort
            self._waiting.sort(key=lambda target: (shared.resting_until.get(str(target)) or 0) > now)
        self._next_target()

    @property
    def key(self) -> str | None:
        return (
            self.keys[self._shared.key_in_use.get(self.target.provider.name, 0) % len(self.keys)] if self.keys else None
        )

    def moves_on(self, failure: Failure, prepared: Prepared | None, key: str | None, now: float) -> bool:
        """`prepared` is None if the request could not even be made."""
        if failure.status == 429 and key in self.keys and self._untried_keys:
            self._untried_keys -= 1
            self._shared.key_in_use[self.target.provider.name] = self.keys.index(key) + 1
            return True
        if failure.status == 400 and prepared and prepared.recipient.mending and self._concedes(failure, prepared):
            return True
        if not (failure.is_transient or failure.code == "missing_api_key"):
            return False
        if failure.retry_after and self._has_alternatives:
            self._shared.resting_until.put(str(self.target), now + failure.retry_after)
        if not self._waiting:
            return False
        self._next_target()
        return True

    def _concedes(self, failure: Failure, prepared: Prepared) -> bool:
        said, before = f"{failure.code} {failure.message}", self.concessions
        claude_code_recovers_itself = prepared.recipient.same_dialect and self.target.dialect == "messages"
        if _REFUSED_REASONING.search(said) and not claude_code_recovers_itself:
            self.concessions = replace(before, reasoning=True)
        elif _REFUSED_THINKING.search(said) and prepared.conversation.thinking:
            self.concessions = replace(before, thinking=True)
        return self.concessions != before

    def _next_target(self) -> None:
        self.target = self._waiting.pop(0)
        self.keys = credentials.keys_of(self.target.provider, self._shared.environment) if self.target.route else []
        self._untried_keys = max(len(self.keys) - 1, 0)
        self.concessions = Concessions()
