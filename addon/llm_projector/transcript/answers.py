"""An answer as it is on the wire, with no repair: what it says, and whether it is whole."""

from collections.abc import Iterator
from dataclasses import replace

from llm_projector.dialects import DIALECTS
from llm_projector.dialects.base import LOST_IMAGE, Dialect
from llm_projector.dialects.judge import SIGNS_OF_A_BAD_ANSWER, Judge
from llm_projector.dialects.responses.events import TERMINALS
from llm_projector.model import ids
from llm_projector.model.answer import Answer, Draft, Listener, Prose, Search, Usage
from llm_projector.model.conversation import Call
from llm_projector.model.failure import Failure, broken_answer, failure_in_body
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.transcript import parts
from llm_projector.transcript.layout import clipped, excerpt, facts, line, listed, quoted, section
from llm_projector.wire import jsonio
from llm_projector.wire.framing import Frame, payloads_in

_SOCKET_ENDINGS = (*TERMINALS, "error")
_FRAMINGS = {"sse": "SSE", "lines": "NDJSON", "array": "JSON array", "document": "JSON"}


def answer(body: bytes, dialect: str, status: int = 200) -> list[str]:
    if not 200 <= status < 300:
        return [_failure(failure_in_body(body, status))]
    return _Reading(DIALECTS[dialect], body).sections()


def socket_event(message: bytes, turn: Iterator[bytes]) -> list[str]:
    """One line, except for the event that ends a turn, which shows the whole answer. `turn` runs backwards from it."""
    if not isinstance(event := jsonio.loads_or_none(message), dict):
        return [section("✗ NOT A JSON OBJECT", [excerpt(message)])]
    if event.get("type") in _SOCKET_ENDINGS:
        events = [b"data: %b\n\n" % each.replace(b"\n", b" ") for each in turn]
        return answer(b"".join(reversed(events)), "responses")
    return [line(listed(event.get("type"), "delta" in event and clipped(jsonio.text(event["delta"]), 200)))]


class _WatchedAnswer(Answer):
    """Also remembers the calls that never became whole."""

    def __init__(self, dialect: str) -> None:
        super().__init__("", "", dialect, Notes())
        self.begun: list[Draft] = []

    def open_call(self, call: Call) -> Draft:
        self.begun.append(draft := super().open_call(call))
        return draft


class _Scribe(Listener):
    def __init__(self, body: bytes) -> None:
        self.blocks: list[str] = []
        self._body = body

    def close(self, part: Prose) -> None:
        if part.kind == "reasoning":
            self.blocks.append(parts.shown(part.as_reasoning()))
        else:
            text = quoted(part.text.replace(LOST_IMAGE, "[image]"))
            self.blocks.append(section("refusal", [text]) if part.kind == "refusal" else text)
        self.blocks += [line(f"cites {listed(cited.title, cited.url)}") for cited in part.citations]

    def call(self, call: Call) -> None:
        just_minted = ids.is_minted(call.id) and call.id.encode() not in self._body
        self.blocks.append(parts.shown(replace(call, id="") if just_minted else call))

    def search(self, search: Search) -> None:
        self.blocks.append(section(f"web search {search.query}", [line(source.url) for source in search.sources]))


class _Reading:
    def __init__(self, dialect: Dialect, body: bytes) -> None:
        self._dialect = dialect
        self._body = body
        self._answer = _WatchedAnswer(dialect.name)
        self._answer.listener = self._scribe = _Scribe(body)
        self._judge = Judge(dialect, dialect.reader(self._answer, Settings(think_tags=False), translating=True))
        self._events: list[bytes] = []
        self._accepted = 0

    def sections(self) -> list[str]:
        answer, failure = self._answer, self._verdict()
        answer.close_part()
        framing = self._judge.sniffer.splitter.framing
        events = framing != "document" and f"{len(self._events):,} event{'s' * (len(self._events) != 1)}"
        last_read = b"".join(self._events[: self._accepted + 1][-1:])
        summary = facts(
            [
                ("finish", "✗ none: see the end" if failure else listed(answer.reason, answer.stop_sequence)),
                ("tokens", answer.usage and _tokens(answer.usage)),
                ("irregular", listed(*answer.notes.repairs)),
                ("skipped", listed(*answer.notes.losses)),
            ]
        )
        said = self._scribe.blocks + [_cut_off(draft) for draft in answer.begun if not draft.released]
        return [
            section(f"ANSWER {listed(self._dialect.name, answer.model, _FRAMINGS[framing], events)}", summary),
            section("ASSISTANT", said) if said else "",
            _failure(failure, last_read) if failure else "",
        ]

    def _verdict(self) -> Failure | None:
        try:
            self._events = payloads_in(self._body, line_delimited=self._dialect.stream.framing == "lines")
            self._judge.feed(self._body, self._count)
            self._judge.end(None, reset=False, why="it ended")
        except SIGNS_OF_A_BAD_ANSWER as error:
            failure = self._judge.verdict(error)
            if self._judge.last_read is None and failure.quoted and failure.source is None:
                return broken_answer("it is an error page")  # which is then shown as it came
            return failure if self._body.strip() else broken_answer("it is empty")
        return None

    def _count(self, frame: Frame, _value: object) -> None:
        self._accepted += bool(frame[1])


def _tokens(usage: Usage) -> str:
    def counted(count: int, what: str, among: dict[str, int]) -> str:
        details = ", ".join(f"{number} {name}" for name, number in among.items() if number)
        return f"{count} {what}" + (f" ({details})" if details else "")

    return listed(
        counted(usage.input, "in", {"cached": usage.cached, "written to the cache": usage.cache_written}),
        counted(usage.output, "out", {"reasoning": usage.reasoning}),
    )


def _cut_off(draft: Draft) -> str:
    return section(listed(f"✗ call {draft.call.name}", draft.call.id, "cut off"), [quoted("".join(draft.pieces))])


def _failure(failure: Failure, last_frame: bytes = b"") -> str:
    if failure.quoted:
        retry = failure.retry_after is not None and f"retry in {failure.retry_after:g} s"
        return section(f"✗ ERROR {listed(failure.status, failure.code, retry)}", [quoted(failure.message)])
    last = section("last read", [excerpt(last_frame)]) if last_frame else ""
    return section("✗ BROKEN ANSWER", [line(failure.message), last])
