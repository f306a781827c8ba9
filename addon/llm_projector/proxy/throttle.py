"""When to read from a provider: less often while it sends in bursts, and not at all while its client cannot keep up."""

import asyncio
import time
from collections.abc import Callable

from mitmproxy.connection import Connection
from mitmproxy.proxy.server import ConnectionHandler

from llm_projector.proxy.handler import read_now

# A read costs far more than the events in it, so reads that come closer together than this are merged.
_BURST_SECONDS = 0.0025
_HOLD_SECONDS = 0.005
_RECHECK_SECONDS = 0.05
_CONGESTED_BYTES = 64 * 1024


class Throttle:
    def __init__(
        self, handler: ConnectionHandler | None, client: Connection, unsent_bytes: Callable[[int], int]
    ) -> None:
        """`unsent_bytes` counts what HTTP/2 flow control holds back for a stream, which mitmproxy does not bound."""
        self._handler = handler
        self._client = client
        self._unsent_bytes = unsent_bytes
        self._listening_since: dict[int, float] = {}  # by stream
        self._paused: dict[Connection, asyncio.TimerHandle] = {}

    def is_congested(self, stream_id: int) -> bool:
        transport = self._transport(self._client)
        return (
            self._unsent_bytes(stream_id) + (transport.get_write_buffer_size() if transport else 0) > _CONGESTED_BYTES
        )

    def pace(self, provider: Connection, stream_id: int, now: float, *, is_small: bool) -> None:
        """Called after each read. A large one is already as cheap as reads get."""
        if self._unsent_bytes(stream_id) > _CONGESTED_BYTES:
            self._pause(provider, stream_id, _RECHECK_SECONDS)
        elif is_small and now - self._listening_since.get(stream_id, 0) < _BURST_SECONDS:
            self._pause(provider, stream_id, _HOLD_SECONDS)
        self._listening_since[stream_id] = now

    def forget(self, provider: Connection, stream_id: int) -> None:
        self._listening_since.pop(stream_id, None)
        self._resume(provider)

    def _pause(self, provider: Connection, stream_id: int, seconds: float) -> None:
        if (transport := self._transport(provider)) and (provider in self._paused or transport.is_reading()):
            transport.pause_reading()
            self._look_again(provider, stream_id, seconds)

    def _look_again(self, provider: Connection, stream_id: int, seconds: float) -> None:
        if timer := self._paused.get(provider):
            timer.cancel()
        self._paused[provider] = asyncio.get_running_loop().call_later(seconds, self._review, provider, stream_id)

    def _review(self, provider: Connection, stream_id: int) -> None:
        if self._unsent_bytes(stream_id) > _CONGESTED_BYTES and self._client.connected:
            self._look_again(provider, stream_id, _RECHECK_SECONDS)
            return
        self._listening_since[stream_id], timer = time.monotonic(), self._paused[provider]
        if self._handler and self._transport(provider):
            read_now(self._handler, provider)  # which comes back to `pace`, and may prolong the pause
        if self._paused.get(provider) is timer:
            self._resume(provider)

    def _resume(self, provider: Connection) -> None:
        if timer := self._paused.pop(provider, None):
            timer.cancel()
            if transport := self._transport(provider):
                transport.resume_reading()

    def _transport(self, connection: Connection) -> asyncio.Transport | None:
        streams = self._handler.transports.get(connection) if self._handler else None
        transport = streams.writer.transport if streams and isinstance(streams.writer, asyncio.StreamWriter) else None
        return transport if isinstance(transport, asyncio.Transport) else None
