"""An answer as it is on the wire, with no repair: what it says, and whether it is whole."""

from collections.abc import Iterator
from dataclasses import replace

from llm_projector.dialects import DIALECTS
from llm_projector.dialects.base import LOST_IMAGE, Dialect
from llm_projector.model import ids
from llm_projector.model.answer import Answer, Draft, Listener, Prose, Search, Usage
from llm_projector.model.conversation import Call
from llm_projector.model.failure import Failure, broken_answer, failure_in, failure_in_body
from llm_projector.model.notes import Notes
from llm_projector.model.settings import Settings
from llm_projector.transcript import parts
from llm_projector.transcript.layout import clipped, excerpt, facts, line, listed, quoted, section
from llm_projector.wire import jsonio
from llm_projector.wire.framing import DONE, SIGNS_OF_LIFE, FrameTooLarge, Sniffer

_SOCKET_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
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
        self._reader = dialect.reader(self._answer, Settings(think_tags=False), translating=True)
        self._sniffer = Sniffer(line_delimited=dialect.stream.framing == "lines")
        self._events = 0
        self._last = b""

    def sections(self) -> list[str]:
        answer, failure = self._answer, self._verdict()
        answer.close_part()
        framing = self._sniffer.splitter.framing
        events = framing != "document" and f"{self._events:,} event{'s' * (self._events != 1)}"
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
            _failure(failure, self._last) if failure else "",
        ]

    def _verdict(self) -> Failure | None:
        try:
            self._read()
        except Failure as failure:
            return failure
        except (FrameTooLarge, jsonio.BadJson) as error:
            return broken_answer(str(error))
        except (AttributeError, LookupError, TypeError, ValueError):
            return broken_answer(f"a frame is not valid {self._dialect.name}")
        if self._answer.ended:
            return None
        return broken_answer("it stops before it is complete" if self._body.strip() else "it is empty")

    def _read(self) -> None:
        for _, payload, name in self._sniffer.feed(self._body):
            self._take(payload, name)
        _, rest, name = self._sniffer.splitter.unfinished()
        value = jsonio.loads_or_none(rest)
        half_frame = value is None and rest not in (b"", DONE)
        self._last = rest or self._last
        if isinstance(value, dict) and self._sniffer.splitter.framing == "document":
            for frame in self._dialect.unfold(value):
                self._reader.read(frame)
            self._reader.whole_document()
        elif not half_frame:
            self._take(rest, name)
        if not self._answer.ended:
            self._reader.silence(half_frame=half_frame, reset=False)

    def _take(self, payload: bytes, name: bytes) -> None:
        if not payload or payload in SIGNS_OF_LIFE:
            return
        self._events += 1
        if self._answer.ended:
            return
        self._last = payload
        frame = jsonio.loads_or_none(payload)
        if payload == DONE:
            self._reader.done_marker()
        elif name == b"error":
            raise failure_in(frame or payload.decode(errors="replace"))
        elif isinstance(frame, dict):
            self._reader.read(frame)
        else:
            self._reader.garbage()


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
