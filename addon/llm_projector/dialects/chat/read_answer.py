from typing import Any

from llm_projector.dialects.base import LOST_IMAGE, Reader
from llm_projector.dialects.chat.fragments import Fragments, function_in
from llm_projector.dialects.think_tags import ThinkTags
from llm_projector.model.answer import Answer, Draft, Finish, Usage
from llm_projector.model.conversation import Call, Citation
from llm_projector.model.failure import Failure, failure_in
from llm_projector.model.settings import Settings
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

_OTHER_REASONING = frozenset(("reasoning", "reasoning_details"))
_RARE_FIELDS = frozenset(("tool_calls", "function_call", "refusal", "annotations", "audio", "images"))
_ERROR_FINISHES = ("error", "network_error", "insufficient_system_resource", "abort")
_MINIMAX_STATUSES = {1002: 429, 1004: 401, 1008: 402, 2013: 400, 2049: 401}
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "sensitive", "refusal", "safety"), "filter"),
}


def read_finish(reason: str) -> Finish:
    if reason in _ERROR_FINISHES:
        raise Failure(502, f"The provider stopped with finish_reason {reason}.", reason)
    return _FINISHES.get(reason.lower(), "stop")


def reasoning_in(message: Json) -> tuple[str, str]:
    """The field that holds a message's or a delta's reasoning, and its text. Some providers fill two fields alike."""
    for field in ("reasoning_content", "reasoning"):
        if (text := message.get(field)) and type(text) is str:
            return field, text
    if type(content := message.get("content")) is list:
        thoughts = [part.get("thinking") for part in content if part.get("type") == "thinking"]
        return "content", "".join(map(text_in, thoughts))
    details = message.get("reasoning_details") or ()
    return "reasoning_details", "".join(detail.get("text") or detail.get("summary") or "" for detail in details)


def text_in(content: Any) -> str:
    if type(content) is list:
        return "".join(part.get("text") or "" for part in content)
    return content or ""


class ChatReader(Reader):
    def __init__(self, answer: Answer, settings: Settings, *, translating: bool) -> None:
        super().__init__(answer, settings, translating=translating)
        self._text = ThinkTags(answer, enabled=translating and settings.think_tags)
        self._fragments = Fragments()
        self._drafts: list[Draft] = []
        self._proof: Json = {}
        self._unfinished_choices: set[int] = set()
        self._listed_sources: list[Any] = []
        self._has_choices = False

    def read(self, frame: Json) -> None:
        choices = frame.get("choices")
        if frame.get("error") or (not choices and _is_bare_error(frame)):
            raise failure_in(frame)
        if "base_resp" in frame and (code := (frame["base_resp"] or {}).get("status_code")):
            raise failure_in(frame["base_resp"], _MINIMAX_STATUSES.get(code))
        if not self._has_choices and choices:
            self._has_choices = True
            self.answer.identify(frame.get("id"), frame.get("model"))
        if "citations" in frame:
            self._listed_sources = frame["citations"] or []
        for choice in choices or ():
            if choice.get("index"):
                self._other_choice(choice)
                continue
            if choice.get("error"):
                raise failure_in(choice)
            if delta := choice.get("delta") or choice.get("message"):
                self._delta(delta)
            if reason := choice.get("finish_reason"):
                self._finish(read_finish(reason))
        if usage := frame.get("usage") or ("x_groq" in frame and (frame["x_groq"] or {}).get("usage")):
            self.answer.usage = _usage(usage)

    def done_marker(self) -> None:
        if self._has_choices and not self.answer.reason:
            self.answer.notes.repaired("missing_finish_reason")
            self._finish("stop")
        super().done_marker()

    def whole_document(self) -> None:
        if self._has_choices and not self.answer.reason:
            self._finish("stop")

    def silence(self, *, half_frame: bool, reset: bool) -> None:
        if self.answer.reason and not self._unfinished_choices:
            self._text.release()
            self.answer.end()

    @property
    def patience(self) -> float | None:
        return None if self._unfinished_choices else super().patience

    def _other_choice(self, choice: Json) -> None:
        if self.translating:
            self.answer.notes.lost("choices after the first")
        elif choice.get("finish_reason"):
            self._unfinished_choices.discard(choice["index"])
        else:
            self._unfinished_choices.add(choice["index"])

    def _delta(self, delta: Json) -> None:
        content = delta.get("content")
        if type(content) is str and len(delta) == 1:
            self._text.say(content)
            return
        if type(content) is list or delta.get("reasoning_content") or not _OTHER_REASONING.isdisjoint(delta):
            self._reasoning(delta)
        if content:
            self._text.say(content if type(content) is str else text_in(content))
        if not _RARE_FIELDS.isdisjoint(delta):
            self._rare(delta)

    def _rare(self, delta: Json) -> None:
        if refusal := delta.get("refusal"):
            self.answer.say("refusal", refusal)
        for annotation in delta.get("annotations") or ():
            if (cited := annotation.get("url_citation")) and cited.get("url"):
                start, end = cited.get("start_index") or 0, cited.get("end_index") or None
                self.answer.cite(Citation(cited["url"], cited.get("title") or "", start, end))
        if audio := delta.get("audio"):
            self.answer.say("text", audio.get("transcript") or "")
            self.lost("audio in the answer")
        if delta.get("images") and self.translating:
            self.answer.say("text", LOST_IMAGE)
            self.lost("image in the answer")
        legacy = delta.get("function_call")
        for fragment in delta.get("tool_calls") or ([{"function": legacy}] if legacy else ()):
            self._fragment(fragment)

    def _reasoning(self, delta: Json) -> None:
        field, text = reasoning_in(delta)
        details = delta.get("reasoning_details")
        if not (text or details):
            return
        if not self.answer.is_open("reasoning"):
            self._proof = {"field": field}
            self.answer.seal(self._proof, close=False)
        self.answer.say("reasoning", text)
        for detail in details or ():
            add_detail(self._proof.setdefault("details", []), detail)

    def _fragment(self, fragment: Json) -> None:
        slot, opens = self._fragments.place(fragment)
        if opens:
            self._text.release()
        if extra := fragment.get("extra_content"):
            self.answer.seal((self._proof if self.answer.is_open("reasoning") else {}) | {"extra_content": extra})
        if opens:
            call = Call("", "", "", kind="freeform" if fragment.get("custom") else "function")
            self._drafts.append(self.answer.open_call(call))
        draft = self._drafts[slot.number]
        if not draft.released:
            draft.call.id, draft.call.name = slot.id, slot.name
        function = function_in(fragment)
        if arguments := function.get("arguments") or function.get("input"):
            self.answer.add_arguments(draft, arguments if type(arguments) is str else jsonio.text(arguments))

    def _finish(self, reason: Finish) -> None:
        self._text.release()
        for url in self._listed_sources if not self.answer.reason else ():
            if isinstance(url, str):
                self.answer.cite(Citation(url))
        self.answer.stop(reason)


def add_detail(details: list[Json], detail: Json) -> None:
    """One reasoning detail streams as many, which must go back joined."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(str(detail.get("type")))
    if field and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        joined = last.pop(field, None) or ""
        joined += detail.get(field) or ""  # with no other reference to it, the string grows in place
        last |= {key: value for key, value in detail.items() if value} | {field: joined}
    else:
        details.append(dict(detail))


def _is_bare_error(frame: Json) -> bool:
    return frame.get("type") == "error" or ("choices" not in frame and ("message" in frame or "detail" in frame))


def _usage(usage: Json) -> Usage:
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    sent, made = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    reasoning = made.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0
    if reasoning and usage.get("total_tokens") == prompt + completion + reasoning:
        completion += reasoning  # counted apart from the completion
    cached = sent.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens") or 0
    return Usage(prompt, completion, cached, sent.get("cache_write_tokens") or 0, reasoning)
