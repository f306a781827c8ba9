import math
from collections.abc import Callable

from llm_projector.dialects.base import Stream, Writer
from llm_projector.model import envelope
from llm_projector.model.answer import Answer, Prose, Search, Usage
from llm_projector.model.conversation import Call, Conversation, Reasoning
from llm_projector.model.failure import Failure
from llm_projector.wire.jsonio import Json

_FINISH_REASONS = {"length": "MAX_TOKENS", "filter": "SAFETY"}
_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    504: "DEADLINE_EXCEEDED",
}


def error_body(failure: Failure) -> Json:
    status = _STATUSES.get(failure.status, "UNAVAILABLE" if failure.status > 500 else "INVALID_ARGUMENT")
    error: Json = {"code": failure.status, "message": failure.message, "status": status}
    if failure.retry_after is not None:  # Gemini CLI ignores the Retry-After header
        delay = f"{math.ceil(failure.retry_after)}s"
        error["details"] = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return {"error": error}


def wrapped_for(asked: Conversation, chunk: Json) -> Json:
    return {"response": chunk} if asked.endpoint.variant == "cloud_code" else chunk


class GeminiWriter(Writer):
    """Gemini CLI forgets thought parts but keeps signatures, so reasoning rides on the next call or the last part."""

    takes_malformed_arguments = False

    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        super().__init__(asked, answer, emit)
        self._unsent_reasoning: list[Reasoning] = []
        self._text_bytes = 0
        self._queries: list[str] = []
        self._pages: dict[str, tuple[int, str]] = {}
        self._supports: list[Json] = []

    def delta(self, part: Prose, text: str) -> None:
        self._chunk([{"text": text, "thought": True} if part.kind == "reasoning" else {"text": text}])

    def close(self, part: Prose) -> None:
        if part.kind == "reasoning":
            self._unsent_reasoning.append(part.as_reasoning())
            return
        start, counted = self._text_bytes, 0
        for cited in sorted(part.citations, key=lambda cited: cited.start):
            self.answer.count(len(quoted := part.text[cited.start : cited.end]))
            start, counted = start + _size(part.text[counted : cited.start]), cited.start
            segment = {"startIndex": start, "endIndex": start + _size(quoted), "text": quoted}
            self._supports.append({"segment": segment, "groundingChunkIndices": [self._page(cited.url, cited.title)]})
        self._text_bytes += _size(part.text)

    def call(self, call: Call) -> None:
        written = {"id": call.id, "name": call.name, "args": call.arguments_object}
        self._chunk([{"functionCall": written} | self._signature()])

    def search(self, search: Search) -> None:
        self._queries.append(search.query)
        for source in search.sources:
            self._page(source.url, source.title)

    def finish(self) -> None:
        ending: Json = {"finishReason": _FINISH_REASONS.get(self.answer.reason or "", "STOP")}
        if self._pages:
            ending["groundingMetadata"] = {
                "webSearchQueries": self._queries,
                "groundingChunks": [{"web": {"uri": url, "title": title}} for url, (_, title) in self._pages.items()],
                "groundingSupports": self._supports,
            }
        usage = {"usageMetadata": _usage(self.answer.usage)} if self.answer.usage else {}
        self._chunk([{"text": ""} | self._signature()], ending, usage)

    def _page(self, url: str, title: str) -> int:
        return self._pages.setdefault(url, (len(self._pages), title))[0]

    def _signature(self) -> Json:
        reasoning, self._unsent_reasoning = self._unsent_reasoning, []
        return {"thoughtSignature": envelope.wrap_reasoning(reasoning)} if reasoning else {}

    def _chunk(self, parts: list[Json], ending: Json | None = None, usage: Json | None = None) -> None:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **(ending or {})}
        chunk = {
            "candidates": [candidate],
            **(usage or {}),
            "modelVersion": self.answer.model,
            "responseId": self.token,
        }
        self.emit(wrapped_for(self.asked, chunk))


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def _usage(usage: Usage) -> Json:
    thoughts = min(usage.reasoning, usage.output)
    counts = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": usage.output - thoughts,
        "totalTokenCount": usage.input + usage.output,
    }
    optional = {"cachedContentTokenCount": usage.cached, "thoughtsTokenCount": thoughts}
    return counts | {name: count for name, count in optional.items() if count}


class GeminiStream(Stream):
    takes_comments = False
    bare_errors = True  # Gemini CLI ignores an error in a `data:` line

    def is_preamble(self, frame: Json) -> bool:
        chunk = frame.get("response") or frame
        return "promptFeedback" not in chunk and not any(
            candidate.get("finishReason")
            or any(any(part.values()) for part in (candidate.get("content") or {}).get("parts") or ())
            for candidate in chunk.get("candidates") or ()
        )

    def keepalive(self, seconds_without_content: float) -> bytes:
        return b"\n"

    def failure(self, failure: Failure) -> list[Json]:
        return [error_body(failure)]
