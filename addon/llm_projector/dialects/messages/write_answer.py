from collections.abc import Callable

from llm_projector.dialects.base import Writer
from llm_projector.dialects.messages.folding import block_delta, block_start, block_stop, opening_frames
from llm_projector.model import envelope
from llm_projector.model.answer import Answer, Prose, Search, Usage
from llm_projector.model.conversation import Call, Citation, Conversation
from llm_projector.wire.jsonio import Json

STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "filter": "refusal"}


def message_start(message_id: str, model: str, usage: Usage | None = None) -> Json:
    message = {"id": message_id, "type": "message", "role": "assistant", "model": model, "content": []}
    unfinished = {"stop_reason": None, "stop_sequence": None, "usage": write_usage(usage)}
    return {"type": "message_start", "message": message | unfinished}


def write_usage(usage: Usage | None) -> Json:
    usage = usage or Usage()
    return {
        "input_tokens": max(usage.input - usage.cached - usage.cache_written, 0),
        "cache_creation_input_tokens": usage.cache_written,
        "cache_read_input_tokens": usage.cached,
        "output_tokens": usage.output,
    } | ({"output_tokens_details": {"thinking_tokens": usage.reasoning}} if usage.reasoning else {})


class MessagesWriter(Writer):
    takes_malformed_arguments = False

    def __init__(self, asked: Conversation, answer: Answer, emit: Callable[[Json], None]) -> None:
        super().__init__(asked, answer, emit)
        self._index = -1
        self._started = self._block_is_open = self._refused = False
        self._bare_seals: list[Prose] = []

    def delta(self, part: Prose, text: str) -> None:
        kind = "thinking" if part.kind == "reasoning" else "text"
        if not self._block_is_open:
            self._block_is_open = True
            empty = {"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {})
            self.emit(block_start(self._next_index(), empty))
        self.emit(block_delta(self._index, f"{kind}_delta", kind, text))

    def close(self, part: Prose) -> None:
        self._refused |= part.kind == "refusal"
        if not self._block_is_open:
            self._bare_seals.append(part)
            return
        self._block_is_open = False
        if part.kind == "reasoning":
            self.emit(block_delta(self._index, "signature_delta", "signature", _signature(part)))
        for citation in part.citations:
            self.emit(block_delta(self._index, "citations_delta", "citation", self._citation(citation, part.text)))
        self.emit(block_stop(self._index))

    def call(self, call: Call) -> None:
        self._whole_block({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})

    def search(self, search: Search) -> None:
        use_id = f"srvtoolu_{self.token}_{self._index + 1}"
        results = [
            {"type": "web_search_result", "url": source.url, "title": source.title, "encrypted_content": ""}
            for source in search.sources
        ]
        self._whole_block(
            {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": {"query": search.query}}
        )
        self._whole_block({"type": "web_search_tool_result", "tool_use_id": use_id, "content": results})

    def finish(self) -> None:
        answer = self.answer
        if answer.made_calls:  # Claude Code shows an answer's last block, so text is never followed by a bare seal
            self._write_bare_seals()
        self._start_message()
        reason = "refusal" if self._refused and answer.reason == "stop" else STOP_REASONS[answer.reason or "stop"]
        stop = {
            "stop_reason": "stop_sequence" if answer.stop_sequence else reason,
            "stop_sequence": answer.stop_sequence,
        }
        self.emit({"type": "message_delta", "delta": stop, "usage": write_usage(answer.usage)})
        self.emit({"type": "message_stop"})

    def _start_message(self) -> None:
        if not self._started:
            self._started = True
            self.emit(message_start(f"msg_{self.token}", self.answer.model))

    def _next_index(self) -> int:
        self._start_message()
        self._write_bare_seals()
        self._index += 1
        return self._index

    def _write_bare_seals(self) -> None:
        waiting, self._bare_seals = self._bare_seals, []
        for part in waiting:
            self._whole_block({"type": "thinking", "thinking": "", "signature": _signature(part)})

    def _whole_block(self, block: Json) -> None:
        index = self._next_index()
        for frame in (*opening_frames(index, block), block_stop(index)):
            self.emit(frame)

    def _citation(self, citation: Citation, text: str) -> Json:
        return {
            "type": "web_search_result_location",
            "url": citation.url,
            "title": citation.title,
            "cited_text": citation.quote or text[citation.start : citation.end][:150],
            "encrypted_index": f"cite_{self.token}",
        }


def _signature(part: Prose) -> str:
    return envelope.wrap_reasoning([part.as_reasoning()], with_text=False)
