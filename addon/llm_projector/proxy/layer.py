"""mitmproxy's HTTP layer, with what its stream callback lacks: timers, retries, and an ending after a reset.

This and the layers beside it build on mitmproxy's private API, which is why its version is capped.
"""

import asyncio
import math
import time
from collections import defaultdict
from functools import partial
from typing import Any

from mitmproxy import ctx, http
from mitmproxy.addons import next_layer
from mitmproxy.connection import Connection
from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as h
from mitmproxy.proxy.server import ConnectionHandler

from llm_projector.exchange.attempt import Attempt
from llm_projector.proxy import handler
from llm_projector.proxy.bodies import added_to_request
from llm_projector.proxy.driver import Driver
from llm_projector.proxy.leg import Leg
from llm_projector.proxy.runtime import Runtime
from llm_projector.proxy.stream import ClientStream
from llm_projector.proxy.throttle import Throttle

_CONNECTIONS_PER_HOST = 1024  # mitmproxy's 5 would queue an HTTP/2 client's sixth stream
_LARGEST_MERGED_WRITE = 64 * 1024


def install(runtime: Runtime | None) -> None:
    """Replaces the layer wherever mitmproxy builds it: no hook reaches client replay. None undoes it."""
    factory: Any = partial(ProjectorLayer, runtime=runtime) if runtime else h.HttpLayer
    for module in (layers, next_layer):
        vars(module)["HttpLayer"] = factory
    handler.install(ours=runtime is not None)


class ProjectorLayer(h.HttpLayer):
    def __init__(self, context: Context, mode: h.HTTPMode, runtime: Runtime) -> None:
        super().__init__(context, mode)
        self.runtime = runtime
        self._handler: ConnectionHandler | None = ctx.master.addons.get("proxyserver").connections.get(
            context.client.id
        )
        self.throttle = Throttle(self._handler, context.client, self._unsent_bytes)
        self._drivers: set[Driver] = set()
        self._awake: set[Driver] = set()
        self._timers: dict[commands.Command, float] = {}
        self._next_timer = math.inf
        self._legs_made = 0
        if self._handler and not self._handler.max_conns:
            self._handler.max_conns = defaultdict(lambda: asyncio.Semaphore(_CONNECTIONS_PER_HOST))

    def wake(self, driver: Driver) -> None:
        self._awake.add(driver)

    def new_leg(self, attempt: Attempt, driver: Driver) -> Leg:
        self._legs_made += 1
        stream_id = -self._legs_made  # no client's is negative
        leg = Leg(self.context.fork(), stream_id, attempt, self, driver.flow, partial(self._awake.add, driver))
        self.streams[leg.stream_id] = leg  # type: ignore[assignment]
        return leg

    def is_chunking(self, flow: http.HTTPFlow) -> bool:
        """Whether this flow's headers have gone out, and its body goes in HTTP/1.1 chunks that nothing watches."""
        client = self.connections[self.context.client]
        if self.runtime.is_watched or type(client) is not h.Http1Server or client.response is not flow.response:
            return False
        return flow.response is not None and "transfer-encoding" in flow.response.headers

    def make_stream(self, stream_id: int) -> layer.CommandGenerator[None]:
        stream = self.streams[stream_id] = ClientStream(self.context.fork(), stream_id, self)
        yield from self.event_to_child(stream, events.Start())

    def event_to_child(self, child: layer.Layer, event: events.Event) -> layer.CommandGenerator[None]:
        if type(event) is h.RequestHeaders and event.stream_id > 0 and not isinstance(child, h.HttpStream):
            event.request = self.runtime.vault.restored(self.streams[event.stream_id].flow)  # it is passing through
        return super().event_to_child(child, event)

    def get_connection(self, event: h.GetHttpConnection, *, reuse: bool = True) -> layer.CommandGenerator[None]:
        """One request at a time on each, so that slowing one stream slows no other; and a failure is not remembered."""
        if self.runtime.via:
            event.via = self.runtime.via(event.address[0], event.tls)
        for connection, child in self.connections.items():
            if event.connection_spec_matches(connection) and connection.connected and _is_idle(child):
                stream = self.command_sources.pop(event)
                return self.event_to_child(stream, h.GetHttpConnectionCompleted(event, (connection, None)))
        return super().get_connection(event, reuse=False)

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        """Everything that one event produces for a peer goes out in one write."""
        unsent: commands.SendData | None = None
        for command in self._commands(event):
            if type(command) is commands.SendData and len(command.data) < _LARGEST_MERGED_WRITE:
                if unsent and unsent.connection is command.connection and len(unsent.data) < _LARGEST_MERGED_WRITE:
                    unsent.data += command.data
                    continue
                unsent, command = command, unsent
                if command:
                    yield command
                continue
            if unsent:
                yield unsent
                unsent = None
            yield command
        if unsent:
            yield unsent

    def _commands(self, event: events.Event) -> layer.CommandGenerator[None]:
        on_time = False
        if type(event) is events.DataReceived and (child := self.connections.get(event.connection)):
            if type(child) is not h.Http1Server or not added_to_request(
                child, self.streams.get(child.stream_id), event.data
            ):
                yield from super().event_to_child(child, event)
        elif type(event) is events.Wakeup and event.command in self._timers:
            del self._timers[event.command]
            self._next_timer = min(self._timers.values(), default=math.inf)
            self._awake |= self._drivers
            on_time = True
        elif not (isinstance(event, events.MessageInjected) and event.flow.server_conn not in self.connections):
            if type(event) is events.OpenConnectionCompleted:
                self._forget_closed_connections()
            yield from super()._handle_event(event)
        while self._awake:
            driver = self._awake.pop()
            now = time.monotonic()
            yield from driver.run(now, on_time=on_time)
            if driver.is_finished:
                self._drivers.discard(driver)
                continue
            self._drivers.add(driver)
            # Timers cannot be cancelled, so one is set only if it must ring before those that already are.
            if (deadline := driver.deadline) < self._next_timer:
                timer = commands.RequestWakeup(max(deadline - now, 0.002))
                self._timers[timer] = self._next_timer = deadline
                yield timer

    def _forget_closed_connections(self) -> None:
        in_use = {self.context.client, self.context.server, *self.waiting_for_establishment}
        in_use.update(stream.context.server for stream in self.streams.values())
        for connection in [each for each in self.connections if each not in in_use and _is_gone(each)]:
            del self.connections[connection]
            if self._handler and not connection.peername:
                self._handler.transports.pop(connection, None)

    def _unsent_bytes(self, stream_id: int) -> int:
        client = self.connections[self.context.client] if self.context.client.alpn == b"h2" else None
        if type(client) is not h.Http2Server:
            return 0
        return sum(len(piece.data) for piece in client.h2_conn.stream_buffers.get(stream_id, ()))


def _is_idle(connection_layer: layer.Layer) -> bool:
    protocol = connection_layer.context.layers[-1]
    if isinstance(protocol, h.Http2Client):
        return not protocol.h2_conn.open_outbound_streams
    return isinstance(protocol, h.Http1Client) and protocol.stream_id is None


def _is_gone(connection: Connection) -> bool:
    return connection.timestamp_end is not None or (connection.error is not None and connection.peername is None)
