"""One provider's successful response, on its way to the client: the single path for every pair and mode.

Frames always go through the provider's reader. A client of another dialect gets what its writer makes of that; a client
of the same dialect gets the frames themselves, mended if need be.
"""

from collections.abc import Callable

from llm_projector import limits
from llm_projector.dialects.base import AFTER_FINISH_SECONDS, Relay
from llm_projector.dialects.judge import SIGNS_OF_A_BAD_ANSWER, Judge
from llm_projector.exchange.outlets import JsonOutlet, Outlet
from llm_projector.exchange.upstream import Prepared
from llm_projector.model.answer import Answer
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import broken_answer
from llm_projector.model.notes import Notes
from llm_projector.wire import jsonio
from llm_projector.wire.framing import DONE, Frame
from llm_projector.wire.jsonio import Json

_AFTER_ENDING_SECONDS = 0.25


class Projection:
    def __init__(self, asked: Conversation, prepared: Prepared, outlet: Outlet, notes: Notes, *, routed: bool) -> None:
        recipient, client = prepared.recipient, outlet.dialect
        self.finished = False  # the outlet has had its ending
        self.progress = 0  # rises with each read that holds more than signs of life
        self.answer = answer = Answer(
            prepared.conversation.model or asked.model, recipient.name, recipient.dialect.name, notes
        )
        self._outlet = outlet
        self._says_nothing = recipient.dialect.stream(asked).is_preamble
        self._size = 0
        self._mended = False

        wanted = recipient.settings.reasoning_fallback
        wanted = client.name == "responses" and not recipient.same_dialect if wanted is None else wanted
        answer.reasoning_fallback = wanted and not (asked.output or asked.compacting)
        summarising = asked.compacting and not prepared.conversation.compacting
        relaying = recipient.same_dialect and not (prepared.toolbox.has_stand_ins or summarising)
        relaying &= client.relay.shows_fallback or not answer.reasoning_fallback
        self._reader = recipient.dialect.reader(answer, recipient.settings, translating=not relaying)
        self._judge = Judge(recipient.dialect, self._reader)
        self._sniffer = self._judge.sniffer
        self._relay: Relay | None = client.relay(asked, self._reader, routed=routed) if relaying else None
        if not relaying:
            writer = (client.compaction_writer if summarising else None) or client.writer
            answer.listener, answer.restore_call = writer(asked, answer, outlet.send), prepared.toolbox.restore

    @property
    def patience(self) -> float | None:
        """After how many seconds without content `settle` may find the answer over."""
        if self.answer.ended:
            return _AFTER_ENDING_SECONDS
        if self._sniffer.splitter.framing == "document":
            return None if self._reader.settings.upstream == "json" else AFTER_FINISH_SECONDS
        return self._reader.patience

    @property
    def failed_ending(self) -> Json | None:
        """The provider's own way to say that it failed, if the client shares it."""
        frame = self._judge.last_read
        return frame if frame and self._relay and self._relay.is_failed_ending(frame) else None

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > limits.FOLDED_BYTES and type(self._outlet) is JsonOutlet:
            raise broken_answer(
                f"it is too long to fold into one JSON answer ({limits.FOLDED_BYTES // limits.MIB} MiB)"
            )
        had_ended, says_nothing = self.answer.ended, self._says_nothing if self.answer.reason else _is_ping
        try:
            values = self._judge.feed(data, self._relay_frame if self._relay else None)
            if not had_ended and (self.answer.ended or _says_something(values, says_nothing)):
                self.progress += 1
            if self.answer.ended and (self._outlet.rewritten or not self._passes_bytes):
                self._finish(None)
        except SIGNS_OF_A_BAD_ANSWER as error:
            raise self._judge.verdict(error) from None

    def settle(self) -> None:
        """The provider has gone quiet for longer than `patience`, with its connection still open."""
        splitter = self._sniffer.splitter
        if splitter.framing != "document" or jsonio.loads_or_none(splitter.unfinished()[1]) is not None:
            self.end(reset=False, why="it stalled")

    def end(self, *, reset: bool, why: str) -> None:
        """Nothing more will come. Either the outlet gets its ending, or this raises."""
        try:
            self._judge.end(self._relay_frame if self._relay else None, reset=reset, why=why)
            self._finish(self._last_bytes() if self._passes_bytes else None)
        except SIGNS_OF_A_BAD_ANSWER as error:
            raise self._judge.verdict(error) from None

    def pass_on_failed_ending(self) -> bool:
        """False if there is none, or if it is too malformed to mend."""
        if not (frame := self.failed_ending):
            return False
        try:
            self._pass_on(frame, None)
        except SIGNS_OF_A_BAD_ANSWER:
            return False
        self._outlet.finish(None)
        return True

    @property
    def _passes_bytes(self) -> bool:
        return self._relay is not None and self._sniffer.splitter.framing == self._outlet.framing

    def _relay_frame(self, frame: Frame, value: Json | None) -> None:
        raw, payload, name = frame
        raw = raw if self._passes_bytes else None
        if value is not None:
            if raw and not name and self._outlet.stream.needs_event_names:
                self.answer.notes.repaired("missing_event_names")
                raw = None
            self._pass_on(value, raw)
        elif payload == DONE:
            self._finish(raw)
        elif raw and not payload and not self.finished:
            self._outlet.send_filler(raw)

    def _pass_on(self, frame: Json, raw: bytes | None) -> None:
        if self._relay is None or (mended := self._relay.mend(frame)) is None:
            self._outlet.send(frame, raw)
        else:
            self._mended = True
            for each in mended:
                self._outlet.send(each)

    def _last_bytes(self) -> bytes | None:
        """The `]` of an array, or a JSON answer that needed no mending."""
        rest, framing = self._sniffer.splitter.unfinished()[0] or b"", self._outlet.framing
        is_whole = rest.strip() == b"]" if framing == "array" else framing == "document" and not self._mended
        return rest if is_whole else None

    def _finish(self, closing: bytes | None) -> None:
        if self.finished:
            return
        missing = self._relay.ending() if self._relay else []
        is_streamed = self._passes_bytes and self._outlet.framing == "sse"
        if is_streamed and self._outlet.stream.done_marker == "always" and not closing:
            self.answer.notes.repaired("missing_done_marker")
        for frame in missing:
            self._outlet.send(frame)
        self._outlet.finish(None if missing else closing)
        self.finished = True


def _says_something(values: list[object], says_nothing: Callable[[Json], bool]) -> bool:
    return any(type(value) is dict and not says_nothing(value) for value in values)


def _is_ping(frame: Json) -> bool:
    return frame.get("type") == "ping"
