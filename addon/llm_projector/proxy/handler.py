"""mitmproxy's connection handler, without its waits: for two locks, and for a turn of the loop after each read.

Both locks are fair, so once one task has to wait, every later read of that client waits too. And a reader that is
cancelled while it waits never reports that its connection has closed, which would hang its stream.
"""

import asyncio
from collections import deque
from typing import Any

from mitmproxy.connection import Connection
from mitmproxy.proxy.events import DataReceived, Event
from mitmproxy.proxy.server import ConnectionHandler

_ORIGINALS = {name: getattr(ConnectionHandler, name) for name in ("server_event", "drain_writers", "handle_connection")}


def install(*, ours: bool) -> None:
    methods = {"server_event": _server_event, "drain_writers": _drain_writers, "handle_connection": _handle_connection}
    for name, method in (methods if ours else _ORIGINALS).items():
        setattr(ConnectionHandler, name, method)


def read_now(handler: ConnectionHandler, connection: Connection) -> None:
    """Delivers what waits in a paused connection's socket, if it can. Resuming costs a turn of the loop as well."""
    streams: Any = handler.transports[connection]
    if _is_waiting(streams.reader, handler) and hasattr(transport := streams.writer.transport, "_read_ready"):
        transport._read_ready()


async def _handle_connection(handler: ConnectionHandler, connection: Connection) -> None:
    """Data goes straight to the layers whenever mitmproxy's own loop would do no more than pass it on."""
    reader = handler.transports[connection].reader
    if not isinstance(reader, asyncio.StreamReader):
        await _ORIGINALS["handle_connection"](handler, connection)
        return

    def feed_data(data: bytes) -> None:
        if _is_waiting(reader, handler):
            _deliver(handler, DataReceived(connection, data))
        else:
            asyncio.StreamReader.feed_data(reader, data)

    vars(reader)["feed_data"] = feed_data
    try:
        await _ORIGINALS["handle_connection"](handler, connection)
    finally:
        del reader.feed_data


def _is_waiting(reader: Any, handler: ConnectionHandler) -> bool:
    """Whether that loop holds no earlier data, and would not have to wait for a peer that lags behind."""
    is_installed = ConnectionHandler.server_event is _server_event  # connections outlive the addon
    if not is_installed or reader._waiter is None or reader._waiter.done():
        return False
    for streams in handler.transports.values():
        writer: Any = streams.writer
        if writer and (not isinstance(streams.writer, asyncio.StreamWriter) or writer._protocol._paused):
            return False
    return True


def _deliver(handler: ConnectionHandler, event: Event) -> None:
    if (queue := vars(handler).get("queued_events")) is None:
        queue = vars(handler)["queued_events"] = deque()
    queue.append(event)
    if len(queue) == 1:  # otherwise the call that we are inside of will deliver it
        while queue:
            next(_ORIGINALS["server_event"](handler, queue[0]).__await__(), None)  # its lock is free, so it never waits
            queue.popleft()


async def _server_event(handler: ConnectionHandler, event: Event) -> None:
    _deliver(handler, event)


async def _drain_writers(handler: ConnectionHandler) -> None:
    for streams in list(handler.transports.values()):
        if (writer := streams.writer) and not writer.is_closing():
            try:
                await writer.drain()
            except OSError as error:
                if streams.handler:
                    streams.handler.cancel(f"Error sending data: {error}")
