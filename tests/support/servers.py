"""HTTP/1.1 and HTTP/2 servers that leave every write, and the way a response ends, to their caller."""

import asyncio
import socket
import struct

import h2.config
import h2.connection
import h2.errors
import h2.events
import h11


class Connection(asyncio.Protocol):
    """Runs `answer(response, **request)` for each request, and cancels it if the peer leaves."""

    def __init__(self, answer):
        self._answer = answer
        self.tasks = {}
        self.writable = asyncio.Event()
        self.writable.set()

    def connection_made(self, transport):
        self.transport = transport
        self._tls = transport.get_extra_info("ssl_object")
        self._http = Http2(self) if self._tls and self._tls.selected_alpn_protocol() == "h2" else Http1(self)

    def data_received(self, data):
        self._http.receive(data)

    def connection_lost(self, _):
        for task in self.tasks.values():
            task.cancel()

    def pause_writing(self):
        self.writable.clear()

    def resume_writing(self):
        self.writable.set()

    def dispatch(self, stream_id, response, headers, **request):
        headers = {name.decode(): value.decode() for name, value in headers}
        self.tasks[stream_id] = asyncio.create_task(
            self._answer(response, headers=headers, tls=bool(self._tls), **request)
        )


class Http1:
    """Both the parser and, as there is one at a time, the response."""

    def __init__(self, connection):
        self._connection = connection
        self._h11 = h11.Connection(h11.SERVER)

    def receive(self, data):
        self._h11.receive_data(data)
        while (event := self._h11.next_event()) not in (h11.NEED_DATA, h11.PAUSED):
            match event:
                case h11.Request():
                    self._head, self._body = event, bytearray()
                case h11.Data():
                    self._body += event.data
                case h11.EndOfMessage():
                    head = self._head
                    line = {"method": head.method.decode(), "target": head.target.decode(), "http_version": "HTTP/1.1"}
                    self._connection.dispatch(0, self, head.headers, body=bytes(self._body), **line)

    def start(self, status, headers):
        self._write(h11.Response(status_code=status, headers=headers))

    async def send(self, data):
        if data:
            self._write(h11.Data(data))
            await self._connection.writable.wait()

    def end(self):
        self._write(h11.EndOfMessage())
        if self._h11.our_state is h11.MUST_CLOSE:
            self.close()
        else:
            self._h11.start_next_cycle()

    def reset(self):
        transport = self._connection.transport
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()

    def close(self):
        self._connection.transport.close()

    def _write(self, event):
        self._connection.transport.write(self._h11.send(event))


class Http2:
    def __init__(self, connection):
        self.connection = connection
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        self._requests = {}
        self.h2.initiate_connection()
        self.flush()

    def receive(self, data):
        for event in self.h2.receive_data(data):
            match event:
                case h2.events.RequestReceived():
                    self._requests[event.stream_id] = dict(event.headers), bytearray()
                case h2.events.DataReceived():
                    self._requests[event.stream_id][1].extend(event.data)
                    self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                case h2.events.StreamEnded():
                    self._dispatch(event.stream_id, *self._requests.pop(event.stream_id))
                case h2.events.StreamReset() if event.stream_id in self.connection.tasks:
                    self.connection.tasks[event.stream_id].cancel()
        self.flush()

    def flush(self):
        self.connection.transport.write(self.h2.data_to_send())

    def _dispatch(self, stream_id, headers, body):
        headers.setdefault(b"host", headers.get(b":authority"))
        line = {"method": headers[b":method"].decode(), "target": headers[b":path"].decode(), "http_version": "HTTP/2"}
        self.connection.dispatch(stream_id, Http2Response(self, stream_id), headers.items(), body=bytes(body), **line)


class Http2Response:
    def __init__(self, http, stream_id):
        self._http, self._h2, self._stream_id = http, http.h2, stream_id

    def start(self, status, headers):
        self._h2.send_headers(self._stream_id, [(":status", str(status)), *headers])
        self._http.flush()

    async def send(self, data):
        rest = memoryview(data)
        while rest:
            room = min(self._h2.local_flow_control_window(self._stream_id), self._h2.max_outbound_frame_size)
            if room:
                self._h2.send_data(self._stream_id, bytes(rest[:room]))
                self._http.flush()
                rest = rest[room:]
                await self._http.connection.writable.wait()
            else:
                await asyncio.sleep(0.005)

    def end(self):
        self._h2.end_stream(self._stream_id)
        self._http.flush()

    def reset(self):
        self._h2.reset_stream(self._stream_id, h2.errors.ErrorCodes.INTERNAL_ERROR)
        self._http.flush()

    def close(self):
        self._http.connection.transport.close()
