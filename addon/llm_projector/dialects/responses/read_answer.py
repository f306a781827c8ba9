from dataclasses import dataclass, field

from llm_projector.dialects.base import LOST_IMAGE, Reader
from llm_projector.dialects.responses import items
from llm_projector.dialects.responses.places import Places
from llm_projector.dialects.responses.wholeness import Wholeness
from llm_projector.model.answer import Answer, Draft, Finish, ProseKind, Search, Usage
from llm_projector.model.conversation import Citation
from llm_projector.model.failure import broken_answer, failure_in
from llm_projector.model.settings import Settings
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

STALL_SECONDS = 5.0

_TEXT_DELTAS: dict[str, ProseKind] = {"response.output_text.delta": "text", "response.refusal.delta": "refusal"}
_REASONING_DELTAS = (
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
)
_ARGUMENT_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")


@dataclass(slots=True)
class _Item:
    opened_as: Json
    streamed: list[str] = field(default_factory=list)
    reasoning_at: tuple[str, object] | None = None  # the event type and part number of its last reasoning delta
    draft: Draft | None = None
    closed: bool = False


class ResponsesReader(Reader):
    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        super().__init__(answer, settings, translating=translating)
        self._items: dict[int, _Item] = {}
        self._wholeness = Wholeness()
        self._places = Places()

    def read(self, frame: Json) -> None:
        kind = "error" if frame.get("error") else frame.get("type") or ""
        if "output_index" not in frame:
            frame = self._places.placed(frame)
        elif type(frame["output_index"]) is not int and frame["output_index"] is not None:
            raise broken_answer("an item's index is not a number")
        if prose := _TEXT_DELTAS.get(kind):
            self._item(frame).streamed.append(text := frame["delta"])
            self.answer.say(prose, text)
        elif kind in _REASONING_DELTAS:
            self._reasoning_delta(kind, frame)
        elif kind in _ARGUMENT_DELTAS:
            self.answer.count(len(frame["delta"]))
            self._item(frame).streamed.append(frame["delta"])
        elif kind == "response.output_item.added" and frame.get("item"):
            self._wholeness.opened(frame.get("output_index"), frame["item"])
            self._open(frame.get("output_index") or 0, frame["item"])
        elif kind == "response.output_item.done" and frame.get("item"):
            self._wholeness.closed(frame.get("output_index"), frame["item"])
            self._close(frame.get("output_index") or 0, frame["item"])
        elif kind == "response.created":
            self._wholeness.created = True
            self.answer.identify(frame["response"].get("id"), frame["response"].get("model"))
        elif kind in ("response.completed", "response.incomplete", "response.done"):
            self._terminal(kind, frame["response"])
        elif kind == "response.failed":
            raise failure_in({"error": frame["response"].get("error") or "The provider failed and gave no reason."})
        elif kind == "error" or (not kind and frame.keys() & {"message", "detail"}):
            raise failure_in(frame)

    def garbage(self) -> None:
        """Items arrive whole as well as in deltas, so a real terminal can still prove the answer."""
        self._wholeness.damaged = True
        self.answer.notes.repaired("garbage_frame")

    def silence(self, *, half_frame: bool, reset: bool) -> None:
        if self.settings.terminal_repair and not (half_frame or reset) and self._wholeness.last_item_if_whole():
            self.answer.notes.repaired("terminal_repair")
            self.answer.end()

    @property
    def patience(self) -> float | None:
        # After text, silence may be a pause before a call.
        stalled = self.settings.terminal_repair and self._wholeness.last_item_if_whole() == "function_call"
        return STALL_SECONDS if stalled else None

    def _item(self, frame: Json) -> _Item:
        index = frame.get("output_index") or 0
        if (item := self._items.get(index)) is None:
            self._wholeness.damaged = True
            item = self._open(index, {})
        return item

    def _open(self, index: int, opened_as: Json) -> _Item:
        self.answer.count_part(len(self._items))
        self.answer.close_part()
        item = self._items[index] = _Item(opened_as)
        if items.is_client_call(opened_as):
            self._open_call(item, opened_as)
        return item

    def _open_call(self, item: _Item, said: Json) -> Draft:
        call = items.read_call(said)
        call.arguments = ""
        item.draft = self.answer.open_call(call)
        return item.draft

    def _reasoning_delta(self, kind: str, frame: Json) -> None:
        item, text = self._item(frame), frame["delta"]
        at = kind, frame.get("summary_index") or frame.get("content_index") or 0
        if not text or (item.reasoning_at and item.reasoning_at[0] != kind):  # a summary beside the full text
            return
        if item.reasoning_at not in (None, at):
            text = "\n\n" + text
        item.reasoning_at = at
        item.streamed.append(text)
        self.answer.say("reasoning", text)

    def _close(self, index: int, done: Json) -> None:
        item = self._items.get(index)
        if item and item.closed and _identity(item.opened_as) == _identity(done):
            return
        if item is None or item.closed:
            item = self._open(index, done)
        item.closed, item.opened_as = True, done
        if items.is_client_call(done):
            self._close_call(item, done)
        elif done.get("type") == "message":
            self._close_message(item, done.get("content") or [])
        elif done.get("type") == "reasoning":
            self._say_rest("reasoning", item, items.reasoning_text(done)[1])
            if done.get("encrypted_content") or self.answer.is_open("reasoning"):
                self.answer.seal(items.proof_of(done))
        else:
            self._close_hosted(done)
        item.streamed.clear()

    def _close_call(self, item: _Item, done: Json) -> None:
        draft, call = item.draft or self._open_call(item, done), items.read_call(done)
        draft.call.id, draft.call.name = call.id or draft.call.id, call.name or draft.call.name
        draft.call.namespace, draft.call.item_id = call.namespace, done.get("id")
        text = call.arguments if isinstance(call.arguments, str) else jsonio.text(call.arguments)
        self.answer.add_arguments(draft, text or "".join(item.streamed))
        if done.get("status") != "incomplete":
            self.answer.close_call(draft)

    def _close_message(self, item: _Item, content: list[Json]) -> None:
        refused = bool(content) and all(part.get("type") == "refusal" for part in content)
        whole = "".join(part.get("text") or part.get("refusal") or "" for part in content)
        self._say_rest("refusal" if refused else "text", item, whole)
        for part in content:
            for cited in part.get("annotations") or ():
                if url := cited.get("url"):
                    start, end = cited.get("start_index") or 0, cited.get("end_index") or None
                    self.answer.cite(Citation(url, cited.get("title") or "", start, end))
                else:
                    self.lost("file citations")
        self.answer.close_part()

    def _say_rest(self, kind: ProseKind, item: _Item, whole: str) -> None:
        streamed = "".join(item.streamed)
        if whole.startswith(streamed):
            self.answer.say(kind, whole[len(streamed) :])
        elif self._wholeness.damaged and self.translating and len(whole) > len(streamed):
            raise broken_answer("part of its text was lost on the way")

    def _close_hosted(self, done: Json) -> None:
        if done.get("type") == "web_search_call":
            action = done.get("action") or {}
            sources = [Citation(source["url"]) for source in action.get("sources") or () if source.get("url")]
            self.answer.searched(Search(action.get("query") or "", sources))
            return
        if done.get("type") == "image_generation_call" and self.translating:
            self.answer.say("text", LOST_IMAGE)
        self.answer.other_parts += 1
        self.lost(f"{done.get('type')} in the answer")

    def _terminal(self, kind: str, response: Json) -> None:
        if response.get("status") == "failed" or response.get("error"):
            raise failure_in({"error": response.get("error") or "The provider failed and gave no reason."})
        self.answer.identify(response.get("id"), response.get("model"))
        closed = {index for index, item in self._items.items() if item.closed}
        known = {_identity(self._items[index].opened_as) for index in closed}
        for index, done in enumerate(response.get("output") or ()):
            if index not in closed and _identity(done) not in known:
                self._close(index, done)
        reason: Finish = "stop"
        if kind == "response.incomplete" or response.get("status") == "incomplete":
            reason = (
                "filter" if (response.get("incomplete_details") or {}).get("reason") == "content_filter" else "length"
            )
        for item in self._items.values():
            if item.draft and not item.closed:
                self.answer.add_arguments(item.draft, "".join(item.streamed))
        if usage := response.get("usage"):
            self.answer.usage = _usage(usage)
        self.answer.stop(reason)
        self.answer.end()


def _identity(item: Json) -> tuple[object, object]:
    return item.get("type"), item.get("call_id") or item.get("id")


def _usage(usage: Json) -> Usage:
    sent, made = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
    return Usage(
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        sent.get("cached_tokens") or 0,
        sent.get("cache_write_tokens") or 0,
        made.get("reasoning_tokens") or 0,
    )
