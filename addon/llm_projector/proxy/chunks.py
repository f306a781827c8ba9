"""HTTP/1.1 chunks in and out, in one step each way. mitmproxy passes every chunk through a dozen generators."""

import re
from collections.abc import Callable

from h11 import Data, EndOfMessage
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.layers.http import Http1Client

_SMALL_CHUNK = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,3})\r\n")
_START_OF_SMALL_CHUNK = re.compile(rb"([1-9a-fA-F][0-9a-fA-F]{0,3}\r?)?")


def as_chunk(client: Connection, pieces: list[bytes]) -> commands.SendData:
    """Empties the list, which must hold something: an empty chunk would end the response."""
    data = b"".join(pieces)
    pieces.clear()
    return commands.SendData(client, b"%x\r\n%b\r\n" % (len(data), data))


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
        vars(connection)["read_body"] = self.read_body

    def read_body(self, event: events.Event) -> layer.CommandGenerator[None]:
        connection = self._connection
        if type(event) is events.DataReceived and self._gather(bytes(connection.buf)):
            return
        del connection.read_body
        connection.state, connection.body_reader = connection.read_body, _WithoutTrailers()
        yield from connection.read_body(events.DataReceived(connection.conn, b""))
        if type(event) is not events.DataReceived:
            yield from connection.state(event)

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
        if position:
            self._connection.buf.maybe_extract_at_most(position)
            self._on_news()
        if header:
            return len(data) < end + 2
        return position == len(data) or _START_OF_SMALL_CHUNK.fullmatch(data, position) is not None
