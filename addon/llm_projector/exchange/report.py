"""What happened in one exchange, for the log and for mitmweb. It holds no key, prompt or answer."""

import logging
import traceback
from dataclasses import asdict, dataclass, field
from pathlib import Path

from llm_projector.model.answer import Usage
from llm_projector.model.failure import Failure
from llm_projector.wire.jsonio import Json

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Report:
    client: str  # dialect
    model: str = ""
    mode: str = ""
    route: str | None = None  # the glob that matched
    target: str = ""
    provider_dialect: str = ""
    provider_mode: str = ""
    outcome: str = ""  # a finish reason, "cancelled" or "failed"
    error: str = ""
    usage: Usage | None = None
    seconds: float = 0
    attempts: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)
    trace: str = ""

    def as_data(self) -> Json:
        return asdict(self)

    @property
    def legs(self) -> str:
        return f"{self.client}>{self.provider_dialect or '?'} {self.mode or '?'}>{self.provider_mode or '?'}"

    def __str__(self) -> str:
        route = f"route={self.route}" if self.route else "direct"
        words = [f"{self.model or '?'} -> {self.target or '?'}", route, self.legs, self.outcome]
        if usage := self.usage:
            words.append(f"tokens={usage.input}+{usage.output} cached={usage.cached}")
        words.append(f"{self.seconds:.2f}s")
        lists = {"repairs": self.repairs, "losses": self.losses, "attempts": self.attempts[:-1] and self.attempts}
        words += [f"{name}={','.join(values)}" for name, values in lists.items() if values]
        return printable(" ".join([*words, self.error]).strip())


def described(failure: Failure) -> str:
    code = f" {failure.code[:60]}" if failure.code else ""
    return f"{failure.status}{code}" + ("" if failure.quoted else f": {failure.message}")


def own_fault(error: Exception) -> Failure:
    """Logs the places in its traceback. Its own text could quote the prompt."""
    frames = reversed(traceback.extract_tb(error.__traceback__)[-4:])
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    logger.error("llm-projector has a bug: %s at %s", type(error).__name__, places)
    return Failure(500, f"llm-projector failed on this exchange ({type(error).__name__}).", "proxy_error")


def printable(text: str) -> str:
    """A client chooses model names and a provider chooses error codes, so neither may start a new log line."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
