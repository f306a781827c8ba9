import math

from llm_projector.dialects.base import Stream
from llm_projector.dialects.responses import events
from llm_projector.dialects.responses.events import TERMINALS, event
from llm_projector.model import ids
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import OVERFLOW, Failure
from llm_projector.wire.jsonio import Json

_OPENINGS = ("response.created", "response.queued", "response.in_progress", "keepalive")
_CODES_THAT_CLIENTS_ACT_ON = (OVERFLOW, "insufficient_quota", "usage_not_included")


class ResponsesStream(Stream):
    """Keeps one response id and rising sequence numbers, whoever made each event."""

    names_events = True
    done_marker = "if_rewritten"

    def __init__(self, asked: Conversation) -> None:
        super().__init__(asked)
        self._response: Json = {}
        self._closed: dict[int, Json] = {}
        self._next = 0
        self._renumbering = False

    def is_preamble(self, frame: Json) -> bool:
        return frame.get("type") in _OPENINGS

    def admit(self, frame: Json) -> list[Json] | None:
        kind, before = frame.get("type"), []
        if kind == "response.created":
            if self._response:
                return []
            self._response = frame["response"]
        elif not self._response and str(kind).startswith("response."):
            before = self._open(frame.get("response"))
        admitted = frame
        if (response := frame.get("response")) and response.get("id") != self._response.get("id"):
            admitted = frame | {"response": response | {"id": self._response.get("id")}}
        if kind == "response.output_item.done":
            self._closed[frame.get("output_index") or 0] = frame["item"]
        elif kind in TERMINALS:
            self.final = admitted["response"]
        admitted = self._numbered(admitted)
        return [*before, admitted] if before or admitted is not frame else None

    def keepalive(self, seconds_without_content: float) -> list[Json]:
        before = [] if self._response else self._open(None)
        return [*before, self._numbered(event("in_progress", response=events.unfinished(self._response)))]

    def failure(self, failure: Failure) -> list[Json]:
        before = [] if self._response else self._open(None)
        closed = [self._closed[index] for index in sorted(self._closed)]
        response = self._response | {"status": "failed", "output": closed, "error": _error(failure)}
        return [*before, self._numbered(event("failed", response=response))]

    def _open(self, known: Json | None) -> list[Json]:
        self._response = events.unfinished(
            known or events.new_response(f"resp_{ids.token()}", self.asked.model, self.asked)
        )
        return [self._numbered(event("created", response=self._response))]

    def _numbered(self, frame: Json) -> Json:
        """An event of ours is numbered in place; the provider's are copied, because their bytes no longer hold."""
        given = frame.get("sequence_number", self._next)
        if given is None:
            frame["sequence_number"], self._renumbering = self._next, True
        elif self._renumbering or not isinstance(given, int):
            frame, self._renumbering = frame | {"sequence_number": self._next}, True
        else:
            self._next = given
        self._next += 1
        return frame


def _error(failure: Failure) -> Json:
    """Codex retries server_error, waits as a rate limit's message says, and shows invalid_prompt and stops."""
    if failure.code in _CODES_THAT_CLIENTS_ACT_ON:
        return {"code": failure.code, "message": failure.message}
    code = (
        "rate_limit_exceeded" if failure.status == 429 else "server_error" if failure.is_transient else "invalid_prompt"
    )
    delay = "" if failure.retry_after is None else f" Please try again in {math.ceil(failure.retry_after)}s."
    return {"code": code, "message": failure.message + delay}
