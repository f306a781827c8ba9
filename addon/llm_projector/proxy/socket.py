"""A client's WebSocket that ends here. Each turn on it is an exchange, shown as a flow of its own."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import wsproto
from mitmproxy import http
from mitmproxy.proxy import commands, events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as h
from mitmproxy.proxy.layers.websocket import WebsocketEndHook, WebsocketStartHook
from mitmproxy.websocket import WebSocketMessage
from wsproto.events import CloseConnection, Ping, TextMessage
from wsproto.frame_protocol import CloseReason, Opcode
from wsproto.utilities import generate_accept_token

from llm_projector import limits
from llm_projector.dialects import DIALECTS
from llm_projector.exchange import intake, session
from llm_projector.exchange.messages import Reply, Request
from llm_projector.exchange.outlets import error_reply
from llm_projector.model.failure import Failure
from llm_projector.proxy import flows
from llm_projector.proxy.driver import Driver, Output
from llm_projector.wire import jsonio
from llm_projector.wire.jsonio import Json

if TYPE_CHECKING:
    from llm_projector.proxy.layer import ProjectorLayer

DISABLED = error_reply(DIALECTS["responses"], Failure(426, "mitmproxy's websocket option is off. Use HTTP."))


def accept(upgrade: Request) -> Reply:
    """Without compression, which would only cost CPU on this machine."""
    token = generate_accept_token(upgrade.header("sec-websocket-key").encode("latin-1")).decode()
    return Reply(101, [("upgrade", "websocket"), ("connection", "Upgrade"), ("sec-websocket-accept", token)])


class SocketLayer(layer.Layer):
    def __init__(self, context: Context, stream: h.HttpStream, upgrade: Request, parent: "ProjectorLayer") -> None:
        super().__init__(context)
        self._stream = stream
        self._flow = stream.flow
        self._upgrade = upgrade
        self._layer = parent
        self._runtime = parent.runtime
        self._socket = wsproto.Connection(wsproto.ConnectionType.SERVER)
        self._pieces: list[str] = []
        self._size = 0
        self._driver: Driver | None = None
        self._kept: list[bytes] = []
        self._closed = False

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if self._closed:
            return
        if isinstance(event, Output):
            if event.driver is self._driver:
                yield from self._deliver(event.driver)
        elif isinstance(event, events.Start):
            yield WebsocketStartHook(self._flow)
        else:
            self._socket.receive_data(event.data if isinstance(event, events.DataReceived) else None)
            for received in self._socket.events():
                yield from self._receive(received)
                if self._closed:
                    return

    def _receive(self, received: wsproto.events.Event) -> layer.CommandGenerator[None]:
        is_open = self._socket.state is wsproto.ConnectionState.OPEN
        if isinstance(received, TextMessage) and is_open:
            yield from self._text(received)
        elif isinstance(received, Ping) and is_open:
            yield commands.SendData(self.context.client, self._socket.send(received.response()))
        elif isinstance(received, CloseConnection):
            self._end_turn()
            if is_open or self._socket.state is wsproto.ConnectionState.REMOTE_CLOSING:
                yield commands.SendData(self.context.client, self._socket.send(received.response()))
            self._closed, self._flow.live = True, False
            if record := self._flow.websocket:
                record.closed_by_client, record.close_code, record.timestamp_end = True, received.code, time.time()
            yield commands.CloseConnection(self.context.client)
            flows.announce(WebsocketEndHook(self._flow))

    def _text(self, piece: TextMessage) -> layer.CommandGenerator[None]:
        self._pieces.append(piece.data)
        self._size += len(piece.data) if piece.data.isascii() else len(piece.data.encode())
        if self._size > limits.SOCKET_MESSAGE_BYTES:
            self._pieces.clear()
            self._end_turn()
            yield self._messages([session.refusal(intake.too_large(limits.SOCKET_MESSAGE_BYTES))])
            yield commands.SendData(
                self.context.client, self._socket.send(CloseConnection(CloseReason.MESSAGE_TOO_BIG))
            )
        elif piece.message_finished:
            message, self._pieces, self._size = "".join(self._pieces), [], 0
            if self._runtime.is_watched:
                self._record(message.encode(), from_client=True)
            if (turn := session.turn_in(message)) is not None:
                self._end_turn()
                yield from self._start_turn(turn)

    def _start_turn(self, turn: Json) -> layer.CommandGenerator[None]:
        trusted = flows.is_trusted(self._flow)
        started = session.start(turn, self._upgrade, self._runtime.shared, time.monotonic(), trusted_peer=trusted)
        if isinstance(started, list):
            yield self._messages(started)
            return
        flow = self._flow
        if self._runtime.is_watched:
            flow = http.HTTPFlow(self.context.client, self.context.server, live=True)
            headers = [("content-type", "application/json")]
            shown = replace(self._upgrade, method="POST", headers=headers)
            with suppress(jsonio.BadJson):  # nested too deeply, which the exchange reports
                shown.body = jsonio.dumps(turn)
            flow.request = flows.as_request(shown)
            self._runtime.vault.take_from(flow)
            flows.announce(h.HttpRequestHeadersHook(flow))
        self._driver = Driver(started, self._stream, flow, self._layer)

    def _deliver(self, driver: Driver) -> layer.CommandGenerator[None]:
        if output := driver.exchange.outlet.output:
            if driver.flow is not self._flow:
                self._kept += output
            yield self._messages(output)
            output.clear()
        if driver.exchange.done:
            self._end_turn()

    def _end_turn(self) -> None:
        if (driver := self._driver) is None:
            return
        kept, self._kept, self._driver = self._kept, [], None
        driver.cancel(time.monotonic())
        if (flow := driver.flow) is not self._flow:
            reply = driver.exchange.outlet.reply
            body = b"".join(b"data: %b\n\n" % message for message in kept)
            shown = Reply(reply.status if reply else 499, [("content-type", "text/event-stream")], body)
            flow.response, flow.live = flows.as_response(shown, flow.request), False
            flow.response.timestamp_end = time.time()
            flows.annotate(flow, driver.exchange.report)
            flows.announce(h.HttpResponseHook(flow))

    def _messages(self, messages: list[bytes]) -> commands.SendData:
        for message in messages if self._runtime.is_watched else ():
            self._record(message, from_client=False)
        data = b"".join([self._socket.send(TextMessage(message.decode())) for message in messages])
        return commands.SendData(self.context.client, data)

    def _record(self, message: bytes, *, from_client: bool) -> None:
        if self._flow.websocket:
            self._flow.websocket.messages.append(WebSocketMessage(Opcode.TEXT, from_client, message))
