"""Where a client's frames go: into a stream, into WebSocket messages, or into one JSON answer."""

import math

from llm_projector.dialects.base import Dialect
from llm_projector.exchange.messages import Headers, Reply, json_reply
from llm_projector.model.conversation import Conversation
from llm_projector.model.failure import Failure
from llm_projector.wire import jsonio
from llm_projector.wire.framing import DONE, Framing
from llm_projector.wire.jsonio import Json

_CONTENT_TYPES = {
    "sse": "text/event-stream; charset=utf-8",
    "lines": "application/x-ndjson",
    "array": "application/json",
}
_MOST_HELD_FRAMES = 100


def error_reply(dialect: Dialect, failure: Failure, headers: Headers | None = None) -> Reply:
    headers = list(headers or ())
    if failure.retry_after is not None and "retry-after" not in dict(headers):
        headers.append(("retry-after", str(math.ceil(failure.retry_after))))
    return json_reply(failure.status, failure.source or dialect.error_body(failure), headers)


class Outlet:
    framing: Framing | None = None  # a provider's bytes in this framing can pass as they are

    def __init__(self, dialect: Dialect, asked: Conversation) -> None:
        self.dialect = dialect
        self.stream = dialect.stream(asked)
        self.reply: Reply | None = None  # set once the status is settled
        self.headers: Headers = []  # those of the provider's that the client gets too
        self.output: list[bytes] = []
        self.last_words = b""  # to be sent after a pause, in a network chunk of their own
        self.committed = False  # content has reached the client, so no other provider can take over
        self.rewritten = False
        self.frames_sent = 0

    def send(self, frame: Json, raw: bytes | None = None) -> None:
        """`raw` is the frame as the provider sent it, if nothing in it has changed."""
        raise NotImplementedError

    def send_filler(self, raw: bytes) -> None:
        """A provider's comment or blank line."""

    def restart(self) -> None:
        """Another attempt begins."""

    def keepalive(self, seconds_without_content: float) -> None:
        """One JSON answer has no keep-alive: it would cost a later failure its status."""

    def finish(self, closing: bytes | None) -> None:
        """`closing` is what ended a relayed stream: its own `[DONE]` or `]`; or a relayed JSON answer, whole."""
        raise NotImplementedError

    def fail(self, failure: Failure) -> None:
        self.reply = error_reply(self.dialect, failure, self.headers)


class JsonOutlet(Outlet):
    framing = "document"

    def __init__(self, dialect: Dialect, asked: Conversation) -> None:
        super().__init__(dialect, asked)
        self._frames: list[Json] = []

    def send(self, frame: Json, raw: bytes | None = None) -> None:
        self._frames.append(frame)

    def restart(self) -> None:
        self._frames.clear()

    def finish(self, closing: bytes | None) -> None:
        whole = self.stream.final = self.dialect.fold(self._frames)
        self.reply = Reply(200, [("content-type", "application/json"), *self.headers], closing or jsonio.dumps(whole))


class _LiveOutlet(Outlet):
    """Holds back frames that say nothing yet, so that an early failure keeps a real HTTP status."""

    def __init__(self, dialect: Dialect, asked: Conversation) -> None:
        super().__init__(dialect, asked)
        self._held: list[tuple[Json | None, bytes | None]] = []

    def send(self, frame: Json, raw: bytes | None = None) -> None:
        if not self.committed:
            if self.stream.is_preamble(frame):
                self._hold(frame, raw)
                return
            self.committed = True
            self._open()
        self._admit(frame, raw)

    def restart(self) -> None:
        self._held.clear()

    def keepalive(self, seconds_without_content: float) -> None:
        self._open()
        signs_of_life = self.stream.keepalive(seconds_without_content)
        if isinstance(signs_of_life, bytes):
            self.output.append(signs_of_life)
        else:
            for frame in signs_of_life:
                self._write(frame, None)

    def _hold(self, frame: Json | None, raw: bytes | None) -> None:
        self._held.append((frame, raw))
        if self.reply or len(self._held) > _MOST_HELD_FRAMES:
            self._open()

    def _open(self) -> None:
        self.reply = self.reply or Reply(200, self._stream_headers())
        held, self._held = self._held, []
        for frame, raw in held:
            if frame is None:
                self.output.append(raw or b"")
            else:
                self._admit(frame, raw)

    def _admit(self, frame: Json, raw: bytes | None) -> None:
        if (admitted := self.stream.admit(frame)) is None:
            self._write(frame, raw)
        else:
            for each in admitted:
                self._write(each, None)

    def _stream_headers(self) -> Headers:
        return self.headers

    def _write(self, frame: Json, raw: bytes | None) -> None:
        raise NotImplementedError


class StreamOutlet(_LiveOutlet):
    def __init__(self, dialect: Dialect, asked: Conversation) -> None:
        super().__init__(dialect, asked)
        self.framing: Framing = "array" if asked.endpoint.array else self.stream.framing

    def send_filler(self, raw: bytes) -> None:
        if self.stream.takes_comments or (raw.isspace() and self.framing != "lines"):
            self._hold(None, raw.decode(errors="replace").encode())  # an SDK fails on bytes that are not UTF-8

    def finish(self, closing: bytes | None) -> None:
        self._open()
        marker = self.stream.done_marker
        if self.framing == "array":
            self.output.append(closing or b"]")
        elif marker == "always" or (marker == "if_rewritten" and (self.rewritten or closing)):
            self.output.append(closing or b"data: %b\n\n" % DONE)

    def fail(self, failure: Failure) -> None:
        if self.reply is None:
            super().fail(failure)
        elif self.stream.bare_errors and self.framing == "sse":
            self.last_words = b"".join(jsonio.dumps(frame) + b"\n" for frame in self.stream.failure(failure))
        else:
            for frame in self.stream.failure(failure):
                self._write(frame, None)
            self.finish(None)

    def _stream_headers(self) -> Headers:
        return [("content-type", _CONTENT_TYPES[self.framing]), ("cache-control", "no-cache"), *self.headers]

    def _write(self, frame: Json, raw: bytes | None) -> None:
        separator = b"," if self.frames_sent else b"["
        self.frames_sent += 1
        if raw is not None and (self.framing != "array" or raw.lstrip().startswith(separator)):
            self.output.append(raw)
            return
        self.rewritten = True
        data = jsonio.dumps(frame)
        if self.framing == "lines":
            self.output.append(data + b"\n")
        elif self.framing == "array":
            self.output.append(separator + data + b"\r\n")
        elif self.stream.names_events and (name := str(frame.get("type"))).isprintable():
            self.output.append(b"event: %b\ndata: %b\n\n" % (name.encode(), data))
        else:
            self.output.append(b"data: %b\n\n" % data)


class SocketOutlet(_LiveOutlet):
    """Each entry of `output` is one text message."""

    def finish(self, closing: bytes | None) -> None:
        self._open()

    def fail(self, failure: Failure) -> None:
        self.reply = self.reply or Reply(failure.status, [])
        self.output.append(socket_error(self.dialect, failure, self.headers))

    def _write(self, frame: Json, raw: bytes | None) -> None:
        self.frames_sent += 1
        self.output.append(jsonio.dumps(frame))


def socket_error(dialect: Dialect, failure: Failure, headers: Headers | None = None) -> bytes:
    said = dict(error_reply(dialect, failure, headers).headers)
    allowed = {
        name: value for name, value in said.items() if name.startswith(("retry-after", "x-ratelimit-", "x-request-id"))
    }
    return jsonio.dumps({"type": "error", "status": failure.status, **dialect.error_body(failure), "headers": allowed})
