"""The upstream half of one attempt: a stream of its own, on one of mitmproxy's connections."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mitmproxy import http
from mitmproxy.connection import Connection, Server
from mitmproxy.flow import Error
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers import http as h
from mitmproxy.proxy.mode_specs import ReverseMode

from llm_projector import limits
from llm_projector.exchange import credentials
from llm_projector.exchange.attempt import Attempt
from llm_projector.proxy import flows
from llm_projector.proxy.bodies import ChunkGatherer

if TYPE_CHECKING:
    from llm_projector.proxy.layer import ProjectorLayer


RELEASED = "llm-projector closed the connection"
QUOTED_BYTES = re.compile(r"\bb[\x22'].*", re.DOTALL)  # how mitmproxy quotes what it could not parse


@dataclass
class Release(events.Event):
    """The exchange has no more use for this leg."""


class Leg(layer.Layer):
    """Gathers what the provider sends; its driver collects that once per network read.

    It shows as a flow, and runs the usual hooks, only while something is watching: they cost more than the translation.
    """

    def __init__(
        self,
        context: Context,
        stream_id: int,
        attempt: Attempt,
        owner: "ProjectorLayer",
        parent: http.HTTPFlow,
        on_news: Callable[[], None],
    ) -> None:
        super().__init__(context)
        context.layers.remove(self)  # a cycle, which would keep the request in memory until a collection
        self.stream_id = stream_id
        self.attempt = attempt
        self.connection: Connection | None = None
        self.response: http.Response | None = None
        self.received: list[bytes] = []
        self.ended = False
        self.error: str | None = None
        self._on_news = on_news
        self._runtime = runtime = owner.runtime
        self._connections = owner.connections
        self._via_plain_proxy = owner.mode is h.HTTPMode.upstream
        self._parent = parent
        self._request = flows.as_request(attempt.prepared.request)
        self._flow = self._new_flow(parent) if runtime.is_watched else None
        self._kept = bytearray()

    @property
    def _http1(self) -> h.Http1Client | None:
        protocol = self.connection and self._connections[self.connection].context.layers[-1]
        return protocol if isinstance(protocol, h.Http1Client) else None

    @property
    def is_over(self) -> bool:
        return self.ended or self.error is not None

    def take(self) -> bytes:
        data = b"".join(self.received)
        self.received.clear()
        if self._flow and len(self._kept) < limits.FOLDED_BYTES:
            self._kept += data
        return data

    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if type(event) is h.ResponseData:
            self.received.append(event.data)
        elif isinstance(event, events.Start):
            yield from self._send()
        elif isinstance(event, h.ResponseHeaders) and event.response.status_code < 200 and self._http1:
            _await_final_response(self._http1)
        elif isinstance(event, h.ResponseHeaders):
            self.response = event.response
            if self._http1 and event.response.headers.get("transfer-encoding") == "chunked" and not event.end_stream:
                ChunkGatherer(self._http1, self.received, self._on_news)
            if self._flow:
                self._flow.response = event.response.copy()
                flows.announce(h.HttpResponseHeadersHook(self._flow))
        elif isinstance(event, h.ResponseEndOfMessage):
            self.ended = True
            yield from self._close()
        elif isinstance(event, h.ResponseProtocolError):
            self.error = "it sent something that is not HTTP" if QUOTED_BYTES.search(event.message) else event.message
            yield from self._close()
        elif isinstance(event, Release) and not self.is_over:
            self.error = RELEASED
            if self.connection:
                yield h.SendHttp(
                    h.RequestProtocolError(self.stream_id, self.error, h.ErrorCode.CANCEL), self.connection
                )
            yield from self._close()
        self._on_news()

    def _send(self) -> layer.CommandGenerator[None]:
        request = self._request
        if flow := self._flow:
            authorization = request.headers.get_all("authorization")
            yield h.HttpRequestHeadersHook(flow)
            if self.context.options.upstream_auth and isinstance(self.context.client.proxy_mode, ReverseMode):
                # mitmproxy has just put in the login of the reverse proxy's own target.
                flow.request.headers.set_all("authorization", authorization)
            yield h.HttpRequestHook(flow)
            if flow.response or flow.error:  # answered by server replay or map_local, or killed
                self._take_answer_of(flow)
                yield from self._close()
                return
            request = self._runtime.vault.restored(flow)
            request.headers.pop("proxy-authorization", None)  # upstream_auth adds it even inside a tunnel
        if self._via_plain_proxy and request.scheme == "http":  # the one case in which mitmproxy opens no tunnel
            request.authority = request.headers["host"]
            request.headers.set_all("proxy-authorization", self._parent.request.headers.get_all("proxy-authorization"))
        connection, self.error = yield h.GetHttpConnection(
            (request.host, request.port), request.scheme == "https", self.context.server.via
        )
        if self.error is not None:
            yield from self._close()
        elif not any(isinstance(event, Release) for event in self._paused_event_queue):
            self.connection = self.context.server = connection
            if self._flow:
                self._flow.server_conn = connection
            yield h.SendHttp(h.RequestHeaders(self.stream_id, request, end_stream=False), connection)
            yield h.SendHttp(h.RequestData(self.stream_id, request.raw_content or b" "), connection)
            yield h.SendHttp(h.RequestEndOfMessage(self.stream_id), connection)

    def _take_answer_of(self, flow: http.HTTPFlow) -> None:
        if flow.response and not flow.error:
            self.response, self.ended = flow.response, True
            self.received.append(flow.response.raw_content or b"")
        else:
            self.error = "the request was killed"

    def _close(self) -> layer.CommandGenerator[None]:
        yield h.DropStream(self.stream_id)
        if (flow := self._flow) is None:
            return
        self._flow, flow.live = None, False
        if flow.response:
            flows.keep_body(flow.response, b"".join([self._kept, *self.received]), self.attempt.secrets)
        if flow.response and (self.ended or self.attempt.projection.finished):
            flows.announce(h.HttpResponseHook(flow))
        else:
            flow.error = flow.error or Error(self.error or "")
            flows.announce(h.HttpErrorHook(flow))

    def _new_flow(self, parent: http.HTTPFlow) -> http.HTTPFlow:
        request = self._request
        flow = http.HTTPFlow(self.context.client, Server(address=(request.host, request.port)), live=True)
        flow.request = request
        self._runtime.vault.take_from(flow, also=credentials.configured(self.attempt.target))
        flows.link(parent, flow, self.attempt)
        return flow


def _await_final_response(connection: h.Http1Client) -> None:
    """mitmproxy would take a 1xx for the answer, and close the connection when the real one comes."""

    def read_next_head(event: events.ConnectionEvent) -> layer.CommandGenerator[None]:
        del connection.read_body
        connection.state, connection.response = connection.read_headers, None
        yield from connection.state(event)

    vars(connection)["read_body"] = read_next_head
