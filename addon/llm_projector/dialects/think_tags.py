"""Reasoning that a model writes inline, in a <think> tag that opens its reply."""

from llm_projector.model.answer import Answer

OPEN, CLOSE = "<think>", "</think>"


class ThinkTags:
    def __init__(self, answer: Answer, *, enabled: bool) -> None:
        self._answer = answer
        self._state = "start" if enabled else "text"
        self._held = ""

    def say(self, text: str) -> None:
        if self._state == "text":
            self._answer.say("text", text)
            return
        self._held += text
        if self._state == "start":
            self._look_for_opening()
        if self._state == "thinking":
            self._look_for_closing()
        if self._state == "after":
            self._held = self._held.lstrip()
            if self._held:
                self.release()

    def release(self) -> None:
        """What looked like the start of a tag was not one."""
        self._answer.say("reasoning" if self._state == "thinking" else "text", self._held)
        self._held, self._state = "", "text"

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
