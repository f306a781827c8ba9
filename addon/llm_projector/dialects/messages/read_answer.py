from dataclasses import dataclass, field

from llm_projector.dialects.base import Reader
from llm_projector.dialects.messages.folding import block_stop, opening_frames
from llm_projector.model.answer import Answer, Draft, Finish, Search, Usage
from llm_projector.model.conversation import Call, Citation
from llm_projector.model.failure import Failure, broken_answer, failure_in
from llm_projector.model.settings import Settings
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json, without_nulls

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",  # unfinished, and only a Messages client knows how to resume it
    "refusal": "filter",
}


@dataclass(slots=True)
class _Block:
    opened_as: Json
    draft: Draft | None = None
    pieces: list[str] = field(default_factory=list)  # of a signature, or of a server tool's input
    citations: list[Json] = field(default_factory=list)
    length: int = 0


class MessagesReader(Reader):
    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        super().__init__(answer, settings, translating=translating)
        self._blocks: dict[int, _Block] = {}
        self._usage: Json = {}
        self._query = ""
        self._started = False

    def read(self, frame: Json) -> None:
        match "error" if frame.get("error") else frame.get("type"):
            case "content_block_delta":
                self._delta(frame["index"], frame["delta"])
            case "content_block_start":
                self._start(frame["index"], frame["content_block"])
            case "content_block_stop":
                self._stop(frame["index"])
            case "message_start":
                self._message_start(frame["message"])
            case "message_delta":
                self._count(frame.get("usage"))
                self._finish(frame.get("delta") or {})
            case "message_stop":
                if not self.answer.reason:
                    self._finish_unannounced()
                self.answer.end()
            case kind if kind == "error" or (kind is None and "message" in frame):
                raise failure_in(frame)

    def _message_start(self, message: Json) -> None:
        if self._started and self._blocks:
            raise broken_answer("it starts again in the middle of a block")
        self._started = True
        self.answer.identify(message.get("id"), message.get("model"))
        self._count(message.get("usage"))
        for block in message.get("content") or ():
            for frame in (*opening_frames(-1, block), block_stop(-1)):
                self.read(frame)
        self._finish(message)

    def _start(self, index: int, opened_as: Json) -> None:
        self._stop(index)
        block = self._blocks[index] = _Block(opened_as)
        match opened_as.get("type"):
            case "text":
                self._delta(index, {"type": "text_delta", "text": opened_as.get("text") or ""})
            case "thinking":
                self.answer.close_part()
                self.answer.say("reasoning", opened_as.get("thinking") or "")
            case "redacted_thinking":
                self.answer.close_part()
                self.answer.seal({"data": opened_as["data"]})
            case "tool_use":
                block.draft = self.answer.open_call(Call(opened_as.get("id") or "", opened_as.get("name") or "", ""))
            case "web_search_tool_result" if isinstance(results := opened_as.get("content"), list):
                sources = [Citation(result["url"], result.get("title") or "") for result in results]
                self.answer.searched(Search(self._query, sources))
            case kind if opened_as.get("name") != "web_search":
                self.lost(f"{kind} in the answer")

    def _delta(self, index: int, delta: Json) -> None:
        block = self._blocks.get(index) or self._blocks.setdefault(index, _Block({}))
        match delta.get("type"):
            case "text_delta":
                block.length += len(text := delta["text"])
                self.answer.say("text", text)
            case "thinking_delta":
                self.answer.say("reasoning", delta["thinking"])
            case "input_json_delta" if block.draft:
                self.answer.add_arguments(block.draft, delta["partial_json"])
            case "input_json_delta" if not block.opened_as:
                raise broken_answer("it has arguments for a tool call that never began")
            case "input_json_delta" | "signature_delta":
                block.pieces.append(delta.get("partial_json") or delta.get("signature") or "")
            case "citations_delta":
                block.citations.append(delta["citation"])

    def _stop(self, index: int) -> None:
        if (block := self._blocks.pop(index, None)) is None:
            return
        opened_as, collected = block.opened_as, "".join(block.pieces)
        if block.draft:
            if not block.draft.pieces and (arguments := opened_as.get("input")):
                self.answer.add_arguments(block.draft, jsonio.text(arguments))
            self.answer.close_call(block.draft)
        elif opened_as.get("name") == "web_search":
            self._query = str((jsonio.loads_or_none(collected) or {}).get("query", ""))
        elif opened_as.get("type", "thinking") == "thinking" and (signature := collected or opened_as.get("signature")):
            self.answer.seal({"signature": signature})
        for cited in block.citations:
            if url := cited.get("url"):
                end = self.answer.open_text_length()
                start = max(end - block.length, 0)
                self.answer.cite(Citation(url, cited.get("title") or "", start, end, cited.get("cited_text") or ""))
            else:
                self.lost("document citations")

    def _finish(self, ending: Json) -> None:
        if reason := ending.get("stop_reason"):
            if reason == "schema_enforcement_failed" and self.translating:
                raise Failure(502, "The provider could not keep its answer to the schema.", reason)
            for index in list(self._blocks):
                self._stop(index)
            self.answer.stop_sequence = ending.get("stop_sequence")
            self.answer.stop(_FINISHES.get(reason, "stop"))

    def _finish_unannounced(self) -> None:
        if self._blocks or not (self._started or self.answer.parts):
            raise broken_answer("it ends in the middle of a block, with no stop reason")
        self.answer.stop("stop")

    def _count(self, usage: Json | None) -> None:
        if usage:
            counts = self._usage = self._usage | without_nulls(usage)
            cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
            thinking = counts.get("output_tokens_details", {}).get("thinking_tokens") or 0
            sent = counts.get("input_tokens", 0) + cached + written
            self.answer.usage = Usage(sent, counts.get("output_tokens", 0), cached, written, thinking)
