"""Two methods of mitmproxy's connection handler, without waiting for their locks.

Both locks are fair, so once one task has to wait, every later read of that client waits a turn of the loop too. And a
reader that is cancelled while it waits never reports that its connection has closed, which would hang its stream.
"""

from collections import deque

from mitmproxy.proxy.events import Event
from mitmproxy.proxy.server import ConnectionHandler

_ORIGINALS = {"server_event": ConnectionHandler.server_event, "drain_writers": ConnectionHandler.drain_writers}
_deliver = ConnectionHandler.server_event


def install(*, ours: bool) -> None:
    methods = {"server_event": _server_event, "drain_writers": _drain_writers} if ours else _ORIGINALS
    for name, method in methods.items():
        setattr(ConnectionHandler, name, method)


async def _server_event(handler: ConnectionHandler, event: Event) -> None:
    if (queue := vars(handler).get("queued_events")) is None:
        queue = vars(handler)["queued_events"] = deque()
    queue.append(event)
    if len(queue) == 1:  # otherwise the call that we are inside of will deliver it
        while queue:
            await _deliver(handler, queue[0])
            queue.popleft()


async def _drain_writers(handler: ConnectionHandler) -> None:
    for streams in list(handler.transports.values()):
        if (writer := streams.writer) and not writer.is_closing():
            try:
                await writer.drain()
            except OSError as error:
                if streams.handler:
                    streams.handler.cancel(f"Error sending data: {error}")
