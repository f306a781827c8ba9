"""Drives one exchange: opens and releases its legs, feeds it, and tells its client's side when there is output."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mitmproxy import http
from mitmproxy.proxy import events, layer
from mitmproxy.proxy.layers.http import HttpStream

from llm_projector import limits
from llm_projector.exchange.exchange import Exchange
from llm_projector.proxy import flows
from llm_projector.proxy.bodies import as_chunk
from llm_projector.proxy.leg import Leg, Release

if TYPE_CHECKING:
    from llm_projector.proxy.layer import ProjectorLayer

_LARGE_READ = 32 * 1024
_LINGER_SECONDS = 1.0  # for the last bytes of a finished answer, which keep its connection reusable


@dataclass
class Output(events.Event):
    driver: "Driver"


class Driver:
    def __init__(self, exchange: Exchange, stream: HttpStream, flow: http.HTTPFlow, parent: "ProjectorLayer") -> None:
        self.exchange = exchange
        self.flow = flow
        self._stream = stream
        self._layer = parent
        self._leg: Leg | None = None
        self._sends_chunks = self._has_responded = self._announced_reply = self._announced_end = False
        self._lingers_until = math.inf
        parent.wake(self)

    @property
    def deadline(self) -> float:
        if self.exchange.done:
            return self._lingers_until
        return 0 if self._leg is None and self.exchange.attempt else self.exchange.deadline

    @property
    def is_finished(self) -> bool:
        return self._announced_end and self._leg is None

    def cancel(self, now: float) -> None:
        self.exchange.cancel(now)
        self._announced_end = True
        self._layer.wake(self)

    def run(self, now: float, *, on_time: bool) -> layer.CommandGenerator[None]:
        exchange = self.exchange
        size = self._collect(leg, now) if (leg := self._leg) else 0
        if on_time and not exchange.done:
            if exchange.attempt and self._layer.throttle.is_congested(self._stream.stream_id):
                exchange.attempt.excuse(now)
            exchange.tick(now)
        outlet = exchange.outlet
        if self._sends_chunks and outlet.output and not exchange.done:
            yield as_chunk(self._stream.context.client, outlet.output)
        elif not self._announced_end and (
            outlet.output or exchange.done or (outlet.reply and not self._announced_reply)
        ):
            self._announced_reply, self._announced_end = True, exchange.done
            yield from self._layer.event_to_child(self._stream, Output(self))
            self._sends_chunks = not exchange.done and self._layer.is_chunking(self.flow)
        if leg and leg.attempt is not exchange.attempt:
            yield from self._release(leg, now)
        if self._leg is None and exchange.attempt:
            if len(exchange.attempt.prepared.request.body) > limits.MIB and not on_time:
                return  # other streams get a turn between translating a large request and encrypting it
            self._leg = leg = self._layer.new_leg(exchange.attempt, self)
            self._has_responded = False
            yield from self._layer.event_to_child(leg, events.Start())
        elif size and outlet.committed and leg and leg.connection and exchange.attempt and not leg.is_over:
            self._layer.throttle.pace(leg.connection, self._stream.stream_id, now, is_small=size < _LARGE_READ)

    def _collect(self, leg: Leg, now: float) -> int:
        """Each step may end the attempt, and the rest of its bytes are then nobody's."""
        exchange, data = self.exchange, leg.take()
        if not self._has_responded and leg.response and leg.attempt is exchange.attempt:
            self._has_responded = True
            exchange.respond(leg.response.status_code, flows.plain_headers(leg.response.headers.fields), now)
        if data and leg.attempt is exchange.attempt:
            exchange.feed(data, now)
        if leg.is_over and leg.attempt is exchange.attempt:
            if leg.error is None:
                exchange.end(now)
            else:
                exchange.abort(leg.error, now)
        return len(data)

    def _release(self, leg: Leg, now: float) -> layer.CommandGenerator[None]:
        if leg.attempt.projection.finished and not leg.is_over:
            self._lingers_until = min(self._lingers_until, now + _LINGER_SECONDS)
            if now < self._lingers_until:
                return
        self._leg = None
        if leg.connection:
            self._layer.throttle.forget(leg.connection, self._stream.stream_id)
        if not leg.is_over:
            yield from self._layer.event_to_child(leg, Release())
