from collections.abc import Callable

from llm_projector.dialects.base import Writer
from llm_projector.dialects.responses import events, items
from llm_projector.dialects.responses.events import PartEvents, event
from llm_projector.dialects.responses.read_request import input_items
from llm_projector.model import envelope
from llm_projector.model.answer import Answer, Prose, Search, Usage
from llm_projector.model.conversation import Call, Conversation
from llm_projector.model.failure import broken_answer
from llm_projector.wire.jsonio import Json

_PART_TYPES = {"text": "output_text", "refusal": "refusal", "reasoning": "summary_text"}
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "filter": "content_filter"}


class ResponsesWriter(Writer):
    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        super().__init__(asked, answer, emit)
        self._response: Json = {}
        self._output: list[Json] = []
        self._item: Json = {}
        self._part: PartEvents | None = None

    def open(self, part: Prose) -> None:
        if part.kind == "reasoning":
            self._item = {"id": self._next_id("rs"), "type": "reasoning", "summary": []}
        else:
            self._item = items.text_message(self._next_id("msg"), "")
        self._begin()
        self.emit(events.item_added(len(self._output), self._item))

    def delta(self, part: Prose, text: str) -> None:
        if self._part is None:
            self._part = PartEvents(len(self._output), self._item["id"], _PART_TYPES[part.kind])
            self.emit(self._part.added())
        self.emit(self._part.delta(text))

    def close(self, part: Prose) -> None:
        content = [_content(part)] if self._part else []
        for frame in self._part.done(content[0]) if self._part else ():
            self.emit(frame)
        if part.kind == "reasoning":
            carried = envelope.wrap_reasoning([part.as_reasoning()])
            item = self._item | {"summary": content, "encrypted_content": carried}
        else:
            cut = self.answer.reason in _INCOMPLETE_REASONS
            item = self._item | {"content": content, "status": "incomplete" if cut else "completed"}
        self._part = None
        self.emit(events.item_done(len(self._output), item))
        self._output.append(item)

    def call(self, call: Call) -> None:
        item = items.write_call(call)
        prefix = items.ID_PREFIXES.get(item["type"], "tsc_")
        kept_id = call.item_id if call.kind == "function" else None
        self._whole_item({"id": kept_id or self._next_id(prefix.rstrip("_")), **item, "status": "completed"})

    def search(self, search: Search) -> None:
        sources = [{"type": "url", "url": source.url} for source in search.sources]
        action = {"type": "search", "query": search.query, "sources": sources}
        self._whole_item(
            {"id": self._next_id("ws"), "type": "web_search_call", "status": "completed", "action": action}
        )

    def finish(self) -> None:
        self._begin()
        reason = _INCOMPLETE_REASONS.get(self.answer.reason or "")
        response = self._response | {
            "status": "incomplete" if reason else "completed",
            "incomplete_details": {"reason": reason} if reason else None,
            "output": self._output,
            "usage": _usage(self.answer.usage) if self.answer.usage else None,
        }
        # Codex treats response.incomplete as an error, which would hide the text that the fallback just gave it.
        self.emit(event("incomplete" if reason and not self.answer.fell_back else "completed", response=response))

    def _next_id(self, prefix: str) -> str:
        return f"{prefix}_{self.token}_{len(self._output)}"

    def _begin(self) -> None:
        if not self._response:
            own_id = self.answer.id if self.answer.dialect == "responses" else None
            self._response = events.new_response(own_id or f"resp_{self.token}", self.answer.model, self.asked)
            self.emit(event("created", response=self._response))
            self.emit(event("in_progress", response=self._response))

    def _whole_item(self, item: Json) -> None:
        self._begin()
        for frame in events.item_events(len(self._output), item):
            self.emit(frame)
        self._output.append(item)


class CompactionWriter(Writer):
    """The model's summary becomes the one item that will stand for the whole history."""

    def finish(self) -> None:
        answer = self.answer
        summary = "\n\n".join(part.text for part in answer.parts if isinstance(part, Prose) and part.kind == "text")
        if answer.reason != "stop" or not summary.strip():
            raise broken_answer("the summary for compaction is missing or was cut short")
        item = {"id": f"cmp_{self.token}", "type": "compaction", "encrypted_content": envelope.wrap_summary(summary)}
        response = events.new_response(f"resp_{self.token}", answer.model, self.asked)
        response |= {"status": "completed", "output": [item], "usage": _usage(answer.usage or Usage())}
        if self.asked.endpoint.variant == "compact":
            kept = [each for each in input_items(self.asked.source) if each.get("role") == "user"]
            response |= {"object": "response.compaction", "output": [*map(_as_item, kept), item]}
        for frame in events.unfold(response):
            self.emit(frame)


def _as_item(message: Json) -> Json:
    said = message.get("content")
    return message | {
        "type": "message",
        "content": [{"type": "input_text", "text": said}] if isinstance(said, str) else said,
    }


def _content(part: Prose) -> Json:
    if part.kind == "reasoning":
        return {"type": "summary_text", "text": part.text}
    if part.kind == "refusal":
        return {"type": "refusal", "refusal": part.text}
    annotations = [
        {
            "type": "url_citation",
            "url": cited.url,
            "title": cited.title,
            "start_index": cited.start,
            "end_index": cited.end or len(part.text),
        }
        for cited in part.citations
    ]
    return {"type": "output_text", "text": part.text, "annotations": annotations, "logprobs": []}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.input + usage.output,
    }
