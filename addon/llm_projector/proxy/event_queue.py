"""Delivers a connection's events in order, without ever waiting for mitmproxy's lock.

mitmproxy makes an event that arises inside another wait on a fair lock. Every later event of that client then waits a
turn of the loop too, and a reader that is cancelled while it waits never reports that its connection has closed.
"""

from collections import deque

from mitmproxy.proxy.events import Event
from mitmproxy.proxy.server import ConnectionHandler

locked_server_event = ConnectionHandler.server_event


async def server_event(handler: ConnectionHandler, event: Event) -> None:
    if (queue := vars(handler).get("queued_events")) is None:
        queue = vars(handler)["queued_events"] = deque()
    queue.append(event)
    if len(queue) == 1:  # otherwise the call that we are inside of will deliver it
        while queue:
            await locked_server_event(handler, queue[0])
            queue.popleft()
