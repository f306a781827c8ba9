"""Reasoning effort as a word and as a token budget, and the nearest that a model offers."""

from typing import get_args

from llm_projector.model.conversation import Thinking
from llm_projector.model.settings import Effort, Settings

_LADDER: tuple[Effort, ...] = get_args(Effort)
_BUDGETS = dict(zip(_LADDER, (0, 512, 2048, 8192, 24576, 32768, 63999), strict=True))


def read_effort(word: object) -> Thinking | None:
    if not isinstance(word, str):
        return None
    return Thinking(next((effort for effort in _LADDER if effort == word.lower()), None))


def read_budget(tokens: object) -> Thinking:
    if tokens == 0:
        return Thinking("none")
    return Thinking(budget=tokens if isinstance(tokens, int) and tokens > 0 else None)


def nearest_effort(thinking: Thinking, settings: Settings) -> Effort | None:
    """None if the amount is left to the provider, or if the ladder has no word for off."""
    wanted = thinking.effort
    if wanted is None and (budget := thinking.budget):
        wanted = next((effort for effort in _LADDER[2:5] if budget <= _BUDGETS[effort]), "high")
    if wanted is None or wanted == "none":
        return wanted if wanted in settings.efforts else None
    rung = _LADDER.index(wanted)
    offered = [effort for effort in reversed(_LADDER[1:]) if effort in settings.efforts]
    return min(offered, key=lambda effort: abs(_LADDER.index(effort) - rung), default=None)


def nearest_budget(thinking: Thinking, settings: Settings) -> int | None:
    budget = thinking.budget or (_BUDGETS[thinking.effort] if thinking.effort else None)
    if not budget:
        return budget
    budget = max(budget, settings.min_thinking_budget)
    return min(budget, settings.max_thinking_budget or budget)


def will_think(thinking: Thinking | None, settings: Settings) -> bool:
    if settings.thinks == "always":
        return True
    return settings.thinks == "by_default" if thinking is None else not thinking.is_off
