"""HTTP/1.1 bodies in and out, in one step each way. mitmproxy passes every piece through a dozen generators."""

import re
from collections.abc import Callable

from h11 import Data, EndOfMessage
from h11._readers import ChunkedReader, ContentLengthReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers.http import Http1Client, Http1Server, HttpStream

_SMALL_CHUNK = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,3})\r\n")
_START_OF_SMALL_CHUNK = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,3}\r?)?")


def as_chunk(client: Connection, pieces: list[bytes]) -> commands.SendData:
    """Empties the list, which must hold something: an empty chunk would end the response."""
    data = b"".join(pieces)
    pieces.clear()
    return commands.SendData(client, b"%x\r\n%b\r\n" % (len(data), data))


def added_to_request(client: Http1Server, stream: HttpStream | None, data: bytes) -> bool:
    """Takes the middle of a body whose declared length has passed the size checks, sparing it three copies."""
    if stream is None or stream._paused or stream.client_state != stream.state_consume_request_body or client.buf:
        return False
    if type(reader := client.body_reader) is not ContentLengthReader or len(data) >= reader._remaining:
        return False
    reader._remaining -= len(data)
    stream.request_body_buf += data
    return True


class _WithoutTrailers(ChunkedReader):
    """mitmproxy raises on HTTP/1.1 trailers."""

    def __call__(self, buf: ReceiveBuffer) -> Data | EndOfMessage | None:
        event = super().__call__(buf)
        return EndOfMessage() if isinstance(event, EndOfMessage) else event


class ChunkGatherer:
    """Reads one chunked body until it meets anything but a small, plain chunk, and leaves the rest to mitmproxy."""

    def __init__(self, connection: Http1Client, received: list[bytes], on_news: Callable[[], None]) -> None:
        self._connection = connection
        self._received = received
        self._on_news = on_news
        self._rest = b""
        vars(connection)["read_body"] = self._take_over

    def _take_over(self, _event: events.Event) -> layer.CommandGenerator[None]:
        """Called once, when mitmproxy has read the head."""
        connection = self._connection
        del connection.read_body
        connection.state, connection.body_reader = connection.read_body, _WithoutTrailers()
        vars(connection)["_handle_event"] = self._handle_event
        after_head = connection.buf.maybe_extract_at_most(len(connection.buf)) or b""
        return self._handle_event(events.DataReceived(connection.conn, bytes(after_head)))

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if type(event) is events.DataReceived and self._gather(self._rest + event.data):
            return
        connection = self._connection
        del connection._handle_event
        yield from connection._handle_event(events.DataReceived(connection.conn, self._rest))
        if type(event) is not events.DataReceived:
            yield from connection._handle_event(event)

    def _gather(self, data: bytes) -> bool:
        """Whether what is left is at most the start of another small chunk."""
        position, add, find_header = 0, self._received.append, _SMALL_CHUNK.match
        while header := find_header(data, position):
            start = header.end()
            end = start + int(header[1], 16)
            if not data.startswith(b"\r\n", end):
                break
            add(data[start:end])
            position = end + 2
        self._rest = data[position:]
        if position:
            self._on_news()
        if header:
            return len(data) < end + 2
        return not self._rest or _START_OF_SMALL_CHUNK.fullmatch(self._rest) is not None
