"""The one normaliser. Readers report what a provider said, in any order; writers get a strict grammar:

    (open delta* close | call | search)* finish

Parts never overlap, a call is passed on only once it is whole, and `finish` comes once or, on a failure, never.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from llm_projector import limits
from llm_projector.model import ids
from llm_projector.model.conversation import Call, Citation, Reasoning, Seal
from llm_projector.model.failure import broken_answer
from llm_projector.model.notes import Notes
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

type Finish = Literal["stop", "tool_calls", "length", "filter"]
type ProseKind = Literal["text", "refusal", "reasoning"]


@dataclass(slots=True)
class Usage:
    input: int = 0  # includes cached and cache_written
    output: int = 0  # includes reasoning
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0


@dataclass(slots=True)
class Prose:
    kind: ProseKind
    text: str = ""  # complete once the part is closed
    citations: list[Citation] = field(default_factory=list)
    seal: Seal | None = None

    def as_reasoning(self) -> Reasoning:
        return Reasoning(self.text, self.seal)


@dataclass(slots=True)
class Search:
    query: str
    sources: list[Citation]


@dataclass(slots=True)
class Draft:
    """A call whose arguments are still arriving."""

    call: Call
    pieces: list[str] = field(default_factory=list)
    parsed: Json | None = None
    tried: int = 0  # how many pieces there were when they last failed to parse
    closed: bool = False
    released: bool = False


class Listener:
    """Hears an answer and does nothing; writers build on it."""

    takes_malformed_arguments = True

    def open(self, part: Prose) -> None: ...
    def delta(self, part: Prose, text: str) -> None: ...
    def close(self, part: Prose) -> None: ...
    def call(self, call: Call) -> None: ...
    def search(self, search: Search) -> None: ...
    def finish(self) -> None: ...


class Answer:
    def __init__(self, model: str, issuer: str, dialect: str, notes: Notes) -> None:
        self.id: str | None = None
        self.model = model
        self.parts: list[Prose | Call] = []
        self.other_parts = 0  # calls that were cut short, or of tools that no other dialect has
        self.made_calls: list[Call] = []  # as the provider made them
        self.usage: Usage | None = None
        self.reason: Finish | None = None
        self.stop_sequence: str | None = None
        self.ended = False
        self.fell_back = False
        self.issuer = issuer
        self.notes = notes

        self.listener = Listener()
        self.restore_call: Callable[[Call, Json | None], Call] = lambda call, _parsed: call
        self.reasoning_fallback = False

        self.dialect = dialect
        self._open: Prose | None = None
        self._pieces: list[str] = []
        self._flushed = self._flushed_length = 0
        self._size = 0
        self._drafts: deque[Draft] = deque()
        self._early_citations: list[Citation] = []

    def identify(self, answer_id: object, model: object) -> None:
        if answer_id and isinstance(answer_id, str):
            self.id = self.id or answer_id
        if model and isinstance(model, str):
            self.model = model

    def say(self, kind: ProseKind, text: str) -> None:
        if text:
            if type(text) is not str:
                raise broken_answer("its text is not a string")
            if (part := self._open) is None or part.kind != kind:
                self._start(kind)
            self._pieces.append(text)

    def seal(self, proof: Json, *, close: bool = True) -> None:
        """Attaches the provider's proof to the open reasoning, which may have no text at all."""
        part = self._open if self._open and self._open.kind == "reasoning" else self._start("reasoning")
        part.seal = Seal(self.issuer, self.dialect, proof)
        if close:
            self.close_part()

    def cite(self, citation: Citation) -> None:
        (self._open.citations if self.is_open("text") and self._open else self._early_citations).append(citation)

    def is_open(self, kind: ProseKind) -> bool:
        return self._open is not None and self._open.kind == kind

    def open_text(self) -> str:
        return "".join(self._pieces) if self.is_open("text") else ""

    def open_text_length(self) -> int:
        self.flush()
        return self._flushed_length if self.is_open("text") else 0

    def searched(self, search: Search) -> None:
        self.close_part()
        self.listener.search(search)

    def flush(self) -> None:
        """Passes on, as one delta, all that was said since the last flush."""
        if self._open and self._flushed < len(self._pieces):
            text = "".join(self._pieces[self._flushed :])
            self._pieces[self._flushed :] = [text]
            self._flushed += 1
            self._flushed_length += len(text)
            self.count(len(text))
            self.listener.delta(self._open, text)

    def close_part(self) -> None:
        if part := self._open:
            self.flush()
            part.text = "".join(self._pieces)
            if part.kind == "reasoning" and not part.seal:
                part.seal = Seal(self.issuer, self.dialect, {})
            self._open, self._pieces, self._flushed, self._flushed_length = None, [], 0, 0
            self.listener.close(part)

    def open_call(self, call: Call) -> Draft:
        self.close_part()
        self._release_whole_calls()
        self.count_part(len(self.parts) + len(self._drafts))
        self._drafts.append(draft := Draft(call))
        return draft

    def add_arguments(self, draft: Draft, text: str) -> None:
        if draft.released and text.strip():
            raise broken_answer("a tool call went on after its arguments were complete")
        if text and not draft.released:
            if draft.pieces == ["{}"] and text[0] == "{":  # some servers open every call with empty arguments
                draft.pieces.clear()
            self.count(len(text))
            draft.pieces.append(text)
            draft.parsed = None

    def close_call(self, draft: Draft) -> None:
        draft.closed, draft.tried = True, 0
        if self._is_whole(draft):  # otherwise the finish reason will tell a cut-off from a call without arguments
            self._release_whole_calls()

    def whole_call(self, call: Call) -> None:
        draft = self.open_call(call)
        if isinstance(call.arguments, str):
            self.add_arguments(draft, call.arguments)
        else:
            self.count(len(jsonio.dumps(call.arguments)))
            draft.parsed = call.arguments
        self.close_call(draft)

    def stop(self, reason: Finish) -> None:
        """The provider has given its finish reason. Usage, and sometimes more content, may follow."""
        if self.reason not in ("length", "filter"):
            self.reason = reason
        while self._drafts:
            draft = self._drafts.popleft()
            draft.tried = 0
            if self.reason in ("length", "filter") and not self._is_whole(draft):
                self.drop_cut_call()
            else:
                self._release(draft)

    def drop_cut_call(self) -> None:
        self.other_parts += 1
        self.notes.lost("tool call cut short")

    def end(self) -> None:
        self.stop(self.reason or "stop")
        self.close_part()
        if self.reason in ("stop", "tool_calls"):
            self.reason = "tool_calls" if self.made_calls else "stop"
        if self.reasoning_fallback and self.reason != "filter":
            self._show_lone_reasoning()
        if self._early_citations and type(self.listener) is not Listener:
            self.notes.lost("citations")
        self.listener.finish()
        self.ended = True

    def _show_lone_reasoning(self) -> None:
        thoughts = [part.text for part in self.parts if isinstance(part, Prose) and part.kind == "reasoning"]
        if len(thoughts) == len(self.parts) + self.other_parts and (text := "".join(thoughts)).strip():
            self.fell_back = True
            self.notes.repaired("reasoning_fallback")
            self.say("text", text)
            self.close_part()

    def _start(self, kind: ProseKind) -> Prose:
        self.close_part()
        self._release_whole_calls()
        self.count_part(len(self.parts) + len(self._drafts))
        part = self._open = Prose(kind)
        if kind == "text":
            part.citations, self._early_citations = self._early_citations, []
        self.parts.append(part)
        self.listener.open(part)
        return part

    def _release_whole_calls(self) -> None:
        drafts = self._drafts
        while drafts and (self._is_whole(drafts[0]) or (drafts[0].closed and not drafts[0].pieces)):
            self._release(drafts.popleft())

    def _is_whole(self, draft: Draft) -> bool:
        if draft.call.kind == "freeform":
            return draft.closed
        if draft.parsed is None and len(draft.pieces) > draft.tried:
            draft.tried = 2 * len(draft.pieces)  # doubling keeps the retries linear
            if isinstance(parsed := jsonio.loads_or_none("".join(draft.pieces)), dict):
                draft.parsed, draft.tried = parsed, 0
        return draft.parsed is not None and bool(draft.call.name)

    def _release(self, draft: Draft) -> None:
        call = draft.call
        if not (call.name and isinstance(call.name, str)):
            raise broken_answer("a tool call has no name")
        if isinstance(call.arguments, str):
            call.arguments = "".join(draft.pieces)
        if draft.parsed is None and call.kind != "freeform":
            draft.parsed = self._parse_at_last(call)
        if not (call.id and isinstance(call.id, str)):
            call.id = "call_" + ids.token()
        draft.released = True
        self.close_part()
        self.made_calls.append(call)
        self.parts.append(restored := self.restore_call(call, draft.parsed))
        self.listener.call(restored)

    def _parse_at_last(self, call: Call) -> Json | None:
        text = str(call.arguments)
        if text.strip() in ("", "null"):
            call.arguments = "{}"
            return {}
        try:
            parsed = jsonio.loads(text)
            if isinstance(parsed, str):
                parsed = jsonio.loads(inner := parsed)
                call.arguments = inner
        except jsonio.BadJson as error:
            if error.truncated:
                raise broken_answer("a tool call's arguments stop in the middle") from None
            parsed = None
        if isinstance(parsed, dict):
            return parsed
        if not self.listener.takes_malformed_arguments:
            raise broken_answer("a tool call's arguments are not a JSON object")
        self.notes.lost("tool arguments are not a JSON object")
        return None

    def count(self, characters: int) -> None:
        self._size += characters
        if self._size > limits.ANSWER_CHARACTERS:
            raise broken_answer(f"it is longer than {limits.ANSWER_CHARACTERS // limits.MIB} MiB")

    def count_part(self, so_far: int) -> None:
        if so_far >= limits.ANSWER_PARTS:
            raise broken_answer(f"it has more than {limits.ANSWER_PARTS:,} parts")
