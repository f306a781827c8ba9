"""mitmproxy's connection handler, with larger reads and without waiting for its two locks.

Both locks are fair, so once one task has to wait, every later read of that client waits a turn of the loop too. And a
reader that is cancelled while it waits never reports that its connection has closed, which would hang its stream.
"""

import asyncio
from collections import deque

from mitmproxy.connection import Connection
from mitmproxy.proxy.events import Event
from mitmproxy.proxy.server import ConnectionHandler

_LARGEST_READ = 512 * 1024
_ORIGINALS = {name: getattr(ConnectionHandler, name) for name in ("server_event", "drain_writers", "handle_connection")}


def install(*, ours: bool) -> None:
    methods = {"server_event": _server_event, "drain_writers": _drain_writers, "handle_connection": _handle_connection}
    for name, method in (methods if ours else _ORIGINALS).items():
        setattr(ConnectionHandler, name, method)


async def _handle_connection(handler: ConnectionHandler, connection: Connection) -> None:
    """A long history would otherwise pass through every layer 64 KiB at a time."""
    reader = handler.transports[connection].reader
    if connection is handler.client and isinstance(reader, asyncio.StreamReader):
        read = reader.read
        vars(reader)["read"] = lambda _size: read(_LARGEST_READ)
    await _ORIGINALS["handle_connection"](handler, connection)


async def _server_event(handler: ConnectionHandler, event: Event) -> None:
    if (queue := vars(handler).get("queued_events")) is None:
        queue = vars(handler)["queued_events"] = deque()
    queue.append(event)
    if len(queue) == 1:  # otherwise the call that we are inside of will deliver it
        while queue:
            await _ORIGINALS["server_event"](handler, queue[0])
            queue.popleft()


async def _drain_writers(handler: ConnectionHandler) -> None:
    for streams in list(handler.transports.values()):
        if (writer := streams.writer) and not writer.is_closing():
            try:
                await writer.drain()
            except OSError as error:
                if streams.handler:
                    streams.handler.cancel(f"Error sending data: {error}")
