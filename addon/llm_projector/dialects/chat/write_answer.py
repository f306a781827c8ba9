import time
from collections.abc import Callable

from llm_projector.dialects.base import Stream, Writer
from llm_projector.dialects.chat.write_request import write_call
from llm_projector.dialects.openai_errors import error_body
from llm_projector.model.answer import Answer, Prose, Usage
from llm_projector.model.conversation import Call, Conversation
from llm_projector.model.failure import Failure
from llm_projector.wire.jsonio import Json

FINISH_REASONS = {"stop": "stop", "tool_calls": "tool_calls", "length": "length", "filter": "content_filter"}
_FIELDS = {"text": "content", "refusal": "refusal", "reasoning": "reasoning_content"}


class ChatWriter(Writer):
    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        super().__init__(asked, answer, emit)
        self._head: Json = {}
        self._calls = self._text_length = 0
        self._annotations: list[Json] = []

    def delta(self, part: Prose, text: str) -> None:
        self._chunk({_FIELDS[part.kind]: text})

    def close(self, part: Prose) -> None:
        if part.kind != "text":
            return
        offset, self._text_length = self._text_length, self._text_length + len(part.text)
        spans = [
            {
                "url": cited.url,
                "title": cited.title,
                "start_index": offset + cited.start,
                "end_index": offset + (cited.end or len(part.text)),
            }
            for cited in part.citations
        ]
        self._annotations += [{"type": "url_citation", "url_citation": span} for span in spans]

    def call(self, call: Call) -> None:
        self._chunk({"tool_calls": [{"index": self._calls} | write_call(call)]})
        self._calls += 1

    def finish(self) -> None:
        if self._annotations:  # in one chunk, because the SDKs cannot join lists whose entries have no index
            self._chunk({"annotations": self._annotations})
        self._chunk({}, FINISH_REASONS[self.answer.reason or "stop"])
        options = self.asked.source.get("stream_options")
        wanted = not self.asked.stream or (isinstance(options, dict) and options.get("include_usage"))
        if wanted and self.answer.usage:
            self.emit(self._head | {"choices": [], "usage": _usage(self.answer.usage)})

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> None:
        if not self._head:
            self._head = {
                "id": f"chatcmpl-{self.token}",
                "object": "chat.completion.chunk",
                "created": int(time.time()),
                "model": self.answer.model,
            }
            self._chunk({"role": "assistant", "content": ""})
        self.emit(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})


def _usage(usage: Usage) -> Json:
    written = {"cache_write_tokens": usage.cache_written} if usage.cache_written else {}
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached} | written,
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


class ChatStream(Stream):
    done_marker = "always"

    def is_preamble(self, frame: Json) -> bool:
        return not any(
            choice.get("finish_reason")
            or any(said for key, said in (choice.get("delta") or {}).items() if key != "role")
            for choice in frame.get("choices") or ()
        )

    def keepalive(self, seconds_without_content: float) -> bytes:
        return b": keep-alive\n\n"

    def failure(self, failure: Failure) -> list[Json]:
        return [error_body(failure)]
