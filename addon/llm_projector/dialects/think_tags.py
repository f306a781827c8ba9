"""Reasoning that a model writes inline, in a <think> tag that opens its reply."""

from collections.abc import Callable
from functools import partial

from llm_projector.model.answer import Answer

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    def __init__(self, answer: Answer, *, enabled: bool) -> None:
        self._answer = answer
        self._state = "start"
        self._held = ""
        self.say: Callable[[str], None] = self._say_or_hold
        if not enabled:
            self.release()

    def release(self) -> None:
        """No tag is to come: what looked like the start of one was not."""
        self._answer.say("reasoning" if self._state == "thinking" else "text", self._held)
        self._held, self._state, self.say = "", "text", partial(self._answer.say, "text")

    def _say_or_hold(self, text: str) -> None:
        self._held += text
        if self._state == "start":
            self._look_for_opening()
        if self._state == "thinking":
            self._look_for_closing()
        if self._state == "after":
            self._held = self._held.lstrip()
            if self._held:
                self.release()

    def _look_for_opening(self) -> None:
        visible = self._held.lstrip()
        if visible.startswith(OPEN):
            self._held, self._state = visible.removeprefix(OPEN), "thinking"
            self._answer.notes.repaired("think_tags")
            self._answer.seal({"field": OPEN}, close=False)
        elif not OPEN.startswith(visible) or len(self._held) > 64:
            self.release()

    def _look_for_closing(self) -> None:
        thought, closed, self._held = self._held.partition(CLOSE)
        if closed:
            self._state = "after"
        elif (start := thought.rfind("<", -len(CLOSE))) >= 0 and CLOSE.startswith(thought[start:]):
            thought, self._held = thought[:start], thought[start:]
        self._answer.say("reasoning", thought)
