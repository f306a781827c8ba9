import re

from llm_projector.dialects.base import Stream
from llm_projector.dialects.messages.folding import block_delta, block_start, block_stop
from llm_projector.dialects.messages.write_answer import message_start
from llm_projector.model import ids
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import OVERFLOW, Failure
from llm_projector.wire.jsonio import Json

PINGS_HOLD_SECONDS = 450  # Claude Code gives up after about 600 s of nothing but pings

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    529: "overloaded_error",
}
_OVERFLOW_COUNTS = (
    r"maximum (?:context|prompt) length is (?P<most>\d+)\D{1,70}(?P<sent>\d+)",
    r"\((?P<sent>\d+)(?: tokens)?\) exceeds \D{1,60}(?P<most>\d+)",  # Gemini and llama.cpp
)
_EMPTY_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
}


def error_body(failure: Failure) -> Json:
    kind = _ERROR_TYPES.get(failure.status, "api_error" if failure.status >= 500 else "invalid_request_error")
    message = _as_prompt_too_long(failure.message) if failure.code == OVERFLOW else failure.message
    return {"type": "error", "error": {"type": kind, "message": message}}


def _as_prompt_too_long(message: str) -> str:
    """Claude Code compacts on this wording, and reads the two counts to see by how much."""
    if message.startswith("prompt is too long"):
        return message
    for wording in _OVERFLOW_COUNTS:
        if counts := re.search(wording, message):
            return f"prompt is too long: {counts['sent']} tokens > {counts['most']} maximum. {message}"
    return f"prompt is too long: {message}"


class MessagesStream(Stream):
    names_events = needs_event_names = True

    def __init__(self, asked: Conversation) -> None:
        super().__init__(asked)
        self._started = False
        self._open: tuple[int, str] | None = None
        self._blocks = 0
        self._filler: int | None = None  # an empty text block, opened only to have somewhere to send empty deltas
        self._shift = 0
        self._unsent_usage: Json = {}

    def is_preamble(self, frame: Json) -> bool:
        return frame.get("type") == "ping" or (
            frame.get("type") == "message_start" and not frame["message"].get("content")
        )

    def admit(self, frame: Json) -> list[Json] | None:
        kind = frame.get("type")
        if kind == "message_start":
            if self._started:
                self._unsent_usage = frame["message"].get("usage") or {}
                return []
            self._started = True
        before = self._close_filler() if self._filler is not None and kind != "ping" else []
        admitted = frame | {"index": frame["index"] + self._shift} if self._shift and "index" in frame else frame
        if kind == "content_block_start":
            self._open, self._blocks = (admitted["index"], frame["content_block"].get("type")), self._blocks + 1
        elif kind == "content_block_stop":
            self._open = None
        elif kind == "message_delta" and self._unsent_usage:
            admitted = frame | {"usage": self._unsent_usage | frame["usage"]}
        return [*before, admitted] if before or admitted is not frame else None

    def keepalive(self, seconds_without_content: float) -> list[Json]:
        frames = [] if self._started else [message_start(f"msg_{ids.token()}", self.asked.model)]
        self._started = True
        if seconds_without_content >= PINGS_HOLD_SECONDS:
            if self._open is None:
                self._filler = self._blocks
                self._open, self._blocks, self._shift = (self._filler, "text"), self._blocks + 1, self._shift + 1
                frames.append(block_start(self._filler, {"type": "text", "text": ""}))
            index, kind = self._open
            if kind in _EMPTY_DELTAS:
                return [*frames, block_delta(index, *_EMPTY_DELTAS[kind], "")]
        return [*frames, {"type": "ping"}]

    def failure(self, failure: Failure) -> list[Json]:
        return [error_body(failure)]

    def _close_filler(self) -> list[Json]:
        filler, self._filler, self._open = self._filler, None, None
        return [] if filler is None else [block_stop(filler)]
