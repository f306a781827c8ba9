"""One provider's successful response, on its way to the client: the single path for every pair and mode.

Frames always go through the provider's reader, which is the judge of whether the answer is whole. A client of another
dialect gets what its writer makes of that; a client of the same dialect gets the frames themselves, mended if need be.
"""

from contextlib import suppress

from llm_projector import limits
from llm_projector.dialects.base import AFTER_FINISH_SECONDS, Relay
from llm_projector.exchange.outlets import JsonOutlet, Outlet
from llm_projector.exchange.upstream import Prepared
from llm_projector.model.answer import Answer
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import Failure, broken_answer, failure_in, failure_in_body
from llm_projector.model.notes import Notes
from llm_projector.wire import jsonio
from llm_projector.wire.framing import DONE, SIGNS_OF_LIFE, FrameTooLarge, Sniffer
from llm_projector.wire.jsonio import Json

_AFTER_ENDING_SECONDS = 0.25
_SIGNS_OF_A_BAD_ANSWER = (Failure, AttributeError, LookupError, TypeError, ValueError)


class Projection:
    def __init__(self, asked: Conversation, prepared: Prepared, outlet: Outlet, notes: Notes, *, routed: bool) -> None:
        recipient, client = prepared.recipient, outlet.dialect
        self.finished = False  # the outlet has had its ending
        self.progress = 0  # rises with each frame that is more than a sign of life
        self.failed_ending: Json | None = None  # the provider's own way to say that it failed, if the client shares it
        self.answer = answer = Answer(
            prepared.conversation.model or asked.model, recipient.name, recipient.dialect.name, notes
        )
        self._outlet = outlet
        self._dialect = recipient.dialect
        self._says_nothing = recipient.dialect.stream(asked).is_preamble
        self._sniffer = Sniffer(line_delimited=recipient.dialect.stream.framing == "lines")
        self._size = self._frames = 0
        self._mended = False
        self._closing: bytes | None = None

        wanted = recipient.settings.reasoning_fallback
        wanted = client.name == "responses" and not recipient.same_dialect if wanted is None else wanted
        answer.reasoning_fallback = wanted and not (asked.output or asked.compacting)
        summarising = asked.compacting and not prepared.conversation.compacting
        relaying = recipient.same_dialect and not (prepared.toolbox.has_stand_ins or summarising)
        relaying &= client.relay.shows_fallback or not answer.reasoning_fallback
        self._reader = recipient.dialect.reader(answer, recipient.settings, translating=not relaying)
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

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > limits.FOLDED_BYTES and type(self._outlet) is JsonOutlet:
            raise broken_answer(
                f"it is too long to fold into one JSON answer ({limits.FOLDED_BYTES // limits.MIB} MiB)"
            )
        try:
            frames = self._sniffer.feed(data)
            passable = self._relay is not None and self._sniffer.splitter.framing == self._outlet.framing
            for (raw, payload, name), value in zip(
                frames, jsonio.loads_each([each[1] for each in frames]), strict=True
            ):
                self._take(raw if passable else None, payload, name, value)
            self.answer.flush()
            if self.answer.ended and (self._relay is None or self._outlet.rewritten or not passable):
                self._finish()
        except _SIGNS_OF_A_BAD_ANSWER as error:
            raise self._verdict(error) from None

    def settle(self) -> None:
        """The provider has gone quiet for longer than `patience`, with its connection still open."""
        if (
            self._sniffer.splitter.framing != "document"
            or jsonio.loads_or_none(self._sniffer.splitter.unfinished()[1]) is not None
        ):
            self.end(reset=False, why="it stalled")

    def end(self, *, reset: bool, why: str) -> None:
        """Nothing more will come. Either the outlet gets its ending, or this raises."""
        try:
            half_frame = not self.answer.ended and self._take_rest(reset=reset)
            if not self.answer.ended:
                self._reader.silence(half_frame=half_frame, reset=reset)
            if not self.answer.ended:
                raise broken_answer(f"{why} before it was complete")
            self._finish()
        except _SIGNS_OF_A_BAD_ANSWER as error:
            raise self._verdict(error) from None

    def _verdict(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            with suppress(TypeError):  # what came before a failure reaches the client however the bytes were split
                self.answer.flush()
            return error
        if isinstance(error, FrameTooLarge | jsonio.BadJson):
            return broken_answer(str(error))
        return broken_answer(f"a frame is not valid {self._dialect.name} ({type(error).__name__})")

    def _take(self, raw: bytes | None, payload: bytes, name: bytes, value: object) -> None:
        if type(value) is dict and not self.answer.ended:
            if name == b"error" and "error" not in value and value.get("type") != "error":
                raise failure_in(value)
            if raw and not name and self._outlet.stream.needs_event_names:
                self.answer.notes.repaired("missing_event_names")
                raw = None
            self._frame(value, raw)
        elif payload == DONE:
            self._done_marker(raw)
        elif not payload:
            if raw and not self.finished:
                self._outlet.send_filler(raw)
        elif not self.answer.ended and payload not in SIGNS_OF_LIFE:
            if name == b"error":
                raise failure_in(value or payload.decode(errors="replace"))
            self._reader.garbage()

    def _frame(self, frame: Json, raw: bytes | None) -> None:
        self._frames += 1
        if self.answer.reason is None:
            self.progress += frame.get("type") != "ping"
        elif not self._says_nothing(frame):
            self.progress += 1
        if (relay := self._relay) is None:
            self._reader.read(frame)
            return
        try:
            self._reader.read(frame)
        except Failure:
            self.failed_ending = frame if relay.is_failed_ending(frame) else None
            raise
        self._pass_on(relay, frame, raw)

    def _pass_on(self, relay: Relay, frame: Json, raw: bytes | None) -> None:
        if (mended := relay.mend(frame)) is None:
            self._outlet.send(frame, raw)
        else:
            self._mended = True
            for each in mended:
                self._outlet.send(each)

    def pass_on_failed_ending(self) -> bool:
        """False if there is none, or if it is too malformed to mend."""
        if not (self._relay and self.failed_ending):
            return False
        try:
            self._pass_on(self._relay, self.failed_ending, None)
        except _SIGNS_OF_A_BAD_ANSWER:
            return False
        self._outlet.finish(None)
        return True

    def _done_marker(self, raw: bytes | None) -> None:
        if not self.answer.ended:
            self._reader.done_marker()
        if not self.answer.ended:
            raise broken_answer("it says [DONE] before it is complete" if self._frames else "it is empty")
        self._closing = raw
        self._finish()

    def _take_rest(self, *, reset: bool) -> bool:
        """Reads what followed the last frame, and says whether that was half a frame."""
        splitter = self._sniffer.splitter
        raw, payload, name = splitter.unfinished()
        if not payload:
            self._closing = raw if splitter.framing == self._outlet.framing == "array" and self._relay else None
            return False
        value = jsonio.loads_or_none(payload)
        if value is None and payload != DONE:
            if not self._frames and not payload.startswith((b"{", b"[", b"d", b"e")):
                raise failure_in_body(payload, 502)  # an error page, sent as a success
            return True
        if splitter.framing == "document" and reset:
            return True  # it parses, but its body never ended
        if splitter.framing != "document" or type(value) is not dict:
            self._take(None, payload, name, value)
            return False
        for frame in self._dialect.unfold(value):
            self._frame(frame, None)
        self._reader.whole_document()
        if self._relay and not self._mended and self._outlet.framing == "document":
            self._closing = raw
        return False

    def _finish(self) -> None:
        if self.finished:
            return
        missing = self._relay.ending() if self._relay else []
        is_streamed = self._sniffer.splitter.framing == self._outlet.framing == "sse"
        if self._relay and is_streamed and self._outlet.stream.done_marker == "always" and not self._closing:
            self.answer.notes.repaired("missing_done_marker")
        for frame in missing:
            self._outlet.send(frame)
        self._outlet.finish(None if missing else self._closing)
        self.finished = True
