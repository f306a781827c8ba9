"""What a request asks, in terms that stay the same across dialects, clients, days and machines."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

from llm_projector.model.conversation import Conversation, Result, Text

# Agents wrap what they add to the user's words, such as the date and the working directory, in tags.
_ADDED_CONTEXT = re.compile(r"^<([\w-]+)[^<>\n]*>.*?</\1>", re.DOTALL | re.MULTILINE)
_BLANK_LINE = re.compile(r"\n\s*\n")


@dataclass(frozen=True, slots=True)
class Cue:
    prompt: str  # the last paragraph that the user wrote
    results: int  # of tools, since then
    context: frozenset[str]  # every paragraph, the system's and the tools' included

    @classmethod
    def of(cls, conversation: Conversation) -> Self:
        prompt, results, context = "", 0, set[str]()
        for message in conversation.messages:
            for part in message.parts:
                if isinstance(part, Result):
                    results += 1
                    context.update(each.text for each in part.parts if isinstance(each, Text))
                elif isinstance(part, Text):
                    context.update(_paragraphs(part.text))
                    if message.role == "user" and (own := _paragraphs(_ADDED_CONTEXT.sub("", part.text))):
                        prompt, results = own[-1], 0
        return cls(prompt, results, frozenset(context))

    @classmethod
    def readings(cls, conversation: Conversation) -> list[Self]:
        """Gemini has no system turns within a history. So there, a user turn that follows another may have been one."""
        if conversation.endpoint.dialect != "gemini":
            return [cls.of(conversation)]
        turns = conversation.messages
        unfolded = [
            replace(turn, role="system") if before.role == turn.role == "user" else turn
            for before, turn in pairwise(turns)
        ]
        return [cls.of(conversation), cls.of(replace(conversation, messages=turns[:1] + unfolded))]

    def fits(self, other: "Cue") -> bool:
        return (self.prompt, self.results) == (other.prompt, other.results)

    def mentions(self, other: "Cue") -> bool:
        return not other.prompt or any(paragraph.endswith(other.prompt) for paragraph in self.context)

    def distance(self, other: "Cue") -> int:
        return len(self.context ^ other.context)

    def __str__(self) -> str:
        shown = self.prompt if len(self.prompt) <= 80 else f"{self.prompt[:77]}..."
        return f'"{shown}"' + (f" after {self.results} tool result{'s' * (self.results > 1)}" if self.results else "")


def _paragraphs(text: str) -> list[str]:
    return [words for paragraph in _BLANK_LINE.split(text) if (words := " ".join(paragraph.split()))]
