"""One request from a client. mitmproxy reads it and runs the hooks; where it would dial the server, we take over."""

import sys
import time
from typing import TYPE_CHECKING

from mitmproxy import http
from mitmproxy.flow import Error
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as h
from mitmproxy.proxy.mode_specs import ReverseMode
from mitmproxy.utils import human

from llm_projector import limits, side
from llm_projector.dialects import DIALECTS
from llm_projector.exchange import intake, session
from llm_projector.exchange.exchange import Exchange
from llm_projector.exchange.messages import NOWHERE, Origin, Reply, Request
from llm_projector.exchange.outlets import error_reply
from llm_projector.model.conversation import Endpoint
from llm_projector.model.failure import Failure
from llm_projector.proxy import flows, socket
from llm_projector.proxy.driver import Driver, Output
from llm_projector.routing.endpoints import recognise
from llm_projector.routing.router import Router
from llm_projector.side.tokens import dialect_counted_at

if TYPE_CHECKING:
    from llm_projector.proxy.layer import ProjectorLayer


def is_for_a_provider(flow: http.HTTPFlow, router: Router) -> bool:
    request = flow.request
    is_reverse = isinstance(flow.client_conn.proxy_mode, ReverseMode)
    is_known_path = recognise(request.path) is not None or side.recognises(request.port, request.path)
    return is_known_path or is_reverse or router.names(request.host)


class ClientStream(h.HttpStream):
    def __init__(self, context: Context, stream_id: int, parent: "ProjectorLayer") -> None:
        super().__init__(context, stream_id)
        self._layer = parent
        self._runtime = parent.runtime
        self._endpoint: Endpoint | None = None
        self._path = ""
        self._origin: Origin | None = None
        self._driver: Driver | None = None
        self._socket: socket.SocketLayer | None = None
        self._kept: list[bytes] = []

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if type(event) is Output:
            return self._deliver()
        if type(event) is h.RequestHeaders:
            self._path = event.request.path
            self._endpoint = recognise(self._path) if event.request.data.method == b"POST" else None
        return super()._handle_event(event)  # type: ignore[no-any-return]

    def check_killed(self, emit_error_hook: bool) -> layer.CommandGenerator[bool]:
        if self._origin is None:  # the first call comes after `requestheaders`, and before `request` can redirect it
            request = self.flow.request
            self._origin = Origin(request.scheme, request.host, request.port)
        killed: bool = yield from super().check_killed(emit_error_hook)
        if killed:
            self._cancel()
        return killed

    def check_body_size(self, request: bool) -> layer.CommandGenerator[bool]:
        if not (request and self._is_read_whole):
            return (yield from super().check_body_size(request))
        limit = human.parse_size(self.context.options.body_size_limit) or sys.maxsize
        if dialect := self._endpoint.dialect if self._endpoint else dialect_counted_at(self._path.partition("?")[0]):
            limit = min(limit, limits.REQUEST_BYTES)
        declared = "" if self.request_body_buf else self.flow.request.headers.get("content-length", "")
        if max(len(self.request_body_buf), int(declared) if declared.isdecimal() else 0) <= limit:
            return False
        if not self.request_body_buf:
            yield h.HttpRequestHeadersHook(self.flow)
        self.request_body_buf.clear()
        self.client_state = self.state_errored  # the rest of the body is read and dropped
        # A client that waits for 100 Continue never sends it, and its next request would be taken for it.
        headers = [("connection", "close")] if self.flow.request.is_http11 else []
        yield from self._reply(error_reply(DIALECTS[dialect or "chat"], intake.too_large(limit), headers))
        yield from self.flow_done()
        return True

    @property
    def _is_read_whole(self) -> bool:
        """It may name a routed model, so `stream_large_bodies` must not pass it on unread."""
        router, flow = self._runtime.shared.router, self.flow
        return bool(self._endpoint or (router.routes_at(flow.request.host) and is_for_a_provider(flow, router)))

    def start_request_stream(self) -> layer.CommandGenerator[None]:
        if self._is_read_whole:
            self.flow.request.stream = False
            self.client_state = self.state_consume_request_body
        else:
            yield from super().start_request_stream()

    def make_server_connection(self) -> layer.CommandGenerator[bool]:
        shared, flow = self._runtime.shared, self.flow
        if self._endpoint:
            exchange = Exchange(
                self._request(), self._endpoint, shared, time.monotonic(), trusted_peer=flows.is_trusted(flow)
            )
            self._driver = Driver(exchange, self, flow, self._layer)
            if not self._runtime.is_watched:  # mitmproxy's streams are cycles, which only a collection frees
                flow.request.raw_content = b""
        elif flow.request.stream or not is_for_a_provider(flow, shared.router):
            return (yield from super().make_server_connection())
        elif self._is_upgrade_to_responses(request := self._request()) and session.ends_here(
            shared.router, request.origin.host
        ):
            if self.context.options.websocket:
                self._socket = socket.SocketLayer(self.context.fork(), self, request, self._layer)
            yield from self._reply(socket.accept(request) if self._socket else socket.DISABLED)
        elif reply := side.answer(request, shared):
            yield from self._reply(reply)
        elif request.origin.host == NOWHERE:
            failure = Failure(404, "llm-projector does not serve this path.", "not_found")
            yield from self._reply(error_reply(DIALECTS["chat"], failure))
        else:
            return (yield from super().make_server_connection())
        return False

    def flow_done(self) -> layer.CommandGenerator[None]:
        if self._socket is None or self.flow.websocket is None:
            yield from super().flow_done()
            return
        self.child_layer = self._socket
        self._handle_event = self.passthrough  # type: ignore[method-assign]
        yield from self._socket.handle_event(events.Start())
        yield h.SendHttp(h.ResponseEndOfMessage(self.stream_id), self.context.client)

    def handle_protocol_error(
        self, event: h.RequestProtocolError | h.ResponseProtocolError
    ) -> layer.CommandGenerator[None]:
        if self._driver:
            self._cancel()
            self.flow.error = Error(event.message)
            self.client_state = self.state_errored  # so that mitmproxy tells no server, for this stream has none
            yield h.HttpErrorHook(self.flow)
        yield from super().handle_protocol_error(event)

    def _request(self) -> Request:
        flow, vault, origin = self.flow, self._runtime.vault, self._origin
        assert origin is not None
        headers = flows.plain_headers(vault.fields(flow, origin.host))
        return Request(
            flow.request.method,
            origin,
            vault.path(flow, origin.host, self._path),
            headers,
            flow.request.raw_content or b"",
        )

    @staticmethod
    def _is_upgrade_to_responses(request: Request) -> bool:
        is_upgrade = (
            request.header("upgrade").lower() == "websocket" and request.header("sec-websocket-version") == "13"
        )
        return is_upgrade and recognise(request.path) == session.ENDPOINT

    def _reply(self, reply: Reply) -> layer.CommandGenerator[None]:
        if (yield from self._respond(reply)):
            yield from self.send_response()

    def _respond(self, reply: Reply) -> layer.CommandGenerator[bool]:
        """False if the flow was killed. Only addons that watch have a use for this hook, and it is not cheap."""
        response = self.flow.response = flows.as_response(reply, self.flow.request)
        response.stream = reply.body is None and reply.status == 200
        if not self._runtime.is_watched:
            return True
        yield h.HttpResponseHeadersHook(self.flow)
        return not (yield from self.check_killed(True))

    def state_wait_for_response_headers(self, event: h.ResponseHeaders) -> layer.CommandGenerator[None]:
        """What passes through is not held back either: it may be a download, or a stream with no end."""
        is_endless = event.response.headers.get("content-type", "").startswith("text/event-stream")
        event.response.stream = event.response.status_code != 101 and (is_endless or not self._runtime.is_watched)
        yield from super().state_wait_for_response_headers(event)

    def _deliver(self) -> layer.CommandGenerator[None]:
        if self._driver is None or (self.flow.error and (yield from self.check_killed(True))):
            return
        exchange, flow, client = self._driver.exchange, self.flow, self.context.client
        if (reply := exchange.outlet.reply) is None:
            return
        if reply.body is not None:
            self._conclude(exchange)
            yield from self._reply(reply)
            return
        if flow.response is None:
            if not (yield from self._respond(reply)) or flow.response is None:
                return
            yield h.SendHttp(h.ResponseHeaders(self.stream_id, flow.response), client)
        if data := b"".join(exchange.outlet.output):
            exchange.outlet.output.clear()
            if self._runtime.is_watched:
                self._kept.append(data)
            yield h.SendHttp(h.ResponseData(self.stream_id, data), client)
        if exchange.done:
            self._conclude(exchange)
            yield from self.send_response(already_streamed=True)

    def _cancel(self) -> None:
        if driver := self._driver:
            driver.cancel(time.monotonic())
            self._conclude(driver.exchange)

    def _conclude(self, exchange: Exchange) -> None:
        self._driver = None
        if self._runtime.is_watched:
            flows.annotate(self.flow, exchange.report)
            if self.flow.response:
                self.flow.response.raw_content = b"".join(self._kept)
