"""A loopback provider that does exactly what a test scripts, faults included."""

import asyncio
import collections
import contextlib
import enum
import json
import ssl
import threading
import traceback
import zlib
from dataclasses import dataclass, field

import brotli
from mitmproxy.net.encoding import zstd

from tests.support import certificates, servers
from tests.support.proxy import eventually


class Fault(enum.Enum):
    HANG = "say no more, and keep the connection open"
    RESET = "reset the connection; on HTTP/2, the stream"
    CLOSE = "close the connection without ending the body"


HANG, RESET, CLOSE = Fault


class Reply:
    """One response. A step is bytes to send, seconds to pause, a `threading.Event` to wait for, or a `Fault`.

    The body ends cleanly after the last step. The steps in `before` run ahead of the headers.
    """

    def __init__(self, *steps, status=200, content_type="text/event-stream", headers=None, encoding=None, before=()):
        self.steps, self.status, self.encoding, self.before = steps, status, encoding, before
        optional = {"content-type": content_type, "content-encoding": encoding}
        self.headers = {name: value for name, value in optional.items() if value} | (headers or {})

    @classmethod
    def json(cls, value, **options):
        return cls(json.dumps(value).encode(), **{"content_type": "application/json"} | options)


@dataclass
class Received:
    """A request as the provider got it. `abandoned` is set if the peer leaves before the reply is over."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    http_version: str
    tls: bool
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def host(self):
        return self.headers["host"]

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def dialect(self):
        endings = {"/chat/completions": "chat", "/responses": "responses", "/messages": "messages"}
        endings |= {"enerateContent": "gemini", "/api/chat": "ollama", "/api/generate": "ollama"}
        return next(dialect for ending, dialect in endings.items() if self.path.endswith(ending))

    @property
    def stream(self):
        if self.dialect == "gemini":
            return self.path.endswith(":streamGenerateContent")
        return self.json.get("stream", self.dialect == "ollama")

    @property
    def model(self):
        return self.json.get("model") or self.path.rpartition("/")[2].rpartition(":")[0]


def compressor(encoding):
    """Two functions: one compresses and flushes a piece, the other ends the body."""
    match encoding:
        case None:
            return bytes, bytes
        case "br":
            packer = brotli.Compressor()
            return lambda piece: packer.process(piece) + packer.flush(), packer.finish
        case "zstd":
            packer = zstd.ZstdCompressor()
            return lambda piece: packer.compress(piece, packer.FLUSH_BLOCK), packer.flush
        case _:
            packer = zlib.compressobj(wbits={"gzip": 31, "deflate": 15}[encoding])
            return lambda piece: packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH), packer.flush


class Provider:
    """Use as a context manager. Listens at `url` (plain), `tls_url` (HTTP/1.1) and `http2_url`.

    Wherever a `Reply` is taken, so is a function from `Received` to `Reply`, such as an `Answer`.
    """

    def __enter__(self):
        self.reset()
        started = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve(started)), daemon=True)
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def reset(self):
        self.requests = []
        self._script = collections.deque()
        self._default = _script_error("no reply was scripted")

    def script(self, *replies):
        """Answer the next requests with these, in order."""
        self._script.extend(replies)

    def always(self, reply):
        """Answer with this whenever the script is used up."""
        self._default = reply

    @property
    def request(self):
        """The only request so far."""
        assert len(self.requests) == 1, [request.target for request in self.requests]
        return self.requests[0]

    def wait_for_request(self, count=1):
        eventually(lambda: len(self.requests) >= count, lambda: f"request {count} never reached the provider")
        return self.requests[count - 1]

    async def _serve(self, started):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        listeners = [
            await self._loop.create_server(lambda: servers.Connection(self._answer), "127.0.0.1", 0, ssl=tls)
            for tls in (None, _tls("http/1.1"), _tls("h2"))
        ]
        self.port, self.tls_port, http2_port = (listener.sockets[0].getsockname()[1] for listener in listeners)
        self.url = f"http://127.0.0.1:{self.port}"
        self.tls_url = f"https://127.0.0.1:{self.tls_port}"
        self.http2_url = f"https://127.0.0.1:{http2_port}"
        started.set()
        await self._stopping.wait()
        for listener in listeners:
            listener.close()

    async def _answer(self, response, **fields):
        request = Received(**fields)
        reply = self._script.popleft() if self._script else self._default
        self.requests.append(request)
        try:
            await _play(_resolve(reply, request), response)
        except asyncio.CancelledError:
            request.abandoned.set()
            raise


def _resolve(reply, request):
    """A script that raises answers with its traceback, which a failing test then shows, instead of hanging."""
    try:
        return reply if isinstance(reply, Reply) else reply(request)
    except Exception:
        return _script_error(traceback.format_exc())


def _script_error(message):
    return Reply.json({"error": {"message": message}}, status=418)


def _tls(protocol):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates.provider_certificate())
    context.set_alpn_protocols([protocol])
    return context


async def _play(reply, response):
    compress, finish = compressor(reply.encoding)

    async def run(steps):
        for step in steps:
            match step:
                case bytes():
                    await response.send(compress(step))
                case int() | float():
                    await asyncio.sleep(step)
                case threading.Event():
                    while not step.is_set():
                        await asyncio.sleep(0.005)
                case Fault.HANG:
                    await asyncio.Future()
                case Fault.RESET | Fault.CLOSE:
                    response.reset() if step is RESET else response.close()
                    raise ConnectionAbortedError
                case _:
                    raise TypeError(f"not a step: {step!r}")

    with contextlib.suppress(ConnectionAbortedError):
        await run(reply.before)
        response.start(reply.status, list(reply.headers.items()))
        await run(reply.steps)
        await response.send(finish())
        response.end()
