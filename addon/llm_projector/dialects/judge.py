"""Takes a successful response's bytes to its dialect's reader, and says whether they make a whole answer."""

from collections.abc import Callable
from contextlib import suppress

from llm_projector.dialects.base import Dialect, Reader
from llm_projector.model.failure import Failure, broken_answer, failure_in, failure_in_body
from llm_projector.wire import jsonio
from llm_projector.wire.framing import DONE, Frame, FrameTooLarge, Sniffer
from llm_projector.wire.jsonio import Json

SIGNS_OF_A_BAD_ANSWER = (Failure, AttributeError, LookupError, TypeError, ValueError)
_SIGNS_OF_LIFE = (b"ping", b"keep-alive", b"keepalive", b"null")  # payloads that say nothing

type Onlooker = Callable[[Frame, Json | None], None]  # gets each frame that passed, with its JSON if that was read


class Judge:
    """`feed` and `end` raise SIGNS_OF_A_BAD_ANSWER, which `verdict` puts into words."""

    def __init__(self, dialect: Dialect, reader: Reader) -> None:
        self.sniffer = Sniffer(line_delimited=dialect.stream.framing == "lines")
        self.last_read: Json | None = None
        self._dialect = dialect
        self._reader = reader
        self._answer = reader.answer

    def feed(self, data: bytes, onlooker: Onlooker | None) -> list[object]:
        """Returns the values of the frames that these bytes completed."""
        frames = self.sniffer.feed(data)
        values = jsonio.loads_each([frame[1] for frame in frames])
        self._take(frames, values, onlooker)
        self._answer.flush()
        return values

    def end(self, onlooker: Onlooker | None, *, reset: bool, why: str) -> None:
        half_frame = not self._answer.ended and self._take_rest(onlooker, reset=reset)
        if not self._answer.ended:
            self._reader.silence(half_frame=half_frame, reset=reset)
        if not self._answer.ended:
            raise broken_answer(f"{why} before it was complete")

    def verdict(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            with suppress(TypeError):  # what came before a failure reaches the client however the bytes were split
                self._answer.flush()
            return error
        if isinstance(error, FrameTooLarge | jsonio.BadJson):
            return broken_answer(str(error))
        return broken_answer(f"a frame is not valid {self._dialect.name} ({type(error).__name__})")

    def _take(self, frames: list[Frame], values: list[object], onlooker: Onlooker | None) -> None:
        answer, read = self._answer, self._reader.read
        for frame, value in zip(frames, values, strict=True):
            if type(value) is dict and not answer.ended:
                if frame[2] == b"error" and "error" not in value and value.get("type") != "error":
                    raise failure_in(value)
                self.last_read = value
                read(value)
            else:
                self._take_other(frame, value)
                value = None
            if onlooker:
                onlooker(frame, value)

    def _take_other(self, frame: Frame, value: object) -> None:
        _, payload, name = frame
        if self._answer.ended or not payload or payload in _SIGNS_OF_LIFE:
            return
        if payload == DONE:
            self._reader.done_marker()
            if not self._answer.ended:
                raise broken_answer("it is empty" if self.last_read is None else "it says [DONE] before it is complete")
        elif name == b"error":
            raise failure_in(value or payload.decode(errors="replace"))
        else:
            self._reader.garbage()

    def _take_rest(self, onlooker: Onlooker | None, *, reset: bool) -> bool:
        """Reads what followed the last frame, and says whether that was half a frame."""
        splitter = self.sniffer.splitter
        _, payload, name = splitter.unfinished()
        if not payload:
            return False
        value = jsonio.loads_or_none(payload)
        if value is None and payload != DONE:
            if self.last_read is None and not payload.startswith((b"{", b"[", b"d", b"e")):
                raise failure_in_body(payload, 502)  # an error page, sent as a success
            return True
        if splitter.framing == "document" and reset:
            return True  # it parses, but its body never ended
        if splitter.framing == "document" and type(value) is dict:
            unfolded: list[object] = [*self._dialect.unfold(value)]
            self._take([(None, b"", b"")] * len(unfolded), unfolded, onlooker)
            self._reader.whole_document()
        else:
            self._take([(None, payload, name)], [value], onlooker)
        return False
