"""An exchange with no sockets, and a clock that the test moves: minutes and thousands of cuts cost nothing."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from llm_projector.exchange.exchange import Exchange
from llm_projector.exchange.messages import Origin, Request
from llm_projector.exchange.shared import Shared
from llm_projector.routing import config
from llm_projector.routing.endpoints import recognise
from llm_projector.routing.router import Router
from tests.support import DIALECTS, PROVIDER_KEY, raw
from tests.support.proxy import dialect_config

CLOUD_CODE = "https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse"


@dataclass(frozen=True)
class Client:
    """One way to ask. `mode` is json or stream, or a stream's variant: array, cloud-code, generate, websocket."""

    dialect: str
    mode: str

    def __str__(self):
        return f"{self.dialect}-{self.mode}"

    @property
    def streams(self):
        return self.mode != "json"

    def url(self, model):
        usual = raw.url(self.dialect, model, self.streams)
        variants = {"array": usual.removesuffix("?alt=sse"), "generate": usual.replace("/chat", "/generate")}
        return (variants | {"cloud-code": CLOUD_CODE}).get(self.mode, usual)

    def body(self, model):
        usual = raw.request_body(self.dialect, model, self.streams)
        variants = {
            "cloud-code": {"model": model, "request": usual},
            "generate": {"model": model, "prompt": raw.PROMPT},
        }
        return variants.get(self.mode, usual)


JSON_CLIENTS = [Client(dialect, "json") for dialect in DIALECTS]
STREAM_CLIENTS = [
    *(Client(dialect, "stream") for dialect in DIALECTS),
    Client("responses", "websocket"),
    Client("gemini", "array"),
    Client("gemini", "cloud-code"),
    Client("ollama", "generate"),
]
CLIENTS = JSON_CLIENTS + STREAM_CLIENTS


def router_for(toml):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "projector.toml")
        path.write_text(toml)
        return Router(config.load(path))


def scripted_router(variants=None):
    return router_for(dialect_config("http://127.0.0.1:1", variants))


def shared_state(router):
    variables = {variable for provider in router.config.providers.values() for variable in provider.key_variables}
    return Shared(router, environment=dict.fromkeys(variables, PROVIDER_KEY))


class Run:
    """Plays the provider's side of one exchange. Each step returns the run, so that steps chain."""

    def __init__(self, router, client, model, body=None, shared=None, now=0.0):
        """`body` is a JSON value or bytes; by default, one user turn and one tool."""
        self.client, self.now = client, now
        self.writes = []  # (time, bytes) as the client got them; on a WebSocket, one message each
        body = client.body(model) if body is None else body
        url = urlsplit(client.url(model))
        path = f"{url.path}?{url.query}".rstrip("?")
        turn = body if client.mode == "websocket" else None
        data = b"" if turn is not None else body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = list(raw.credentials(client.dialect).items())
        request = Request("POST", Origin("https", url.hostname, 443), path, headers, data)
        shared = shared or shared_state(router)
        self.exchange = Exchange(request, recognise(path), shared, self.now, trusted_peer=True, turn=turn)
        self._collect()

    @property
    def sent(self):
        """The request for the provider that is being tried."""
        return self.exchange.attempt.prepared.request

    @property
    def status(self):
        return self.exchange.outlet.reply.status

    @property
    def received(self):
        return self.exchange.outlet.reply.body or b"".join(data for _, data in self.writes)

    def respond(self, status=200, headers=()):
        self.exchange.respond(status, list(headers), self.now)
        return self._collect()

    def feed(self, *chunks):
        for chunk in filter(None, chunks):
            self.exchange.feed(chunk, self.now)
        return self._collect()

    def end(self):
        self.exchange.end(self.now)
        return self.wait(1)

    def reset(self):
        self.exchange.abort("connection reset", self.now)
        return self.wait(1)

    def wait(self, seconds):
        """Lets time pass, but no further than the exchange's end."""
        until = self.now + seconds
        while not self._collect().exchange.done and (deadline := self.exchange.deadline) <= until:
            self.now = max(self.now + 0.001, deadline)
            self.exchange.tick(self.now)
        self.now = self.now if self.exchange.done else until
        return self

    def answered(self, *chunks):
        return self.respond().feed(*chunks).end()

    def _collect(self):
        output = self.exchange.outlet.output
        self.writes += [(self.now, data) for data in output]
        output.clear()
        return self
