"""Many streams on one HTTP/2 connection through the proxy. Unlike httpx, it can reset a stream that it gives up."""

import asyncio
import json
from urllib.parse import urlsplit

import h2.connection
import h2.errors
import h2.events


class Http2Connection:
    @classmethod
    async def open(cls, proxy, host):
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(f"CONNECT {host}:443 HTTP/1.1\r\nhost: {host}\r\n\r\n".encode())
        await reader.readuntil(b"\r\n\r\n")
        await writer.start_tls(proxy.tls(http2=True), server_hostname=host)
        return cls(reader, writer)

    def __init__(self, reader, writer):
        self._writer, self._h2, self._events = writer, h2.connection.H2Connection(), {}
        self._h2.initiate_connection()
        self._flush()
        self._listener = asyncio.create_task(self._listen(reader))

    def close(self):
        self._listener.cancel()
        self._writer.close()

    async def post(self, url, body, headers, *, hang_up):
        """The status and the body; or None, after hanging up at the first data."""
        data, parts = json.dumps(body).encode(), urlsplit(url)
        while not self._has_room_for(data):
            await asyncio.sleep(0.01)
        stream = self._h2.get_next_available_stream_id()
        events = self._events[stream] = asyncio.Queue()
        line = {
            ":method": "POST",
            ":scheme": "https",
            ":authority": parts.netloc,
            ":path": f"{parts.path}?{parts.query}",
        }
        self._h2.send_headers(stream, list((line | headers).items()))
        self._h2.send_data(stream, data, end_stream=True)
        self._flush()
        try:
            return await self._response(events, hang_up)
        finally:
            del self._events[stream]

    def _has_room_for(self, data):
        has_a_stream = self._h2.open_outbound_streams < self._h2.remote_settings.max_concurrent_streams
        return has_a_stream and len(data) <= self._h2.outbound_flow_control_window

    async def _response(self, events, hang_up):
        status, body = None, b""
        while True:
            match event := await events.get():
                case h2.events.ResponseReceived():
                    status = int(dict(event.headers)[b":status"])
                case h2.events.DataReceived() if hang_up:
                    self._h2.reset_stream(event.stream_id, h2.errors.ErrorCodes.CANCEL)
                    return self._flush()
                case h2.events.DataReceived():
                    body += event.data
                case h2.events.StreamEnded():
                    return status, body
                case h2.events.StreamReset():
                    raise ConnectionResetError(event)

    async def _listen(self, reader):
        while data := await reader.read(65536):
            for event in self._h2.receive_data(data):
                if isinstance(event, h2.events.DataReceived):
                    self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                if (events := self._events.get(getattr(event, "stream_id", None))) is not None:
                    events.put_nowait(event)
            self._flush()

    def _flush(self):
        self._writer.write(self._h2.data_to_send())
