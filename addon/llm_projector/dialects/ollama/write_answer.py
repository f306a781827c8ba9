import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from llm_projector.dialects.base import Stream, Writer
from llm_projector.dialects.ollama.write_request import write_call
from llm_projector.model.answer import Answer, Prose
from llm_projector.model.conversation import Call, Conversation
from llm_projector.model.failure import Failure
from llm_projector.wire.jsonio import Json


def error_body(failure: Failure) -> Json:
    return {"error": failure.message}


def _line(asked: Conversation, model: str, text: str = "", **more: object) -> Json:
    head = {"model": model, "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    if asked.endpoint.variant == "generate":
        return head | {"response": text, **more, "done": False}
    return head | {"message": {"role": "assistant", "content": text, **more}, "done": False}


class OllamaWriter(Writer):
    takes_malformed_arguments = False

    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        super().__init__(asked, answer, emit)
        self._started = time.monotonic_ns()
        self._calls = 0

    def delta(self, part: Prose, text: str) -> None:
        if part.kind == "reasoning":
            self.emit(_line(self.asked, self.answer.model, thinking=text))
        else:
            self.emit(_line(self.asked, self.answer.model, text))

    def close(self, part: Prose) -> None:
        if part.citations:
            self.answer.notes.lost("citations")

    def call(self, call: Call) -> None:
        written = write_call(call)
        written["function"]["index"] = self._calls
        self._calls += 1
        self.emit(_line(self.asked, self.answer.model, tool_calls=[written]))

    def finish(self) -> None:
        reason = {"length": "length", "filter": "content_filter"}.get(self.answer.reason or "", "stop")
        took = time.monotonic_ns() - self._started
        last = _line(self.asked, self.answer.model) | {"done": True, "done_reason": reason, "total_duration": took}
        if usage := self.answer.usage:
            last |= {"prompt_eval_count": usage.input, "eval_count": usage.output, "eval_duration": took}
        self.emit(last)


class OllamaStream(Stream):
    framing = "lines"
    takes_comments = False

    def is_preamble(self, frame: Json) -> bool:
        said = frame.get("message") or frame
        return not (frame.get("done") or any(map(said.get, ("content", "response", "thinking", "tool_calls"))))

    def keepalive(self, seconds_without_content: float) -> list[Json]:
        return [_line(self.asked, self.asked.model)]

    def failure(self, failure: Failure) -> list[Json]:
        return [error_body(failure)]


def fold(frames: Iterable[Json]) -> Json:
    texts: defaultdict[str, list[str]] = defaultdict(list)
    calls: list[Json] = []
    last: Json = {}
    for last in frames:
        said = last.get("message") or last
        calls += said.get("tool_calls") or ()
        for field in ("content", "response", "thinking"):
            if text := said.get(field):
                texts[field].append(text)
    joined: Json = {field: "".join(pieces) for field, pieces in texts.items()}
    if "response" in last:
        return last | joined
    message = {"role": "assistant", "content": ""} | joined | ({"tool_calls": calls} if calls else {})
    return last | {"message": (last.get("message") or {}) | message}
